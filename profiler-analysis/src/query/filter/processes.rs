//! Keeps some processes, by pid or name.

use super::{Filter, QueryError, Selection, values};
use crate::model::{Frame, Id, Pid, Profile};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Processes {
    /// Keep these processes
    #[arg(long = "pid", value_name = "PID[,PID]", value_delimiter = ',', value_parser = values::pid)]
    pub pids: Vec<Pid>,

    /// Keep the processes of this name. May be repeated
    #[arg(long = "process", value_name = "NAME")]
    pub processes: Vec<String>,
}

impl Filter for Processes {
    fn is_set(&self) -> bool {
        !(self.pids.is_empty() && self.processes.is_empty())
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        let has_pid = |pid| self.pids.is_empty() || self.pids.contains(&pid);
        let has_name =
            |name: &str| self.processes.is_empty() || self.processes.iter().any(|it| it == name);
        selection.keep_tracks(profile, |track| {
            let name = &profile.strings[track.process_name];
            has_pid(track.pid) && (name.is_empty() || has_name(name))
        });
        selection.keep_series(profile, |series| {
            series.pid == Pid(0) || has_pid(series.pid) && has_name(&profile.strings[series.group])
        });

        // Where there is no process, as in folded stacks, the first frame stands for it.
        let is_nameless = Vec::from_iter(
            profile.tracks.iter().map(|it| profile.strings[it.process_name].is_empty()),
        );
        if !self.processes.is_empty() && is_nameless.contains(&true) {
            let is_wanted = |frame| matches!(profile.frames[frame], Frame::Named { symbol, .. } if has_name(&profile.strings[symbol.name]));
            let roots =
                profile.fold_stacks(None, |root, frame| root.or_else(|| Some(is_wanted(frame))));
            selection.keep_contexts(move |(track, _, stack)| {
                !is_nameless[track.index()]
                    || stack.is_some_and(|it| roots[it.index()] == Some(true))
            });
        }
        Ok(())
    }
}
