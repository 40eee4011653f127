//! Where each thread's time went.

use std::collections::BTreeMap;

use super::Query;
use crate::model::{Cost, Measure, Nanos, TrackId};

/// The measures that the scheduler counts exactly.
const SCHEDULED: [Measure; 3] = [Measure::Cpu, Measure::Sleep, Measure::Wait];

#[derive(Clone, Copy, Debug)]
pub struct ThreadRow {
    /// The last, if the thread called exec.
    pub track: TrackId,
    pub cost: Cost,
    pub runnable: Option<Nanos>,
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
        let blank = |track| ThreadRow { track, cost: Cost::default(), runnable: None };
        for times in self.profile.chunks.iter().flat_map(|chunk| &chunk.thread_times) {
            let row = rows.entry(identity(times.track)).or_insert(blank(times.track));
            row.track = self.profile.later_track(row.track, times.track);
            row.cost +=
                Cost::of(SCHEDULED.into_iter().zip([times.cpu.0, times.sleep.0, times.wait.0]));
            *row.runnable.get_or_insert_default() += times.runnable;
        }
        for entry in self.costs.iter().filter(|it| !self.profile.track(it.track).tid.is_stream()) {
            let row = rows.entry(identity(entry.track)).or_insert(blank(entry.track));
            let mut cost = entry.cost;
            SCHEDULED.into_iter().filter(|_| row.runnable.is_some()).for_each(|it| cost[it] = 0);
            row.track = self.profile.later_track(row.track, entry.track);
            row.cost += cost;
        }
        rows.into_values().filter(|row| !self.is_left_out_as_idle(row.track)).collect()
    }
}
