//! Keeps what was picked in the viewer: whole processes, single threads, and stacks.

use super::{Filter, QueryError, Selection};
use crate::model::{Id, Profile};
use crate::text::printable;

#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct Picks {
    /// As the page shows them.
    #[arg(skip)]
    pub processes: Vec<String>,
    #[arg(skip)]
    pub tids: Vec<u32>,
    /// By stack, whether the page's transforms keep it.
    #[arg(skip)]
    pub stacks: Option<Vec<bool>>,
}

impl Filter for Picks {
    fn is_set(&self) -> bool {
        *self != Self::default()
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        if let Some(kept) = self.stacks.clone() {
            selection.keep_contexts(move |(.., stack)| stack.is_none_or(|it| kept[it.index()]));
        }
        let is_all = self.processes.is_empty() && self.tids.is_empty();
        selection.keep_tracks(profile, |track| {
            let process = printable(&profile.strings[track.process_name]);
            is_all
                || self.tids.contains(&track.tid.0)
                || self.processes.iter().any(|it| *it == process)
        });
        Ok(())
    }
}
