//! Tells the waits that hold up work from those of threads that have none.
//!
//! By length alone, idle threads and event loops come first in every server. Nothing in a stack
//! says for sure which a wait is, so this gives each a weight, and hides nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{FunctionId, FunctionKind, Query, short_name};
use crate::model::{CodeKind, Cost, Measure, StackId, StackTotal, TrackId, WaitKind};

/// With fewer, it is not known what a thread's work is.
const FEWEST_SAMPLES: u64 = 20;
/// A wait is in the middle of work if its depth is so much more than that of the thread's loop.
const DEEPER: f64 = 0.3;
/// How many of the user's functions before a wait may say that it is for a lock.
const LOCK_DEPTH: usize = 5;
/// How many of a stack's last functions, the kernel's included, may be the call that accepts.
const ACCEPT_DEPTH: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bearing {
    /// A stall, or a wait in the middle of a piece of work.
    HoldsUpWork,
    /// The user's code waits for a peer, or for a thread that is working flat out.
    MayHoldUpWork,
    /// The user's code waits, probably for something to do.
    OwnLoop,
    /// A library's thread waits for something to do, or a thread for another to end.
    Idle,
}

impl Bearing {
    /// What a second of it counts for, where so many threads wait in the same place.
    pub fn weight(self, threads: usize) -> f64 {
        match self {
            Self::HoldsUpWork => 1.0,
            Self::MayHoldUpWork if threads == 1 => 0.25,
            Self::MayHoldUpWork | Self::OwnLoop => 0.02 / threads as f64,
            Self::Idle => 0.002 / threads as f64,
        }
    }
}

/// What a thread's own samples and waits say about it.
#[derive(Default)]
struct Habits {
    cost: Cost,
    /// The share of its samples outside the kernel that each of the user's functions has under it.
    work: FxHashMap<FunctionId, f64>,
    /// The depth of its outermost wait, which is where it waits for more work.
    loop_depth: Option<f64>,
}

pub struct Threads(FxHashMap<TrackId, Habits>);

impl Threads {
    pub fn of(query: &mut Query) -> Self {
        let (costs, mut threads) = (std::mem::take(&mut query.costs), FxHashMap::default());
        for of_track in costs.chunk_by(|a, b| a.track == b.track) {
            threads.insert(of_track[0].track, Habits::of(query, of_track));
        }
        query.costs = costs;
        Self(threads)
    }

    pub fn bearing(&self, query: &mut Query, wait: &StackTotal, kind: WaitKind) -> Bearing {
        if kind.is_stall() || is_in_own_lock(query, wait) {
            return Bearing::HoldsUpWork;
        }
        let Some(own) = query.own_call(wait.stack) else { return Bearing::Idle };
        let habits = &self.0[&wait.track];
        if habits.loop_depth.is_some_and(|it| habits.depth(query, wait) > it + DEEPER) {
            return Bearing::HoldsUpWork;
        }
        let functions = query.all_functions_of(wait.stack);
        let is_accepting = query.is_accepting(wait.stack);
        // A framework has called the user's handler, and the handler waits.
        let is_in_handler =
            functions.iter().skip_while(|&&id| !query.is_library(id)).any(|&id| query.is_own(id));
        let has_source = query.line_of(own).number > 0;
        let waits_for_busy =
            wait.cause.blamed.and_then(|it| self.0.get(&it)).is_some_and(Habits::is_busy);
        match kind {
            _ if is_accepting => Bearing::OwnLoop,
            WaitKind::Condition | WaitKind::Futex | WaitKind::Poll
                if has_source && waits_for_busy && !is_in_handler =>
            {
                Bearing::MayHoldUpWork
            }
            WaitKind::Condition | WaitKind::Futex => Bearing::OwnLoop,
            _ if is_in_handler => Bearing::HoldsUpWork,
            WaitKind::Network | WaitKind::Pipe => Bearing::MayHoldUpWork,
            WaitKind::Child => Bearing::Idle,
            _ => Bearing::OwnLoop,
        }
    }
}

impl Query<'_> {
    /// It waits for a new connection, and not for a peer's answer.
    pub(super) fn is_accepting(&mut self, stack: Option<StackId>) -> bool {
        let functions = self.all_functions_of(stack);
        let is_call = |&id: &FunctionId| {
            let name = self.functions.name(id);
            ["accept", "accept4"].contains(&name)
                || name.ends_with("_accept")
                || name.ends_with("_accept4")
        };
        functions.iter().rev().take(ACCEPT_DEPTH).any(is_call)
    }

    /// More time goes to stalls than to running, so the waits are the first thing to read.
    pub fn is_held_up(&self) -> bool {
        let stalls = self.costs.iter().filter(|it| it.cause.kind.is_some_and(WaitKind::is_stall));
        self.is_hung()
            || stalls.map(|it| it.cost).sum::<Cost>()[Measure::Wait] > self.whole()[Measure::Cpu]
    }
}

impl Habits {
    fn of(query: &mut Query, costs: &[StackTotal]) -> Self {
        let mut habits = Self { cost: costs.iter().map(|it| it.cost).sum(), ..Self::default() };
        let blocked = habits.cost.get(Measure::OffCpu);
        // Waiting itself takes CPU time, nearly all of it in the kernel.
        let is_work =
            |it: &&StackTotal| blocked > 0 && it.cost.samples() > 0 && !ends_in_kernel(query, it);
        let work = Vec::from_iter(costs.iter().filter(is_work));
        let samples: u64 = work.iter().map(|it| it.cost.samples()).sum();
        if samples < FEWEST_SAMPLES {
            return habits;
        }
        for entry in work {
            for function in own_functions(query, entry) {
                *habits.work.entry(function).or_default() +=
                    entry.cost.samples() as f64 / samples as f64;
            }
        }
        // A wait during start-up, or one whose stack is missing, is outside everything.
        let may_be_loop = |it: &&StackTotal| {
            it.cost.get(Measure::OffCpu) > blocked / 100
                && !it.cause.kind.is_some_and(WaitKind::is_stall)
                && query.own_call(it.stack).is_some()
        };
        let waits = Vec::from_iter(costs.iter().filter(may_be_loop));
        habits.loop_depth = waits.into_iter().map(|it| habits.depth(query, it)).reduce(f64::min);
        habits
    }

    /// How many functions are around it, where each counts for its share of the work.
    fn depth(&self, query: &mut Query, wait: &StackTotal) -> f64 {
        own_functions(query, wait).iter().filter_map(|it| self.work.get(it)).sum()
    }

    fn is_busy(&self) -> bool {
        self.cost.get(Measure::OffCpu) < self.cost.get(Measure::Wall) / 2
    }
}

fn own_functions(query: &mut Query, entry: &StackTotal) -> FxHashSet<FunctionId> {
    let calls = query.own_calls(entry.stack);
    calls.into_iter().map(|id| query.line_of(id).function).collect()
}

fn ends_in_kernel(query: &mut Query, entry: &StackTotal) -> bool {
    let innermost = query.innermost_call(entry.stack).map(|id| query.call(id).function);
    innermost.is_some_and(|id| query.functions.get(id).kind == FunctionKind::Code(CodeKind::Kernel))
}

/// A program may build its own locks out of anything, as PostgreSQL does out of `epoll`.
fn is_in_own_lock(query: &mut Query, wait: &StackTotal) -> bool {
    query.own_calls(wait.stack).into_iter().take(LOCK_DEPTH).any(|id| {
        let name = short_name(query.functions.name(query.call(id).function));
        name.contains("Lock") || name.split(['_', ':', '.']).any(|word| word == "lock")
    })
}
