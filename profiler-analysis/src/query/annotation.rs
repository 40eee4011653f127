//! What each line and instruction of a function cost.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{CallId, FunctionId, Line, Query, QueryError, Share};
use crate::model::{Cost, FrameId, Measure};
use crate::order::SortRows;

pub struct Annotation {
    pub function: FunctionId,
    pub share: Share,
    pub sites: Vec<Site>,
    pub is_recursive: bool,
}

/// One place at which the function ran, or called another.
pub struct Site {
    pub frame: FrameId,
    pub line: Line,
    /// Its own cost has that of the code that was inlined there.
    pub share: Share,
}

impl Query<'_> {
    /// One for each function called `name`, the costliest first.
    pub fn annotations(
        &mut self,
        name: &str,
        weight: Measure,
    ) -> Result<Vec<Annotation>, QueryError> {
        let matched = self.find(name, self.labels.used.iter().copied())?;
        let mut sites = FxHashMap::<(FrameId, Line), Share>::default();
        let mut recursive = FxHashSet::default();
        self.visit_calls(&matched, |query, call, innermost, total| {
            let own = if query.is_inlined_in(innermost, call) { total } else { Cost::default() };
            let site = (query.call(call).frame, query.line_of(call));
            let is_it = |it| query.functions.are_same(query.call(it).function, site.1.function);
            if !recursive.contains(&site.1.function)
                && query.call_and_callers(query.call(call).caller).any(is_it)
            {
                recursive.insert(site.1.function);
            }
            *sites.entry(site).or_default() += Share { own, total };
        });
        let empty = |function| Annotation {
            function,
            share: Share::default(),
            sites: Vec::new(),
            is_recursive: recursive.contains(&function),
        };
        let mut all = FxHashMap::from_iter(matched.iter().map(|&id| (id, empty(id))));
        for ((frame, line), share) in sites {
            all.entry(line.function).and_modify(|it| {
                it.share += share;
                it.sites.push(Site { frame, line, share });
            });
        }
        let mut all = Vec::from_iter(all.into_values());
        if all.iter().any(|it| !it.sites.is_empty()) {
            all.retain(|it| !it.sites.is_empty());
        }
        all.sort_rows_by_key(|it| (Reverse(it.share.total.get(weight)), it.function));
        Ok(all)
    }

    /// Whether `inner` is `outer`, or code that was inlined in it.
    fn is_inlined_in(&self, inner: CallId, outer: CallId) -> bool {
        let host = |&id: &CallId| {
            let call = self.call(id);
            call.caller
                .filter(|&it| self.call(it).frame == call.frame && self.call(it).level < call.level)
        };
        std::iter::successors(Some(inner), host).any(|it| it == outer)
    }
}
