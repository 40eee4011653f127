//! Keeps what threads did, on a CPU and off it, at the times when the GPU was idle.

use std::ops::Range;

use crate::model::{Block, Nanos, Profile, Waker};
use crate::query::gpu::IdleTimes;
use crate::query::stretches::within;

pub fn keep(profile: &mut Profile, IdleTimes { source, times: idle }: &IdleTimes) {
    profile.info.gpu_idle = Some(*source);
    let holds = |start: Nanos, length: Nanos| {
        within(idle, start..start + length.max(Nanos(1))).next().is_some()
    };
    for chunk in &mut profile.chunks {
        chunk.samples.retain(|sample| holds(sample.time, Nanos(0)));
        chunk.logs.retain(|line| holds(line.time, Nanos(0)));
        chunk.spans.retain(|span| !span.kind.is_on_gpu() && holds(span.start, span.length));
        for block in std::mem::take(&mut chunk.blocks) {
            if block.is_estimate {
                chunk.blocks.push(block);
                continue;
            }
            // Who ended a block is known only to its last piece, which may not be kept.
            let waker = if block.waker == Waker::Later { Waker::Unknown } else { block.waker };
            let piece = |Range { start, end }| Block { start, length: end - start, waker, ..block };
            chunk.blocks.extend(within(idle, block.times()).map(piece));
        }
        // These are sums over longer times.
        chunk.thread_times.clear();
        chunk.probe_hits.clear();
    }
}
