//! Who waited, where, and for whom.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::blame::Blames;
use super::lines::Line;
use super::wait_rank::{Bearing, Threads};
use super::{Blame, Frames, FunctionId, FunctionKind, Functions, Query};
use crate::model::{
    CodeKind, Measure, Nanos, Profile, StackId, StackTotal, StringId, TrackId, WaitKind, Waker,
};
use crate::order::SortRows;

/// Every wait ends in one of these, which says nothing about why.
const RUNTIMES: [&str; 5] = ["libc.so", "libc-", "libpthread", "libstdc++", "ld-musl"];
const RUNTIME_SCOPES: [&str; 5] = ["std::", "<std::", "core::", "<core::", "__gthread"];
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
    /// Where the first of those waited longest, if it is the user's.
    pub line: Option<Line>,
    pub time: Nanos,
    pub threads: usize,
    /// The name of those that ended most of its time, if any is known.
    pub waker: Option<String>,
    pub kind: WaitKind,
    pub blame: Option<Blame>,
}

#[derive(Default)]
struct Sums {
    time: Nanos,
    threads: FxHashSet<TrackId>,
    wakers: FxHashMap<String, Nanos>,
    blames: Blames,
    lines: FxHashMap<Line, Nanos>,
    bearings: Vec<(Bearing, Nanos)>,
}

/// How much a function that is not the user's says of why its thread waits.
fn interest(profile: &Profile, functions: &Functions, id: FunctionId) -> u8 {
    let (function, name) = (functions.get(id), functions.name(id));
    let file = function.module.map_or("", |module| profile.modules[module].file_name());
    let is_runtime = RUNTIMES.iter().any(|it| file.starts_with(it))
        || RUNTIME_SCOPES.iter().any(|it| name.starts_with(it));
    match function.kind {
        FunctionKind::Code(CodeKind::Kernel) if name.contains("schedule") => 0,
        FunctionKind::Code(CodeKind::Kernel) => 1,
        FunctionKind::Code(CodeKind::Jit) => 4,
        FunctionKind::Code(_) => 3 - u8::from(is_runtime),
        _ => 0,
    }
}

impl Query<'_> {
    /// A program's waits tend to share their last few functions, and its threads their paths.
    ///
    /// Programs get the longest first. People get sleeps too, and first whatever is likeliest to
    /// hold up work.
    pub fn wait_paths(&mut self) -> Vec<WaitPath> {
        let threads = self.showing().is_for_people.then(|| Threads::of(self));
        let measure = if threads.is_some() { Measure::OffCpu } else { Measure::Wait };
        let mut paths = FxHashMap::<Option<StackId>, Vec<FunctionId>>::default();
        let mut all = FxHashMap::<(StringId, Vec<FunctionId>, WaitKind), Sums>::default();
        for wait in Vec::from_iter(self.costs.iter().filter(|it| it.cost.get(measure) > 0).copied())
        {
            let StackTotal { track, stack, waker, cause, cost, .. } = wait;
            let is_sleep = cost[Measure::Wait] == 0 && cost[Measure::Sleep] > 0;
            let kind =
                if is_sleep { WaitKind::Timer } else { cause.kind.unwrap_or(WaitKind::Other) };
            let path = paths.entry(stack).or_insert_with(|| self.path_to_wait(stack)).clone();
            let sums = all.entry((self.profile.track(track).process_name, path, kind)).or_default();
            let time = cost.time(measure);
            sums.time += time;
            sums.threads.insert(track);
            sums.blames.add(cause, time);
            if let Some(name) = self.waker_name(waker, false) {
                *sums.wakers.entry(name).or_default() += time;
            }
            if let Some(call) = self.own_call(stack) {
                *sums.lines.entry(self.line_of(call)).or_default() += time;
            }
            sums.bearings.extend(threads.as_ref().map(|it| (it.bearing(self, &wait, kind), time)));
        }
        let row = |((process, functions, kind), sums): (_, Sums)| {
            let Sums { time, threads, wakers, blames, lines, bearings } = sums;
            let threads = threads.len();
            let waker = wakers.into_iter().map(|(name, time)| (time, name)).max().map(|it| it.1);
            let line =
                lines.into_iter().max_by_key(|&(line, time)| (time, line.number)).map(|it| it.0);
            let weighed =
                bearings.iter().map(|(bearing, time)| bearing.weight(threads) * time.0 as f64);
            let blame = self.blame(blames);
            (
                weighed.sum::<f64>() as u64,
                WaitPath { process, functions, line, time, threads, waker, kind, blame },
            )
        };
        let mut rows = Vec::from_iter(all.into_iter().map(row));
        rows.sort_by_cached_key(|(weight, it)| {
            (Reverse((*weight, it.time)), it.process, it.functions.clone(), it.kind)
        });
        rows.into_iter().map(|(_, path)| path).collect()
    }

    /// The user's innermost functions. If there are none, those of the kind that says most,
    /// without those that have no name.
    pub(super) fn path_to_wait(&mut self, stack: Option<StackId>) -> Vec<FunctionId> {
        let mut path =
            Vec::from_iter(self.own_calls(stack).into_iter().map(|id| self.call(id).function));
        let is_managed =
            |&id: &FunctionId| self.functions.get(id).kind == FunctionKind::Code(CodeKind::Jit);
        // With every frame shown, a native path goes through libraries too.
        if path.is_empty() || self.showing().frames == Frames::All && !path.iter().any(is_managed) {
            path = self.functions_of(stack);
            let (profile, functions) = (self.profile, &self.functions);
            let rank = |&id: &FunctionId| {
                (interest(profile, functions, id), !functions.is_unnamed(profile, id))
            };
            let best = path.iter().map(rank).max();
            path.retain(|id| Some(rank(id)) == best);
            path.reverse();
        }
        path.dedup_by_key(|id| self.label(*id));
        path.truncate(PATH_LENGTH);
        path
    }

    /// The longest first.
    pub fn waits(&mut self) -> Vec<(Wait, Nanos, Option<Blame>)> {
        let mut places = FxHashMap::<Option<StackId>, Option<FunctionId>>::default();
        let mut rows = FxHashMap::<Wait, (Nanos, Blames)>::default();
        for entry in
            Vec::from_iter(self.costs.iter().filter(|it| it.cost[Measure::Wait] > 0).copied())
        {
            let function = *places
                .entry(entry.stack)
                .or_insert_with(|| self.path_to_wait(entry.stack).first().copied());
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
        rows.sort_rows_by_key(|&(it, time, _)| {
            (Reverse(time), it.track, it.function, it.waker, it.kind)
        });
        rows
    }
}
