//! `.rprof`. An input is bare records, each a kind, two bytes of length and a payload. They are
//! packed and given their checksums here, which no mutation would get right.

use profiler_analysis::protobuf::fields;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::{Target, views};
use crate::model::{Pid, Profile, SpanKind, span_flag};
use crate::recording::{self, Encoder, Record, kind};

pub const RECORDING: Target = Target { run, seeds };

fn run(input: &[u8]) -> bool {
    views::open_and_show(input, |mut rest| {
        let mut file = Vec::new();
        recording::write_header(&mut file).ok()?;
        while let Some(&[kind, low, high]) = rest.split_off(..3) {
            let length = usize::from(u16::from_le_bytes([low, high])).min(rest.len());
            let payload = rest.split_off(..length)?.to_vec();
            Record { kind: kind.into(), payload }.write(&mut file).ok()?;
        }
        Some(recording::read(&mut &*file).ok()?.0)
    })
}

fn seeds() -> Vec<Vec<u8>> {
    let mut profiles = views::examples();
    profiles.extend(profiles.clone().into_iter().map(with_gpu_and_probes));
    let file = |profile: &Profile| {
        let bare = |Record { kind, payload }| {
            let payload = if kind == kind::CHUNK { widened(&payload, false) } else { payload };
            [&[kind as u8][..], &(payload.len() as u16).to_le_bytes(), &payload].concat()
        };
        Encoder::default().finish(profile).flat_map(bare).collect()
    };
    views::seeds(profiles.iter().map(file).collect())
}

fn with_gpu_and_probes(mut profile: Profile) -> Profile {
    profile.tracks[1].tid = Pid::FIRST_STREAM;
    let kinds = [
        (SpanKind::Kernel, 0),
        (SpanKind::Nested, span_flag::PROBED),
        (SpanKind::Instant, span_flag::THROW),
        (SpanKind::Launch, 0),
    ];
    let spans = profile.chunks.iter_mut().flat_map(|chunk| &mut chunk.spans);
    spans.zip(kinds.iter().cycle()).for_each(|(span, &it)| (span.kind, span.flags) = it);
    profile
}

/// Pads a chunk's times and lengths to ten bytes, so that a change of one byte makes them huge.
fn widened(message: &[u8], is_column: bool) -> Vec<u8> {
    let widen = |number: &[u8]| {
        let digit = |at| number.get(at).unwrap_or(&0) & 0x7f | if at < 9 { 0x80 } else { 0 };
        if number.len() == 1 { number.to_vec() } else { (0..10).map(digit).collect() }
    };
    let mut wide = Vec::new();
    for (tag, wire_type, value) in fields(message) {
        let value = match is_column || wire_type == WireType::Varint {
            true => value.split_inclusive(|byte| byte & 0x80 == 0).flat_map(widen).collect(),
            false => widened(value, true),
        };
        encode_key(tag, wire_type, &mut wide);
        if wire_type == WireType::LengthDelimited {
            encode_varint(value.len() as u64, &mut wide);
        }
        wide.extend(value);
    }
    wide
}
