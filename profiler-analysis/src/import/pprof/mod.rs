//! pprof's protocol buffer.

mod labels;
mod locations;
mod strings;
mod values;

use std::io::Read;

use prost::Message;

use self::labels::Labels;
use self::strings::Strings;
use self::values::Values;
use super::builder::Builder;
use super::{Limit, Loaded, Options, PprofError, Problem};
use crate::model::{Chunk, Loss, LossKind, Nanos, Profile};
use crate::pprof_schema::{self as schema, comment};
use crate::protobuf;
use crate::text::shortened;

const MAX_BYTES: u64 = 256 << 20;
/// Empty entries grow 36 times, and real ones less than half as much.
const MAX_DECODED_BYTES: u64 = 4 << 30;
const STRINGS_TAG: u32 = 6;
/// A few bytes can repeat a long comment.
const MAX_COMMENTS: usize = 1000;
const MAX_FLAW_CHARS: usize = 1000;

/// The format has no magic number. It starts with the tag of one of its fields, and unlike text
/// it is full of control characters.
pub fn is_plausible(start: &[u8]) -> bool {
    let is_tag = |tag: &u8| matches!((tag >> 3, tag & 7), (1..=6 | 11 | 13, 2) | (7..=15, 0));
    let controls = start.iter().filter(|byte| matches!(byte, 1..=8 | 0x0e..=0x1a)).count();
    start.first().is_some_and(is_tag) && controls >= 3
}

pub fn read(input: &mut dyn Read, options: &Options) -> Result<Loaded, Problem> {
    let mut bytes = Vec::new();
    if input.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(Limit::Pprof.into());
    }
    read_unpacked(&bytes, MAX_DECODED_BYTES, options)
}

pub fn read_unpacked(bytes: &[u8], room: u64, options: &Options) -> Result<Loaded, Problem> {
    if protobuf::decoded_bytes(bytes, Some(STRINGS_TAG)) > room {
        return Err(Limit::DecodedPprof.into());
    }
    Ok(convert(&schema::Profile::decode(bytes).map_err(PprofError::from)?, options)?)
}

fn convert(source: &schema::Profile, options: &Options) -> Result<Loaded, PprofError> {
    let strings = Strings::new(&source.string_table);
    let values = Values::new(source, &strings, options)?;
    let (mut builder, mut labels) = (Builder::new("pprof", options), Labels::new(&strings));
    let locations = locations::frames_by_location(source, &strings, &mut builder)?;

    for (number, sample) in (1..).zip(&source.sample) {
        let mut add = || {
            if let Some(&id) = sample.location_id.iter().find(|id| !locations.contains_key(id)) {
                return Err(PprofError::Undefined("location", id.into()));
            }
            let frames = sample.location_id.iter().rev().flat_map(|id| &locations[id]);
            let (stack, track) =
                (builder.stack(frames.copied())?, labels.track(sample, &mut builder)?);
            let (marks, waker) =
                (labels.marks(sample, &mut builder)?, labels.waker(sample, &mut builder)?);
            Ok(builder.add_total((track, marks, stack), waker, values.cost(&sample.value)?)?)
        };
        add().map_err(|cause| PprofError::InSample { number, cause: cause.into() })?;
    }

    let info = &mut builder.profile.info;
    info.measures = values.measures;
    info.unix_start = Nanos(source.time_nanos.max(0) as u64);
    if values.period > 0 {
        info.frequency = (1e9 / values.period as f64).round() as u32;
    }
    let mut profile = builder.finish(options);
    let mut last = Chunk { end: Nanos(source.duration_nanos.max(0) as u64), ..Chunk::default() };
    for &index in source.comment.iter().take(MAX_COMMENTS) {
        read_comment(strings.get(index)?, &mut profile, &mut last);
    }
    profile.chunks.push(last);
    Ok(Loaded::new(profile, values.notice))
}

/// rprof's own comments say what is missing from the profile.
fn read_comment(text: &str, profile: &mut Profile, chunk: &mut Chunk) {
    let number = |start: &str| text.strip_prefix(start)?.parse::<u64>().ok();
    let info = &mut profile.info;
    info.flaws.extend(text.strip_prefix(comment::FLAW).map(|it| shortened(it, MAX_FLAW_CHARS)));
    info.is_cut_short |= text == comment::CUT_SHORT;
    info.samples_left_out = number(comment::LEFT_OUT).unwrap_or(info.samples_left_out);
    let loss = |count| Loss { time: Nanos(0), kind: LossKind::Samples, count };
    chunk.losses.extend(number(comment::LOST).map(loss));
}
