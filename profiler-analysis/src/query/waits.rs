//! Who waited, where, and for whom.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blame::Blames;
use super::{Blame, FunctionId, FunctionKind, Functions, Query};
use crate::model::{
    CodeKind, Id, Measure, Nanos, Profile, StackId, StackTotal, StringId, TrackId, WaitKind, Waker,
};

/// Every wait ends in one of these, which says nothing about why.
const RUNTIMES: [&str; 5] = ["libc.so", "libc-", "libpthread", "libstdc++", "ld-musl"];
const RUNTIME_SCOPES: [&str; 5] = ["std::", "<std::", "core::", "<core::", "__gthread"];
const OWN_CODE: u8 = 3;
const PATH_LENGTH: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Wait {
    pub track: TrackId,
    /// The innermost function of the program's own, or of the kernel if there is none.
    pub function: Option<FunctionId>,
    pub waker: Waker,
    pub kind: WaitKind,
}

/// The waits of all processes of one name that went through the same functions.
pub struct WaitPath {
    pub process: StringId,
    /// Innermost first.
    pub functions: Vec<FunctionId>,
    pub time: Nanos,
    pub threads: usize,
    /// The name of those that ended most of its time, if any is known.
    pub waker: Option<String>,
    pub kind: WaitKind,
    pub blame: Option<Blame>,
}

/// How much a function says of why its thread waits.
fn interest(profile: &Profile, functions: &Functions, id: FunctionId) -> u8 {
    let (function, name) = (functions.get(id), functions.name(id));
    let file = function.module.map_or("", |module| profile.modules[module].file_name());
    let is_runtime = RUNTIMES.iter().any(|it| file.starts_with(it))
        || RUNTIME_SCOPES.iter().any(|it| name.starts_with(it));
    match function.kind {
        FunctionKind::Code(CodeKind::Kernel) if name.contains("schedule") => 0,
        FunctionKind::Code(CodeKind::Kernel) => 1,
        FunctionKind::Code(_) => OWN_CODE - u8::from(is_runtime),
        _ => 0,
    }
}

impl Query<'_> {
    /// The longest first. A program's waits tend to share their last few functions, and its
    /// threads their paths.
    pub fn wait_paths(&mut self) -> Vec<WaitPath> {
        type Sums = (Nanos, FxHashSet<TrackId>, FxHashMap<String, Nanos>, Blames);
        let mut paths = FxHashMap::<Option<StackId>, Vec<FunctionId>>::default();
        let mut sums = FxHashMap::<(StringId, Vec<FunctionId>, WaitKind), Sums>::default();
        let waits = Vec::from_iter(
            self.costs.iter().filter(|it| it.cost.time(Measure::Wait) > Nanos(0)).copied(),
        );
        for StackTotal { track, stack, waker, cause, cost, .. } in waits {
            let kind = cause.kind.unwrap_or(WaitKind::Other);
            let path = paths.entry(stack).or_insert_with(|| self.path_to_wait(stack)).clone();
            let (time, threads, wakers, blames) =
                sums.entry((self.profile.track(track).process_name, path, kind)).or_default();
            *time += cost.time(Measure::Wait);
            threads.insert(track);
            blames.add(cause, cost.time(Measure::Wait));
            if let Some(name) = self.waker_name(waker, false) {
                *wakers.entry(name).or_default() += cost.time(Measure::Wait);
            }
        }
        let row = |((process, functions, kind), (time, threads, wakers, blames)): (_, Sums)| {
            let waker = wakers.into_iter().map(|(name, time)| (time, name)).max().map(|it| it.1);
            let blame = self.blame(blames);
            WaitPath { process, functions, time, threads: threads.len(), waker, kind, blame }
        };
        let mut rows = Vec::from_iter(sums.into_iter().map(row));
        rows.sort_by_cached_key(|it| (Reverse(it.time), it.process, it.functions.clone(), it.kind));
        rows
    }

    /// The innermost functions of the kind that says most, without those that have no name.
    pub(super) fn path_to_wait(&mut self, stack: Option<StackId>) -> Vec<FunctionId> {
        let all = self.functions_of(stack);
        let (profile, functions) = (self.profile, &self.functions);
        let rank = |&id: &FunctionId| {
            (interest(profile, functions, id), !functions.is_unnamed(profile, id))
        };
        let best = all.iter().map(rank).max();
        let mut path = Vec::from_iter(all.into_iter().rev().filter(|id| Some(rank(id)) == best));
        path.dedup_by_key(|id| self.label(*id));
        path.truncate(PATH_LENGTH);
        path
    }

    /// The longest first.
    pub fn waits(&mut self) -> Vec<(Wait, Nanos, Option<Blame>)> {
        let (profile, functions) = (self.profile, &mut self.functions);
        let blamed = profile.fold_stacks(None, |mut best: Option<(u8, FunctionId)>, frame| {
            for id in functions.at_frame(profile, frame).to_vec() {
                let interest = interest(profile, functions, id);
                if best.is_none_or(|(outer, _)| interest >= outer) {
                    best = Some((interest, id));
                }
            }
            best
        });
        let mut rows = FxHashMap::<Wait, (Nanos, Blames)>::default();
        for entry in self.costs.iter().filter(|entry| entry.cost.time(Measure::Wait) > Nanos(0)) {
            let function = entry.stack.and_then(|stack| blamed[stack.index()]).map(|(_, id)| id);
            let kind = entry.cause.kind.unwrap_or(WaitKind::Other);
            let (time, blames) = rows
                .entry(Wait { track: entry.track, function, waker: entry.waker, kind })
                .or_default();
            *time += entry.cost.time(Measure::Wait);
            blames.add(entry.cause, entry.cost.time(Measure::Wait));
        }
        let mut rows = Vec::from_iter(
            rows.into_iter().map(|(wait, (time, blames))| (wait, time, self.blame(blames))),
        );
        rows.sort_by_key(|&(it, time, _)| {
            (Reverse(time), it.track, it.function, it.waker, it.kind)
        });
        rows
    }
}
