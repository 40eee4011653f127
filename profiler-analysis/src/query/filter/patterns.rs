//! Finds the marks and stacks in which a name matches a regular expression.

use regex::Regex;

use crate::model::{Context, Id, Profile};
use crate::query::function::mark_label;
use crate::query::{FunctionId, Query};

pub fn has_match(profile: &Profile, patterns: &[Regex]) -> impl Fn(Context) -> bool + use<> {
    let is_match = |text: &str| patterns.iter().any(|it| it.is_match(text));
    let marks = profile.fold_marks(false, |outer, name| outer || is_match(&mark_label(name)));
    let mut query = Query::new(profile);
    let mut by_function: Vec<Option<bool>> = Vec::new();
    let mut matches = |query: &Query, id: FunctionId| {
        by_function.resize(by_function.len().max(id.index() + 1), None);
        *by_function[id.index()].get_or_insert_with(|| query.matches(id, patterns))
    };
    let of_frame = |(frame, _)| {
        let ids = query.functions.at_frame(profile, frame).to_vec();
        ids.into_iter().any(|id| matches(&query, id))
    };
    let frames: Vec<bool> = profile.frames.iter().map(of_frame).collect();
    let stacks = profile.fold_stacks(false, |outer, frame| outer || frames[frame.index()]);
    move |(_, open, stack)| {
        open.is_some_and(|it| marks[it.index()]) || stack.is_some_and(|it| stacks[it.index()])
    }
}
