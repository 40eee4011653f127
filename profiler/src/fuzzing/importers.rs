//! The other formats that rprof opens. They share an entry point, and differ in their seeds.
//! An input is a byte of options and then a file.

use std::io::Read;

use flate2::read::GzDecoder;

use super::{Target, remotery, views};
use crate::import::{self, Options};
use crate::output::report::View;
use crate::output::{Format, Shape};
use crate::query::{Group, Query};

pub const FOLDED: Target = Target { run, seeds: folded_seeds };
pub const JSON: Target = Target { run, seeds: json_seeds };
pub const PERF_SCRIPT: Target = Target { run, seeds: perf_script_seeds };
pub const PPROF: Target = Target { run, seeds: pprof_seeds };
pub const RBIN: Target = Target { run, seeds: rbin_seeds };

fn run(input: &[u8]) -> bool {
    let Some((&flags, file)) = input.split_first() else { return false };
    let options = Options {
        event: (flags & 1 != 0).then(|| "samples".into()),
        frequency: (flags & 2 != 0).then_some(99),
    };
    // One report is enough: a recording can hold whatever they give, and gets every view.
    let loaded = import::read(Box::new(file), &options);
    loaded.map(|it| views::show(it.profile, View::Summary as u8, 0)).is_ok()
}

fn with_flags(files: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    files.into_iter().map(|file| [vec![0], file].concat()).collect()
}

fn exported(format: Format) -> Vec<Vec<u8>> {
    let shape = Shape { threads: false, reverse: false, by: Group::Function, weight: None };
    let export = |profile| {
        let mut file = Vec::new();
        format.write(&mut Query::new(&profile), shape, &mut file).expect("an example is exported");
        file
    };
    views::examples().into_iter().map(export).filter(|file| !file.is_empty()).collect()
}

fn folded_seeds() -> Vec<Vec<u8>> {
    let odd = "\u{feff}# note\r\napp;;é<T>::f(int)_[j];g_[k]\t4611686018427387904\r#a;b 1 2.00\n";
    let utf16 = odd.encode_utf16().flat_map(u16::to_le_bytes).collect();
    with_flags([exported(Format::Folded), vec![odd.into(), utf16]].concat())
}

fn json_seeds() -> Vec<Vec<u8>> {
    let of_v8 = r#"{"nodes":[{"id":1,"children":[2],"callFrame":{"functionName":"(root)"}},{"id":2,"callFrame":
        {"functionName":"","url":"file:///a/long/path/to%20a/script/that/survives/mutations.js","lineNumber":4}}],
        "startTime":100,"endTime":9e18,"samples":[2,2,1],"timeDeltas":[10,-3,1e12]}"#;
    let of_speedscope = r#"{"shared":{"frames":[{"name":"a function with a long name","file":"a/long/path.py","line":3}]},
        "profiles":[{"type":"sampled","unit":"none","name":"the first thread","samples":[[0,0]],"weights":[1.5]},
        {"type":"evented","endValue":9,"events":[{"type":"O","frame":0,"at":1},{"type":"C","frame":0,"at":7}]}]}"#;
    with_flags(vec![of_v8.into(), of_speedscope.into()])
}

fn perf_script_seeds() -> Vec<Vec<u8>> {
    let with_stacks = "app 1/2 [003] 10.000001: 1000000 cpu-clock:ppp:\n\
        \tffffffff81000010 schedule+0x10 ([kernel.kallsyms])\n\
        \t1a40 f(int)+0x4 (/é/a.so (deleted))\n  a.c:12\n\
        \t1a48 g (inlined)\n\t7f00 JS:*h (/tmp/perf-1.map)\n\t10 [unknown] (/bin/app)\n\n\
        app 1/2 [003] 10.5: PERF_RECORD_LOST lost 18446744073709551615\n\
        my app 3 18446744073.000000001: 9223372036854775807 cpu-clock:ppp:\n\t20 main (app)\n";
    let without = "app 7 U 250 cycles:u: 4010 a::A::run+0x1 (/bin/app)\napp 7 1 faults: 0 ()\n";
    with_flags(vec![with_stacks.into(), without.into()])
}

/// Unpacked, or every mutation would fail gzip's checksum.
fn pprof_seeds() -> Vec<Vec<u8>> {
    let unpack = |packed: Vec<u8>| {
        let mut file = Vec::new();
        GzDecoder::new(&*packed).read_to_end(&mut file).expect("an export is gzipped");
        file
    };
    with_flags(exported(Format::Pprof).into_iter().map(unpack).collect())
}

fn rbin_seeds() -> Vec<Vec<u8>> {
    with_flags(vec![remotery::trace()])
}
