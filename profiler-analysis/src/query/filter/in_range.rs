//! Keeps what happened in a range of time.

use std::ops::Range;

use crate::model::{Nanos, ProbeHits, ProbeKind, Profile, Span, ThreadTimes};
use crate::query::counters::keep_readings;

pub fn keep(profile: &mut Profile, range: Range<Nanos>) {
    let clamp = |time: Nanos| time.clamp(range.start, range.end);
    let clip = |start: Nanos, length: Nanos| (clamp(start), clamp(start + length) - clamp(start));
    if profile.info.unix_start > Nanos(0) {
        profile.info.unix_start += range.start - profile.info.start;
    }
    // Skipping a command's start-up leaves it a whole run; cutting off its end does not.
    profile.info.is_fixed_length =
        profile.is_fixed_length() || range.end < profile.info.start + profile.duration();
    profile.info.start = range.start;
    // A span stays whole, or its length would be wrong.
    let overlaps = |span: &Span| span.start < range.end && span.end() >= range.start;
    profile.open_spans.retain(overlaps);
    keep_readings(profile, &range);
    for chunk in &mut profile.chunks {
        (chunk.start, chunk.end) = (clamp(chunk.start), clamp(chunk.end));
        chunk.samples.retain(|sample| range.contains(&sample.time));
        chunk.spans.retain(overlaps);
        chunk.links.retain(|link| range.contains(&link.time));
        chunk.logs.retain(|line| range.contains(&line.time));
        chunk.losses.retain(|loss| range.contains(&loss.time));
        chunk.blocks.retain_mut(|block| {
            if !block.is_estimate {
                (block.start, block.length) = clip(block.start, block.length);
            }
            block.length > Nanos(0)
        });
        chunk.probe_hits.retain_mut(|hits| {
            let (start, kept) = clip(hits.start, hits.length);
            let share = |all: u64| match hits.length {
                Nanos(0) => all,
                whole => Nanos(all).part(kept, whole).0,
            };
            // Timed calls have spans, which say exactly which of them are in the range.
            let calls = if hits.kind == ProbeKind::Count { share(hits.calls) } else { 0 };
            *hits =
                ProbeHits { start, length: kept, calls, cost: Nanos(share(hits.cost.0)), ..*hits };
            kept > Nanos(0) || hits.track.is_none()
        });
        // The order of the parts is not known, so an edge takes its share of each.
        chunk.thread_times.retain_mut(|times| {
            let (start, kept) = clip(times.start, times.length());
            let [cpu, runnable, sleep, wait] = [times.cpu, times.runnable, times.sleep, times.wait]
                .map(|it| it.part(kept, times.length()));
            *times = ThreadTimes { start, cpu, runnable, sleep, wait, ..*times };
            kept > Nanos(0)
        });
    }
}
