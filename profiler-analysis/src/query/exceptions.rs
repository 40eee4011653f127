//! What was thrown, and from where.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{FunctionId, Query};
use crate::model::{StackId, TagId, span_flag};
use crate::order::SortRows;

/// What a language's own runtime does between a `throw` or a `panic!` and the probe.
const RUNTIMES: [&str; 17] = [
    "_Unwind_",
    "__cxa_",
    "std::rethrow_exception",
    "std::__throw_",
    "[libstdc++.",
    "[libgcc_s.",
    "[libc++abi.",
    "__rustc::",
    "rust_panic",
    "rust_begin_unwind",
    "panic_unwind::",
    "std::panicking::",
    "core::panicking::",
    "std::panic::",
    "std::sys::backtrace::",
    "core::option::unwrap_failed",
    "core::result::unwrap_failed",
];

#[derive(Default)]
pub struct ExceptionRow {
    pub throws: u64,
    pub throws_with_subclasses: u64,
    pub rethrows: u64,
}

pub struct ThrowSite<'a> {
    pub name: &'a str,
    pub is_rethrow: bool,
    /// Outermost first. Empty if the ring had no room for it.
    pub stack: Vec<FunctionId>,
    pub count: u64,
}

impl<'a> Query<'a> {
    /// Each type that was thrown, and each of their bases. The most thrown come first.
    pub fn exceptions(&self) -> Vec<(&'a str, ExceptionRow)> {
        let mut rows = BTreeMap::<&str, ExceptionRow>::new();
        for ((tags, _), count) in self.count_throws() {
            let thrown = self.profile.thrown(tags);
            let row = rows.entry(thrown.name).or_default();
            if thrown.is_rethrow {
                row.rethrows += count;
                continue;
            }
            row.throws += count;
            for name in thrown.bases.into_iter().chain([thrown.name]) {
                rows.entry(name).or_default().throws_with_subclasses += count;
            }
        }
        let mut rows = Vec::from_iter(rows);
        rows.sort_rows_by_key(|(_, it)| {
            Reverse((it.throws, it.rethrows, it.throws_with_subclasses))
        });
        rows
    }

    /// The busiest first.
    pub fn throw_sites(&mut self) -> Vec<ThrowSite<'a>> {
        let mut sites = BTreeMap::<_, u64>::new();
        for ((tags, stack), count) in BTreeMap::from_iter(self.count_throws()) {
            let (thrown, mut stack) = (self.profile.thrown(tags), self.functions_of(stack));
            let is_runtime = |id: &mut FunctionId| {
                let name = self.functions.name(*id);
                RUNTIMES.iter().any(|it| name.starts_with(it))
            };
            while stack.pop_if(is_runtime).is_some() {}
            *sites.entry((thrown.name, thrown.is_rethrow, stack)).or_default() += count;
        }
        let site =
            |((name, is_rethrow, stack), count)| ThrowSite { name, is_rethrow, stack, count };
        let mut sites = Vec::from_iter(sites.into_iter().map(site));
        sites.sort_rows_by_key(|site| Reverse(site.count));
        sites
    }

    fn count_throws(&self) -> FxHashMap<(Option<TagId>, Option<StackId>), u64> {
        let mut counts = FxHashMap::default();
        for span in self.profile.spans().filter(|span| span.has(span_flag::THROW)) {
            *counts.entry((span.tags, span.stack)).or_default() += 1;
        }
        counts
    }
}
