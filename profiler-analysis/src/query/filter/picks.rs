//! Keeps the rows that were picked in the viewer's timeline: whole processes, and single threads.

use super::{Filter, QueryError, Selection};
use crate::model::Profile;
use crate::text::printable;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct Picks {
    /// As the page shows them.
    #[arg(skip)]
    pub processes: Vec<String>,
    #[arg(skip)]
    pub tids: Vec<u32>,
}

impl Filter for Picks {
    fn is_set(&self) -> bool {
        !self.processes.is_empty() || !self.tids.is_empty()
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        selection.keep_tracks(profile, |track| {
            let process = printable(&profile.strings[track.process_name]);
            self.tids.contains(&track.tid.0) || self.processes.iter().any(|it| *it == process)
        });
        Ok(())
    }
}
