//! Keeps the memory of a long recording flat, by summing its older events in place.
//!
//! Every cost stays as it was, and so does the closing summary. What is lost is when things happened,
//! so each chunk must have been saved first. Marks and the hits of probes are left as they are.

mod blocks;
mod readings;

use std::collections::BTreeMap;

use super::{WaitKinds, causes};
use crate::model::{
    Chunk, HeapChange, Latency, Nanos, Profile, SampleSums, Samples, ThreadTimes, time_of_peak,
};

/// Names, and the waits that explain a wait, can come this long after it.
const SETTLING: Nanos = Nanos::from_millis(3000);
/// Events are summed whenever they have grown by this much, and by as much as the last sums took.
const GROWTH_BYTES: usize = 4 << 20;

pub struct Condenser {
    samples: SampleSums,
    is_wanted: bool,
    /// How many chunks have been counted, their memory, and what that was after the last summing.
    counted: usize,
    bytes: usize,
    least_bytes: usize,
}

impl Condenser {
    pub fn new(wanted: Samples) -> Self {
        let (samples, is_wanted) = (SampleSums::new(wanted), wanted != Samples::Timed);
        Self { samples, is_wanted, counted: 0, bytes: 0, least_bytes: 0 }
    }

    /// Call it as chunks are added. Returns the memory that all events take, if it has summed any.
    pub fn catch_up(&mut self, profile: &mut Profile) -> Option<usize> {
        if !self.is_wanted {
            return None;
        }
        let without_samples = |it: &Chunk| it.bytes() - size_of_val(&*it.samples);
        let new = &profile.chunks[std::mem::replace(&mut self.counted, profile.chunks.len())..];
        self.bytes += new.iter().map(without_samples).sum::<usize>();
        let is_due = self.bytes >= 2 * self.least_bytes + GROWTH_BYTES;
        if is_due {
            let until = profile.info.start + profile.duration() - SETTLING;
            let settled = profile.chunks.partition_point(|it| it.end <= until);
            condense(profile, settled);
            self.bytes = profile.chunks.iter().map(without_samples).sum();
            self.least_bytes = self.bytes;
        }
        let has_summed = self.samples.catch_up(profile) > 0 || is_due;
        has_summed
            .then(|| self.samples.bytes() + profile.chunks.iter().map(Chunk::bytes).sum::<usize>())
    }

    pub fn finish(self, profile: &mut Profile) {
        self.samples.finish(profile);
    }
}

/// Sums the events of the first `count` chunks, but for their samples, into the first.
pub(super) fn condense(profile: &mut Profile, count: usize) {
    fn taken<T>(chunks: &mut [Chunk], list: fn(&mut Chunk) -> &mut Vec<T>) -> Vec<T> {
        chunks.iter_mut().flat_map(|it| std::mem::take(list(it))).collect()
    }
    if count == 0 {
        return;
    }
    let causes = causes::of_blocks(profile, &mut WaitKinds::new(profile));
    let (blocks, readings) = (blocks::sum(profile, count, causes), readings::thin(profile, count));
    let old = &mut profile.chunks[..count];
    old.iter_mut().for_each(|it| (it.blocks, it.readings) = Default::default());
    (old[0].blocks, old[0].readings) = (blocks, readings);
    old[0].heap = sum_heap(taken(old, |it| &mut it.heap));
    old[0].thread_times = sum_thread_times(taken(old, |it| &mut it.thread_times));
    let mut latencies = taken(old, |it| &mut it.latencies);
    latencies.sort_by_key(|it| it.track);
    let of_tracks = latencies.chunk_by(|a, b| a.track == b.track);
    old[0].latencies = of_tracks.flat_map(|it| Latency::histogram(it.iter().copied())).collect();
}

/// Each change moves to the peak or to the end, so what was live at both stays exact.
fn sum_heap(changes: Vec<HeapChange>) -> Vec<HeapChange> {
    let growth = changes.iter().map(|it| (it.time, it.growth())).filter(|it| it.1 != 0);
    let (peak, end) = (time_of_peak(growth), changes.last().map_or(Nanos(0), |it| it.time));
    let mut sums = BTreeMap::new();
    for change in changes {
        let time = if change.time <= peak { peak } else { end };
        let empty = HeapChange { time, born: time, bytes: 0, blocks: 0, ..change };
        let sum =
            sums.entry((time, change.step, change.context(), change.is_mapping)).or_insert(empty);
        sum.bytes = sum.bytes.saturating_add(change.bytes);
        sum.blocks = sum.blocks.saturating_add(change.blocks);
    }
    sums.into_values().collect()
}

fn sum_thread_times(mut all: Vec<ThreadTimes>) -> Vec<ThreadTimes> {
    all.sort_by_key(|it| it.track);
    let add = |sum: ThreadTimes, it: ThreadTimes| ThreadTimes {
        cpu: sum.cpu + it.cpu,
        runnable: sum.runnable + it.runnable,
        sleep: sum.sleep + it.sleep,
        wait: sum.wait + it.wait,
        ..sum
    };
    let of_tracks = all.chunk_by(|a, b| a.track == b.track);
    of_tracks.filter_map(|it| it.iter().copied().reduce(add)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::Cost;
    use crate::query::Query;
    use crate::testing::{any_profile, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn it_changes_no_cost_and_no_word_of_the_summary(profile in any_profile()) {
            let seen = |profile: &Profile| {
                let (mut query, mut summary) = (Query::new(profile), Vec::new());
                let mut sums = BTreeMap::<_, Cost>::new();
                for it in query.costs.iter().filter(|it| !it.cost.is_zero()) {
                    *sums.entry((it.track, it.marks, it.stack, it.waker, it.cause)).or_default() += it.cost;
                }
                query.show(crate::query::ShowOptions::default().for_people());
                crate::output::closing::write(&mut query, None, &mut summary).unwrap();
                (sums, String::from_utf8(summary).unwrap())
            };
            let mut condensed = profile.clone();
            for count in 1..=profile.chunks.len() {
                condense(&mut condensed, count);
                prop_assert_eq!(seen(&condensed), seen(&profile));
            }
        }

        #[test]
        fn what_is_left_does_not_grow_with_time(mut profile in any_profile()) {
            let mut chunks = std::mem::take(&mut profile.chunks);
            for chunk in &mut chunks {
                let series = |it: &crate::model::Reading| profile.series[it.series];
                chunk.readings.retain(|it| series(it).owner != crate::model::Owner::Program && !it.value.is_nan());
                (chunk.samples, chunk.spans, chunk.links, chunk.logs, chunk.probe_hits, chunk.losses) = Default::default();
                chunk.blocks.retain(|it| it.waker != crate::model::Waker::Later);
            }
            let [short, long] = [20, 200].map(|rounds| {
                let mut all = profile.clone();
                for round in 0..rounds {
                    all.chunks.extend(chunks.iter().cloned().map(|mut it| { it.shift(round << 40); it }));
                }
                let count = all.chunks.len();
                condense(&mut all, count);
                all.chunks.iter().map(Chunk::bytes).sum::<usize>()
            });
            prop_assert!(long <= short, "{long} bytes, after {short}");
        }
    }
}
