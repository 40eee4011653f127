//! What events are resolved against, and where the results go.

use profiler_common::threads::TaskName;

use super::marks::allowance::Allowance;
use super::processes::Processes;
use super::spans::Sink;
use super::tracks::Tracks;
use crate::model::{Pid, TrackId};

pub struct Scene<'a> {
    pub sink: Sink<'a>,
    pub tracks: &'a mut Tracks,
    pub processes: &'a Processes,
    pub allowance: &'a mut Allowance,
}

impl Scene<'_> {
    /// Returns a task's track, or `None` for the launcher's child until it has become the command.
    pub fn track_of(&mut self, task: &TaskName) -> Option<TrackId> {
        let process = self.processes.get(Pid(task.pid)).filter(|_| task.flags == 0);
        if process.is_some_and(|process| process.is_launcher) {
            return None;
        }
        Some(self.tracks.of(self.sink.profile, task, process))
    }
}
