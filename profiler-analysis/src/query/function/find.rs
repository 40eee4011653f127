//! Which functions a person means by a name.

use regex::Regex;

use super::abbreviate::{split_tag, tag_of};
use super::labels::Family;
use super::places::ends_with;
use super::syntax::{plain_name, rubys_prefix, without_arguments};
use super::{FunctionId, abbreviated_apart, short_name};
use crate::query::{Query, QueryError};
use crate::text::printable;

/// glibc's debug information puts these before the names that it exports.
const INTERNAL_PREFIXES: [&str; 6] = ["__libc_", "_IO_new_", "_IO_", "___", "__new_", "__"];
const MOST_HINTS: usize = 5;
const HINT_CHARS: usize = 60;

impl Query<'_> {
    /// Those of `among` that have the name, or else the name without parameters, or without type
    /// arguments, or without scope. A file or module may follow, as in `load (config.py)`.
    pub fn find(
        &self,
        wanted: &str,
        among: impl Iterator<Item = FunctionId>,
    ) -> Result<Vec<FunctionId>, QueryError> {
        let mut among = Vec::from_iter(among);
        among.sort_unstable();
        among.dedup();
        let mut found = self.called(wanted, &among);
        if found.is_empty()
            && let Some((name, place)) =
                wanted.strip_suffix(')').and_then(|it| it.rsplit_once(" ("))
        {
            found = self.called(name, &among);
            found.retain(|&id| {
                let paths = [
                    self.functions.file(self.profile, id),
                    self.functions.module(self.profile, id),
                ];
                paths.into_iter().flatten().any(|path| ends_with(path, place))
            });
        }
        if found.is_empty() {
            return Err(QueryError::NoSuchFunction {
                name: wanted.into(),
                hint: self.hint(wanted, &among),
            });
        }
        found.sort_by_cached_key(|&id| self.unique_label(id));
        Ok(found)
    }

    /// Whether a page has shown it so. That may have been in a selection with other namesakes.
    pub(in crate::query) fn has_label(&self, id: FunctionId, label: &str) -> bool {
        let Some(rest) = label.strip_prefix(&*printable(self.functions.name(id))) else {
            return false;
        };
        let paths =
            [self.functions.file(self.profile, id), self.functions.module(self.profile, id)];
        let place = rest.strip_prefix(" (").and_then(|it| it.strip_suffix(')'));
        rest.is_empty()
            || printable(&self.unique_label(id)) == label
            || place.is_some_and(|place| paths.iter().flatten().any(|it| ends_with(it, place)))
    }

    /// A function matches by its name, by an alias, or by its name and place as a graph shows them.
    pub fn matches(&self, id: FunctionId, patterns: &[Regex]) -> bool {
        let (name, label) = (self.functions.name(id), self.label(id));
        // `config` must not match `load (config.py)`, or the result would hang on namesakes.
        let is_placed = |it: &Regex| it.find(&label).is_some_and(|it| it.start() < name.len());
        patterns.iter().any(|it| {
            it.is_match(name)
                || self.functions.aliases(self.profile, id).any(|alias| it.is_match(alias))
                || label != name && is_placed(it)
        })
    }

    fn called(&self, wanted: &str, among: &[FunctionId]) -> Vec<FunctionId> {
        let name = |id| self.functions.name(id);
        let is_unscoped = |full: &str| {
            let scope = full.strip_suffix(wanted).filter(|_| rubys_prefix(full).is_empty());
            scope.is_some_and(|scope| scope.ends_with([':', '.', '#', '\\']))
        };
        let has_tag = |id| {
            let is_tagged =
                |tag| [self.label(id), self.unique_label(id)].iter().any(|it| tag_of(it) == tag);
            split_tag(wanted).is_some_and(is_tagged)
        };
        // Where `…` stands for what a table left out.
        let fits = |id| wanted.contains('…') && has_in_order(&self.label(id), wanted.split('…'));
        let tests: [&dyn Fn(FunctionId) -> bool; 6] = [
            &|id| {
                name(id) == wanted
                    || printable(&self.unique_label(id)) == printable(wanted)
                    || self.has_alias(id, wanted)
            },
            &has_tag,
            &|id| plain_name(name(id)) == wanted,
            &|id| is_unscoped(plain_name(name(id))),
            &|id| {
                let bare = without_arguments(plain_name(name(id)));
                bare == wanted || is_unscoped(&bare) || short_name(name(id)) == wanted
            },
            &fits,
        ];
        let passing = |test: &&dyn Fn(_) -> bool| {
            Vec::from_iter(among.iter().copied().filter(|&id| test(id)))
        };
        tests.iter().map(passing).find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// Imports and older recordings list no aliases, so glibc's are also known by their form.
    fn has_alias(&self, id: FunctionId, wanted: &str) -> bool {
        let name = self.functions.name(id);
        let is_in_libc = || {
            self.functions
                .module(self.profile, id)
                .is_none_or(|it| it.contains("libc") || it.contains("libpthread"))
        };
        let is_internal =
            |prefix: &&str| name.trim_start_matches("__GI_").strip_prefix(prefix) == Some(wanted);
        self.functions.aliases(self.profile, id).any(|it| it == wanted)
            || name.starts_with('_')
                && INTERNAL_PREFIXES.iter().any(is_internal)
                && is_in_libc()
                && self.functions.family(self.profile, id) == Family::Native
    }

    fn hint(&self, wanted: &str, among: &[FunctionId]) -> String {
        let lowered = plain_name(wanted).to_lowercase();
        let mut near = Vec::from_iter(among.iter().map(|&id| self.label(id)));
        near.retain(|label| label.to_lowercase().contains(&lowered));
        near.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        near.dedup();
        near.truncate(MOST_HINTS);
        if near.is_empty() {
            String::new()
        } else {
            format!("; near it: {}", abbreviated_apart(&near, HINT_CHARS).join(", "))
        }
    }
}

/// The first piece starts the text, the last ends it, and the others come between in order.
fn has_in_order<'a>(text: &str, mut pieces: impl DoubleEndedIterator<Item = &'a str>) -> bool {
    let inner = text.strip_prefix(pieces.next().unwrap_or_default());
    let inner = inner.and_then(|it| it.strip_suffix(pieces.next_back().unwrap_or_default()));
    inner
        .and_then(|inner| pieces.try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}
