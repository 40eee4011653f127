//! Where each thread's time went.

use std::collections::BTreeMap;

use super::Query;
use crate::model::{Cost, Nanos, TrackId};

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
            row.track = row.track.max(times.track);
            row.cost +=
                Cost { cpu: times.cpu, sleep: times.sleep, wait: times.wait, ..Cost::default() };
            *row.runnable.get_or_insert_default() += times.runnable;
        }
        for entry in self.costs.iter().filter(|it| !self.profile.track(it.track).tid.is_stream()) {
            let row = rows.entry(identity(entry.track)).or_insert(blank(entry.track));
            let count_only = Cost { samples: entry.cost.samples, ..Cost::default() };
            row.track = row.track.max(entry.track);
            row.cost += if row.runnable.is_some() { count_only } else { entry.cost };
        }
        rows.into_values().collect()
    }
}
