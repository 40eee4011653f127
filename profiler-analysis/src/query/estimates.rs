//! When the short blocks that an estimate stands for happened: at any time in the period that its
//! thread's totals cover, but not during a long block.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::stretches::{Stretches, total, union, within, without};
use crate::model::{Block, Chunk, Nanos, TrackId};

const LONG_BLOCK: Nanos = Nanos::from_millis(1);
/// More than fit in one of rprof's own periods.
const MOST_LONG_BLOCKS: usize = 512;

pub struct Estimates {
    periods: FxHashMap<TrackId, Vec<Range<Nanos>>>,
    long_blocks: Stretches,
}

impl Estimates {
    pub fn of(chunk: &Chunk) -> Self {
        let estimated = chunk.blocks.iter().filter(|it| it.is_estimate);
        let mut periods = FxHashMap::from_iter(estimated.map(|it| (it.track, Vec::new())));
        for totals in &chunk.thread_times {
            if let Some(own) = periods.get_mut(&totals.track) {
                own.push(totals.start..totals.start + totals.length());
            }
        }
        let long_blocks = chunk.blocks.iter().filter(|it| {
            !it.is_estimate && it.length >= LONG_BLOCK && periods.contains_key(&it.track)
        });
        Self { long_blocks: long_blocks.map(|it| (it.track, it.times())).collect(), periods }
    }

    /// It is the estimate's own times if the thread's totals have been filtered out.
    pub fn period_of(&self, estimate: &Block) -> Range<Nanos> {
        let periods = self.periods.get(&estimate.track).map_or(&[][..], |it| it);
        let last = periods[..periods.partition_point(|it| it.start <= estimate.start)].last();
        last.filter(|it| it.contains(&estimate.start)).cloned().unwrap_or(estimate.times())
    }

    /// The times over which an estimate is spread evenly.
    pub fn times_of(&self, estimate: &Block) -> Vec<Range<Nanos>> {
        let period = self.period_of(estimate);
        let long_blocks = within(self.long_blocks.on(estimate.track), period.clone());
        let free = without(&[period], &Vec::from_iter(long_blocks.take(MOST_LONG_BLOCKS)));
        if free.is_empty() { union([estimate.times()]) } else { free }
    }

    /// An estimate as stretches of time, each with its part of the length.
    pub fn spread(&self, estimate: &Block) -> impl Iterator<Item = (Range<Nanos>, Nanos)> {
        let times = self.times_of(estimate);
        let all = total(&times);
        times.into_iter().map(move |it| (it.clone(), estimate.length.part(it.end - it.start, all)))
    }
}
