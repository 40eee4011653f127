//! What each process cost.

use std::collections::BTreeMap;

use super::Query;
use crate::model::{Cost, TrackId};

#[derive(Clone, Copy, Debug)]
pub struct ProcessRow {
    /// That of one of its threads.
    pub track: TrackId,
    pub cost: Cost,
}

impl Query<'_> {
    /// A process that called exec has a row for each program, so that none is charged for another.
    pub fn processes(&self) -> Vec<ProcessRow> {
        let mut rows = BTreeMap::new();
        for entry in &self.costs {
            let track = self.profile.track(entry.track);
            let identity = (track.pid, track.process_name, track.command, track.container);
            let blank = ProcessRow { track: entry.track, cost: Cost::default() };
            rows.entry(identity).or_insert(blank).cost += entry.cost;
        }
        rows.into_values().collect()
    }
}
