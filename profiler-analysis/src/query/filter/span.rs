//! Keeps what happened inside exactly one span or frame.

use super::{Filter, QueryError, Selection};
use crate::model::Profile;
use crate::query::selection::InsideSpans;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct OneSpan {
    /// Keep what happened inside the span or frame that has this id in --view spans or frames
    #[arg(long, value_name = "ID")]
    span: Option<u64>,
}

impl Filter for OneSpan {
    fn is_set(&self) -> bool {
        self.span.is_some()
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        let id = self.span.unwrap_or_default();
        let span = profile
            .spans()
            .find(|it| profile.span_id(it) == id)
            .ok_or(QueryError::NoSuchSpan(id))?;
        selection.keep_times(InsideSpans::new(
            profile,
            profile.mark_name(span.mark),
            Some(vec![span]),
        ));
        Ok(())
    }
}
