//! Keeps what threads did, on a CPU and off it, at the times when the GPU was idle.

use std::ops::Range;

use crate::model::{Block, Nanos, Profile, Waker};
use crate::query::gpu::IdleTimes;

pub fn keep(profile: &mut Profile, IdleTimes { source, times: idle }: &IdleTimes) {
    profile.info.gpu_idle = Some(*source);
    let within = |times: Range<Nanos>| {
        let later = idle[idle.partition_point(|it| it.end <= times.start)..].iter();
        let overlapping = later.take_while(move |it| it.start < times.end);
        overlapping.map(move |it| it.start.max(times.start)..it.end.min(times.end))
    };
    let holds =
        |start: Nanos, length: Nanos| within(start..start + length.max(Nanos(1))).next().is_some();
    for chunk in &mut profile.chunks {
        chunk.samples.retain(|sample| holds(sample.time, Nanos(0)));
        chunk.logs.retain(|line| holds(line.time, Nanos(0)));
        chunk.spans.retain(|span| !span.kind.is_on_gpu() && holds(span.start, span.length));
        // Who ended a block is known only to its last piece, which may not be kept.
        let pieces = |block: &Block| {
            let (block, waker) = (*block, Some(block.waker).filter(|&it| it != Waker::Later));
            let waker = waker.unwrap_or(Waker::Unknown);
            within(block.start..block.start + block.length).map(move |times| Block {
                start: times.start,
                length: times.end - times.start,
                waker,
                ..block
            })
        };
        chunk.blocks = chunk.blocks.iter().flat_map(pieces).collect();
        // These are sums over longer times.
        chunk.thread_times.clear();
        chunk.probe_hits.clear();
    }
}
