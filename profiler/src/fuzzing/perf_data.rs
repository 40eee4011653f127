//! perf.data, as perf pipes it, with its records as they are or compressed.

use super::{Target, views};
use crate::binary::symbols::DebugSources;
use crate::import::Options;
use crate::output::report::View;
use crate::perf_data;

pub const PERF_DATA: Target = Target { run, seeds };

fn run(input: &[u8]) -> bool {
    let loaded = perf_data::read(
        &[input],
        Default::default(),
        &Options::default(),
        &DebugSources::default(),
    );
    loaded.map(|it| views::show(it.profile, View::Summary as u8, 0)).is_ok()
}

fn words(all: &[u64]) -> Vec<u8> {
    all.iter().flat_map(|it| it.to_le_bytes()).collect()
}

fn record(kind: u64, misc: u64, body: &[u8]) -> Vec<u8> {
    [&words(&[kind | misc << 32 | (8 + body.len() as u64) << 48]), body].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    // The address, task, time, call chain, period, registers and stack.
    const FIELDS: u64 = 0x3127;
    const TASK: u64 = 7 << 32 | 7;
    let attributes =
        [128 << 32 | 1, 0, 1000, FIELDS, 0, 1 << 18, 0, 0, 0, 0, 0x1c0, 16, 0, 0, 0, 0, 5];
    let head = [&b"PERFILE2"[..], &words(&[16]), &record(64, 0, &words(&attributes))].concat();
    let ending = words(&[TASK, 1]);
    let sample = |time: u64, rest: &[u64]| {
        let chain = [4, -128_i64 as u64, u64::MAX << 31, -512_i64 as u64, 0x1010];
        record(9, 2, &words(&[&[0x1010, TASK, time, 1000], &chain[..], rest].concat()))
    };
    let records = [
        record(3, 1 << 13, &[&words(&[TASK]), &b"app\0\0\0\0\0"[..], &ending].concat()),
        record(
            10,
            2,
            &[&words(&[TASK, 0x1000, 0x1000, 0, 0, 9, 0, 5]), &b"/no/app\0"[..], &ending].concat(),
        ),
        record(7, 0, &[words(&[7 << 32 | 8, 7 << 32 | 8, 2]), ending.clone()].concat()),
        sample(5, &[0, 0]),
        record(68, 0, &[]),
        sample(1 << 30, &[2, 0x7000, 0x7000, 0x1010, 16, 0x1020, 0x1030, 16]),
        record(2, 0, &[words(&[5, 3]), ending.clone()].concat()),
        record(4, 0, &[words(&[TASK, TASK, 9]), ending].concat()),
    ]
    .concat();
    let packed = record(81, 0, &zstd::bulk::compress(&records, 1).expect("memory is compressed"));
    vec![[head.clone(), records].concat(), [head, packed].concat()]
}
