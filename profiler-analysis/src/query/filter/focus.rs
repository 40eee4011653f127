//! Keeps the stacks that have a function or a mark.

use regex::Regex;

use super::patterns::has_match;
use super::{Filter, QueryError, Selection, values};
use crate::model::Profile;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Focus {
    /// Keep the stacks in which some function matches
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    focus: Option<Regex>,
}

impl Filter for Focus {
    fn is_set(&self) -> bool {
        self.focus.is_some()
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        selection.keep_contexts(has_match(profile, self.focus.as_slice()));
        Ok(())
    }
}
