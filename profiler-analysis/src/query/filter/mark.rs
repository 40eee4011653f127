//! Keeps what happened inside the marks of one name, or inside some of them.

use std::cmp::Reverse;
use std::time::Duration;

use super::{Filter, QueryError, Selection, values};
use crate::model::{Id, Nanos, Profile, Span, SpanKind, TagValue};
use crate::query::selection::InsideSpans;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct InsideMark {
    /// Keep what happened inside the marks or frames of this name
    #[arg(long, value_name = "NAME")]
    mark: Option<String>,

    /// Keep only those of the marks that have this tag. May be repeated
    #[arg(long = "tag", value_name = "KEY=VALUE", requires = "mark", value_parser = values::tag)]
    pub tags: Vec<(String, String)>,

    /// Keep only this share of those marks, the slowest
    #[arg(long, value_name = "PERCENT", requires = "mark", value_parser = values::share)]
    slowest: Option<f64>,

    /// Keep only those of the marks that took at least this long, as in 5ms
    #[arg(long, value_name = "TIME", requires = "mark", value_parser = values::length)]
    min_length: Option<Duration>,

    /// Keep only those that took less than this
    #[arg(long, value_name = "TIME", requires = "mark", value_parser = values::length)]
    max_length: Option<Duration>,
}

impl Filter for InsideMark {
    fn is_set(&self) -> bool {
        self.mark.is_some()
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        let name = self.mark.as_deref().unwrap_or_default();
        let is_named = profile.fold_marks(false, |_, own| own == name);
        if !is_named.contains(&true) {
            return Err(QueryError::NoSuchMark(name.into()));
        }
        let calls =
            profile.spans().filter(|it| is_named[it.mark.index()] && it.kind != SpanKind::Poll);
        let has_tags =
            |span: &&Span| self.tags.iter().all(|(key, value)| has_tag(profile, span, key, value));
        let has_limits = self.min_length.or(self.max_length).is_some();
        let lengths = self.min_length.map_or(Nanos(0), Nanos::from)
            ..self.max_length.map_or(Nanos(u64::MAX), Nanos::from);
        let has_length =
            |it: &&Span| !has_limits || it.has_true_length() && lengths.contains(&it.net());
        let mut chosen = (self.slowest.is_some() || !self.tags.is_empty() || has_limits)
            .then(|| Vec::from_iter(calls.filter(has_tags).filter(has_length)));
        if let Some((percent, chosen)) = self.slowest.zip(chosen.as_mut()) {
            chosen.retain(|it| selection.reaches(it) && it.has_true_length());
            chosen.sort_by_key(|span| Reverse(span.net()));
            chosen.truncate((chosen.len() as f64 * percent / 100.0).ceil() as usize);
        }
        selection.keep_times(InsideSpans::new(profile, name, chosen));
        Ok(())
    }
}

fn has_tag(profile: &Profile, span: &Span, key: &str, value: &str) -> bool {
    profile.tag_list(span.tags).iter().any(|tag| {
        profile.tag_key(tag) == key
            && match tag.value {
                TagValue::Text(text) => *profile.strings[text] == *value,
                TagValue::Integer(number) => value.parse() == Ok(number),
            }
    })
}
