//! Exact calls and times of marks. They stand beside sampled time, and are never added to it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::contexts::Roots;
use super::{CallTree, FunctionId, NodeId, Query};
use crate::model::{Calls, Id, Link, MarkId, Nanos, Span, SpanKind, TrackId, span_flag};
use crate::order::SortRows;

/// All the marks of one name and kind.
pub struct MarkRow<'a> {
    pub name: &'a str,
    pub kind: SpanKind,
    /// Recursion counts once in the time.
    pub calls: Calls,
    pub unwound: u64,
    /// In order. Repaired spans are left out, because their real lengths are not known.
    lengths: Vec<Nanos>,
}

impl MarkRow<'_> {
    pub fn repaired(&self) -> u64 {
        self.calls.count - self.lengths.len() as u64
    }

    /// By nearest rank, so it is a length that occurred.
    pub fn percentile(&self, percent: usize) -> Option<Nanos> {
        self.lengths.get((self.lengths.len() * percent).div_ceil(100).checked_sub(1)?).copied()
    }
}

fn is_call(span: &Span) -> bool {
    span.kind.is_mark() && !matches!(span.kind, SpanKind::Poll | SpanKind::Frame)
}

impl<'a> Query<'a> {
    /// By mark: whether one of the same name is around it.
    pub(super) fn recursive_marks(&self) -> Vec<bool> {
        self.profile.marks.iter().map(|(mark, _)| self.profile.is_recursive(mark)).collect()
    }

    fn calls_by_track(
        &self,
        calls_of: impl Fn(&Span) -> Calls,
    ) -> FxHashMap<(TrackId, MarkId), Calls> {
        let mut sums = FxHashMap::<_, Calls>::default();
        for span in self.profile.spans().filter(|span| is_call(span)) {
            *sums.entry((span.track, span.mark)).or_default() += calls_of(span);
        }
        sums
    }

    /// Gives a tree from [`Query::call_tree`] the nodes of marks that no sample fell in.
    pub fn calls_in(&mut self, tree: &mut CallTree, threads: bool) -> FxHashMap<NodeId, Calls> {
        let mut by_node = FxHashMap::<NodeId, Calls>::default();
        for ((track, mark), calls) in BTreeMap::from_iter(self.calls_by_track(Calls::of)) {
            if let Some(node) = self.place_marks(
                tree,
                track,
                Some(mark),
                Roots { by: super::Group::Function, threads },
            ) {
                *by_node.entry(node).or_default() += calls;
            }
        }
        by_node
    }

    pub fn calls_by_function(&mut self) -> FxHashMap<FunctionId, Calls> {
        let (is_recursive, mut sums) = (self.recursive_marks(), FxHashMap::<_, Calls>::default());
        for ((_, mark), calls) in
            self.calls_by_track(|it| Calls::by_name(it, is_recursive[it.mark.index()]))
        {
            let function = self.functions.mark(self.profile.mark_name(mark));
            *sums.entry(function).or_default() += calls;
        }
        sums
    }

    /// The most time first.
    pub fn marks(&self) -> Vec<MarkRow<'a>> {
        self.marks_by(|span| {
            Some(span.kind).filter(|&kind| kind.is_mark() && kind != SpanKind::Poll)
        })
    }

    /// `kind_of` says under which kind a span goes, if any.
    pub(super) fn marks_by(&self, kind_of: impl Fn(&Span) -> Option<SpanKind>) -> Vec<MarkRow<'a>> {
        let (profile, is_recursive) = (self.profile, self.recursive_marks());
        let mut rows = FxHashMap::default();
        for (span, kind) in profile.spans().filter_map(|span| Some((span, kind_of(span)?))) {
            let name = profile.marks[span.mark].name;
            let row = rows.entry((name, kind)).or_insert_with(|| MarkRow {
                name: &profile.strings[name],
                kind,
                calls: Calls::default(),
                unwound: 0,
                lengths: Vec::new(),
            });
            row.calls += Calls::by_name(span, is_recursive[span.mark.index()]);
            row.unwound += u64::from(span.has(span_flag::UNWOUND));
            row.lengths.extend(Some(span.net()).filter(|_| !span.is_repaired()));
        }
        let mut rows: Vec<MarkRow> = rows.into_values().collect();
        rows.iter_mut().for_each(|row| row.lengths.sort_unstable());
        rows.sort_rows_by_key(|row| {
            (Reverse((row.calls.wall, row.calls.count)), row.name, row.kind)
        });
        rows
    }

    /// At most `limit`, the slowest first.
    pub fn slowest_spans(&self, is_wanted: impl Fn(&Span) -> bool, limit: usize) -> Vec<&'a Span> {
        let mut spans: Vec<&Span> = self.profile.spans().filter(|it| is_wanted(it)).collect();
        let rank = |span: &&Span| (Reverse(span.net()), span.start);
        if limit < spans.len() {
            spans.select_nth_unstable_by_key(limit, rank);
            spans.truncate(limit);
        }
        spans.sort_unstable_by_key(rank);
        spans
    }
}

/// Each link in, after its link out. One whose other end is missing is left out.
pub fn link_pairs<'a>(links: impl Iterator<Item = &'a Link> + Clone) -> Vec<[&'a Link; 2]> {
    let outs: FxHashMap<u64, &Link> =
        links.clone().filter(|link| link.is_out).map(|link| (link.id, link)).collect();
    links
        .filter(|link| !link.is_out)
        .filter_map(|link| Some([*outs.get(&link.id)?, link]))
        .collect()
}
