//! Keeps some threads, by name or tid.

use super::{Filter, QueryError, Selection};
use crate::model::Profile;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Threads {
    /// Keep the threads of this name or tid. May be repeated
    #[arg(long = "thread", value_name = "NAME")]
    thread_names: Vec<String>,
}

impl Filter for Threads {
    fn is_set(&self) -> bool {
        !self.thread_names.is_empty()
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        selection.keep_tracks(profile, |track| {
            let is_it = |name: &String| {
                *name == *profile.strings[track.thread_name] || name.parse() == Ok(track.tid.0)
            };
            self.thread_names.iter().any(is_it)
        });
        Ok(())
    }
}
