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
        let (samples, is_wanted) = (SampleSums::new(wanted), !wanted.are_timed());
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
            condense(profile, settled(profile));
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

/// How to read a recording for a use that goes by no event's time. A chain of wakers cannot be followed
/// into waits that have been summed, so that is done rarely.
pub const SUMMED_WITH_WAITS: Samples = Samples::SummedWithWaits(1 << 20, sum_settled_waits);

fn sum_settled_waits(profile: &mut Profile) {
    sum_waits(profile, settled(profile));
}

/// How many of the chunks nothing later can add to.
fn settled(profile: &Profile) -> usize {
    let until = profile.info.start + profile.duration() - SETTLING;
    profile.chunks.partition_point(|it| it.end <= until)
}

fn taken<T>(chunks: &mut [Chunk], list: fn(&mut Chunk) -> &mut Vec<T>) -> Vec<T> {
    chunks.iter_mut().flat_map(|it| std::mem::take(list(it))).collect()
}

/// Sums the events of the first `count` chunks, but for their samples, into the first.
pub(super) fn condense(profile: &mut Profile, count: usize) {
    if count == 0 {
        return;
    }
    sum_waits(profile, count);
    let readings = readings::thin(profile, count);
    let old = &mut profile.chunks[..count];
    old.iter_mut().for_each(|it| it.readings = Vec::new());
    old[0].readings = readings;
    old[0].heap = sum_heap(taken(old, |it| &mut it.heap));
}

/// Likewise for the scheduler's events alone.
fn sum_waits(profile: &mut Profile, count: usize) {
    if count == 0 {
        return;
    }
    let causes = causes::of_blocks(profile, &mut WaitKinds::new(profile));
    let blocks = blocks::sum(profile, count, causes);
    let old = &mut profile.chunks[..count];
    old.iter_mut().for_each(|it| it.blocks = Vec::new());
    old[0].blocks = blocks;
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
    use clap::ValueEnum;
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Block, BlockKind, Cost, Waker};
    use crate::output::report::{Request, View, rows};
    use crate::query::Query;
    use crate::recording;
    use crate::testing::{add_tracks, any_filters, any_profile, filters, seeded};

    fn as_json(query: &mut Query, view: View) -> Vec<serde_json::Value> {
        let (by, limit) = (crate::query::Group::Function, usize::MAX);
        let (function, threads, weight, sort, hide_small, is_table) = Default::default();
        let request =
            Request { view, by, function, threads, weight, sort, hide_small, is_table, limit };
        let Ok(rows) = rows(query, &request) else { return Vec::new() };
        let (columns, rows, _) = rows.into_parts();
        // Percentiles come from a histogram, and may move within its buckets.
        let is_exact = |key: &str| !["runnable_p50_ns", "runnable_p99_ns"].contains(&key);
        let object = |row: Vec<_>| {
            let cells = columns.iter().zip(row).filter(|it| is_exact(it.0.key));
            serde_json::Value::from_iter(cells.map(|(column, value)| (column.key, value)))
        };
        rows.map(object).collect()
    }

    #[test]
    fn the_waits_of_a_long_recording_are_summed_as_it_is_read() {
        let mut profile = Profile::default();
        let [track, ..] = add_tracks(&mut profile);
        let block = |start| Block {
            start: Nanos::from_millis(start),
            length: Nanos(1000),
            track,
            stack: None,
            marks: None,
            kind: BlockKind::Wait,
            waker: Waker::Interrupt,
            cause: Default::default(),
            is_estimate: false,
        };
        let chunk = |first| Chunk {
            start: Nanos::from_millis(first),
            end: Nanos::from_millis(first + 1000),
            blocks: (first..first + 1000).map(block).collect(),
            ..Chunk::default()
        };
        let (count, samples) = (100_000, Samples::SummedWithWaits(5000, sum_settled_waits));
        profile.chunks.extend((0..count).step_by(1000).map(chunk));
        let mut bytes = Vec::new();
        recording::write(&profile, &mut bytes).unwrap();
        let read = recording::read_as(&mut &*bytes, samples).unwrap().0;
        assert!(read.blocks().count() < 15_000);
        assert_eq!(read.blocks().map(|it| it.length.0).sum::<u64>(), 1000 * count);
    }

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
        fn summing_waits_changes_no_view_of_any_selection_without_times((profile, options) in any_filters(false)) {
            let filters = Some(filters(&options)).filter(|it| !it.need_times()).unwrap_or_default();
            let seen = |mut profile: Profile| {
                filters.apply(&mut profile).ok()?;
                let mut query = Query::new(&profile);
                query.show(crate::query::ShowOptions::default().for_people());
                let views = View::value_variants().iter().filter(|it| !it.needs_times());
                Some(Vec::from_iter(views.map(|&view| as_json(&mut query, view))))
            };
            let mut summed = profile.clone();
            for count in 1..=profile.chunks.len() {
                sum_waits(&mut summed, count);
            }
            let [summed, whole] = [summed, profile].map(|it| seen(it).unwrap_or_default().concat());
            prop_assert_eq!(summed.len(), whole.len());
            for (summed, whole) in summed.iter().zip(&whole) {
                prop_assert_eq!(summed, whole);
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
