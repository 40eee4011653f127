//! Where each thread's time went.

use std::collections::BTreeMap;

use super::Query;
use crate::model::{Cost, Latency, Measure, Nanos, TrackId};

/// The measures that the scheduler counts exactly.
const SCHEDULED: [Measure; 4] = [Measure::Cpu, Measure::Sleep, Measure::Wait, Measure::Runnable];

#[derive(Clone, Copy, Debug)]
pub struct ThreadRow {
    /// The last, if the thread called exec.
    pub track: TrackId,
    pub cost: Cost,
    /// Older recordings have it here, though not as a measure.
    pub runnable: Option<Nanos>,
    /// Of its waits for a CPU: the median, the 99th percentile and the longest.
    pub latency: Option<[Nanos; 3]>,
}

impl Query<'_> {
    /// Times are the scheduler's exact ones where the profile has them, and sampled otherwise.
    pub fn threads(&self) -> Vec<ThreadRow> {
        let mut rows = BTreeMap::new();
        let identity = |id: TrackId| {
            let track = self.profile.track(id);
            // Tracks without a tid have only themselves to go by.
            (track.pid, track.tid, track.birth, (track.tid.0 == 0).then_some(id))
        };
        let blank =
            |track| ThreadRow { track, cost: Cost::default(), runnable: None, latency: None };
        for times in self.profile.chunks.iter().flat_map(|chunk| &chunk.thread_times) {
            let row = rows.entry(identity(times.track)).or_insert(blank(times.track));
            row.track = self.profile.later_track(row.track, times.track);
            let runnable = if self.measures.has(Measure::Runnable) { times.runnable.0 } else { 0 };
            let amounts = [times.cpu.0, times.sleep.0, times.wait.0, runnable];
            row.cost += Cost::of(SCHEDULED.into_iter().zip(amounts));
            *row.runnable.get_or_insert_default() += times.runnable;
        }
        for entry in self.costs.iter().filter(|it| !self.profile.track(it.track).tid.is_stream()) {
            let row = rows.entry(identity(entry.track)).or_insert(blank(entry.track));
            let mut cost = entry.cost;
            SCHEDULED.into_iter().filter(|_| row.runnable.is_some()).for_each(|it| cost[it] = 0);
            row.track = self.profile.later_track(row.track, entry.track);
            row.cost += cost;
        }
        let mut histograms = BTreeMap::<_, Vec<&Latency>>::new();
        for bucket in self.profile.chunks.iter().flat_map(|chunk| &chunk.latencies) {
            histograms.entry(identity(bucket.track)).or_default().push(bucket);
        }
        for (thread, row) in &mut rows {
            row.latency = histograms.remove(thread).and_then(percentiles);
            row.runnable =
                row.runnable.or(self.measures.amount(Measure::Runnable, row.cost).map(Nanos));
        }
        rows.into_values().filter(|row| !self.is_left_out_as_idle(row.track)).collect()
    }
}

/// By nearest rank.
fn percentiles(mut buckets: Vec<&Latency>) -> Option<[Nanos; 3]> {
    buckets.sort_unstable_by_key(|it| it.length);
    let all: u128 = buckets.iter().map(|it| u128::from(it.count)).sum();
    let at = |percent: u128| {
        let (rank, mut passed) = ((all * percent).div_ceil(100).max(1), 0);
        let bucket = buckets.iter().find(|it| {
            passed += u128::from(it.count);
            passed >= rank
        });
        bucket.map(|it| it.length)
    };
    Some([at(50)?, at(99)?, buckets.last()?.length])
}
