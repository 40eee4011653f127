//! What every viewer needs to know of a profile, worked out once for all of them.

use std::cmp::Reverse;
use std::sync::Arc;

use rprof_remotery::viewer::row_name;
use rustc_hash::FxHashMap;

use crate::model::{Id, StackId, StringId, Table};
use crate::order::SortRows;
use crate::query::{Call, CallId, Query};

pub struct Digest {
    /// Of functions and processes, by [`NameIndex`].
    pub names: Vec<Name>,
    /// By call that is shown: its caller and its name.
    calls: Vec<(Option<CallId>, NameIndex)>,
    innermost: FxHashMap<StackId, CallId>,
    /// By track.
    pub threads: Vec<Thread>,
}

pub type NameIndex = usize;

pub struct Name {
    pub text: Arc<str>,
    /// Samples in the function itself, and with all that it called.
    pub own: u64,
    total: u64,
}

pub struct Thread {
    pub row: Arc<[u8]>,
    pub name: Arc<str>,
    pub process: NameIndex,
    pub samples: u64,
}

impl Name {
    /// Callers have large totals, so by totals alone few of the hot leaves would have names.
    pub fn merit(&self) -> u64 {
        self.total.saturating_add(self.own.saturating_mul(8))
    }
}

impl Digest {
    pub fn new(query: &mut Query) -> Self {
        let profile = query.profile;
        let mut texts = Table::<StringId, Box<str>>::default();
        let mut by_function = FxHashMap::default();
        let stacks = Vec::from_iter(query.costs.iter().filter_map(|it| it.stack));
        let innermost = FxHashMap::from_iter(
            stacks.into_iter().filter_map(|it| Some((it, query.innermost_call(Some(it))?))),
        );
        let describe = |at| {
            let Call { caller, function, .. } = query.call(CallId::from_index(at));
            let new = || texts.intern_str(&query.short_label(function)).index();
            (caller, *by_function.entry(function).or_insert_with(new))
        };
        let calls =
            (0..innermost.values().max().map_or(0, |it| it.index() + 1)).map(describe).collect();
        let threads = profile.tracks.iter().map(|track| Thread {
            row: row_name(&profile.strings[track.thread_name], track.tid).into(),
            name: (*profile.strings[track.thread_name]).into(),
            process: texts.intern_str(&profile.strings[track.process_name]).index(),
            samples: 0,
        });
        let threads = threads.collect();
        let names = texts.iter().map(|(_, text)| Name { text: (**text).into(), own: 0, total: 0 });
        let mut digest = Self { names: names.collect(), calls, innermost, threads };

        // By name: the last entry that counted for it, so that recursion counts once.
        let (mut counted_in, mut path) = (vec![usize::MAX; digest.names.len()], Vec::new());
        for (number, entry) in query.costs.iter().enumerate() {
            let thread = &mut digest.threads[entry.track.index()];
            thread.samples += entry.cost.samples();
            let process = thread.process;
            path.extend(digest.path(entry.stack).chain([process]));
            digest.names[path[0]].own += entry.cost.samples();
            for name in path.drain(..) {
                if std::mem::replace(&mut counted_in[name], number) != number {
                    digest.names[name].total += entry.cost.samples();
                }
            }
        }
        digest
    }

    /// Innermost first.
    pub fn path(&self, stack: Option<StackId>) -> impl Iterator<Item = NameIndex> {
        let innermost =
            stack.and_then(|it| self.innermost.get(&it)).map(|it| self.calls[it.index()]);
        std::iter::successors(innermost, |(caller, _)| Some(self.calls[(*caller)?.index()]))
            .map(|it| it.1)
    }

    /// Those with samples, the most deserving first.
    pub fn ranked_names(&self) -> Vec<&Name> {
        let mut names = Vec::from_iter(self.names.iter().filter(|name| name.total > 0));
        names.sort_rows_by_key(|name| Reverse(name.merit()));
        names
    }

    /// Those with samples, the busiest first.
    pub fn ranked_threads(&self) -> Vec<&Thread> {
        let mut threads = Vec::from_iter(self.threads.iter().filter(|thread| thread.samples > 0));
        threads.sort_rows_by_key(|thread| Reverse(thread.samples));
        threads
    }
}
