//! Leaves out the stacks that have a function or a mark.

use regex::Regex;

use super::patterns::has_match;
use super::{Filter, QueryError, Selection, values};
use crate::model::Profile;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Exclusion {
    /// Leave out the stacks in which some function matches. May be repeated
    #[arg(long, value_name = "REGEX", value_parser = values::pattern)]
    drop: Vec<Regex>,
}

impl Filter for Exclusion {
    fn is_set(&self) -> bool {
        !self.drop.is_empty()
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        let has_match = has_match(profile, &self.drop);
        selection.keep_contexts(move |context| !has_match(context));
        Ok(())
    }
}
