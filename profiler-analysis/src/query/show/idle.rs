//! The threads that were idle throughout. Their blocked time would bury the waits that matter.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Cost, Measure, Nanos, StackTotal, TrackId, WaitKind, Waker};
use crate::query::Query;

/// An idle thread is on a CPU for less than one part in this many of its time.
const CPU_SHARE: u64 = 200;
/// Starting and stopping a pool takes a few wakeups. More mean that a thread had a part in the work.
pub const MOST_WAKEUPS: u32 = 4;

#[derive(Default)]
pub struct IdleThreads {
    tracks: FxHashSet<TrackId>,
    /// Their blocked time. The few samples that they may have stay, so CPU time has one total.
    costs: Vec<StackTotal>,
}

impl IdleThreads {
    /// None, if they are all there is.
    pub fn take_out(query: &mut Query) -> Self {
        let has_blocks = query.profile.totals().all(|it| it.cost.get(Measure::OffCpu) == 0);
        if !query.measures.has(Measure::Wait) || !has_blocks {
            return Self::default();
        }
        let mut busy = taking_part(query);
        let mut sums = FxHashMap::<TrackId, Cost>::default();
        query.costs.iter().for_each(|it| *sums.entry(it.track).or_default() += it.cost);
        let runs = |cost: &Cost| {
            cost.get(Measure::OffCpu) == 0
                || cost[Measure::Runnable] > cost.get(Measure::OffCpu) / 10
                || cost[Measure::Cpu] > cost.get(Measure::OffCpu) / CPU_SHARE
        };
        busy.extend(sums.iter().filter(|it| runs(it.1)).map(|it| *it.0));
        // A range may lie inside a wait of a thread that works before and after it.
        let is_range = query.profile.info.skipped > Nanos(0);
        for &StackTotal { track, marks, waker, cause, cost, .. } in &query.costs {
            // Its start-up may have stalled on anything for a moment.
            let is_long = cost.get(Measure::OffCpu) > sums[&track].get(Measure::OffCpu) / 10;
            let is_answered = match waker {
                Waker::Thread(_) => true,
                Waker::Interrupt => !matches!(cause.kind, Some(WaitKind::Timer | WaitKind::Poll)),
                Waker::Unknown | Waker::Later => false,
            };
            let is_stall = cause.kind.is_some_and(WaitKind::is_stall);
            if marks.is_some() || is_long && (is_stall || is_range && is_answered) {
                busy.insert(track);
            }
        }
        if sums.keys().all(|track| !busy.contains(track)) {
            return Self::default();
        }
        let suspects = suspects(query, &busy);
        busy.extend(suspects);
        let tracks = FxHashSet::from_iter(sums.into_keys().filter(|track| !busy.contains(track)));
        let is_idle = |it: &mut StackTotal| {
            let has_memory = Measure::HEAP.iter().any(|&measure| it.cost[measure] > 0);
            tracks.contains(&it.track) && it.cost.samples() == 0 && !has_memory
        };
        Self { costs: query.costs.extract_if(.., is_idle).collect(), tracks }
    }

    pub fn put_back(self, costs: &mut Vec<StackTotal>) {
        if !self.costs.is_empty() {
            costs.extend(self.costs);
            costs.sort_by_cached_key(|it| (it.track, it.marks, it.stack, it.waker, it.cause));
        }
    }

    pub fn has(&self, track: TrackId) -> bool {
        self.tracks.contains(&track)
    }

    pub fn cost(&self) -> Cost {
        self.costs.iter().map(|it| it.cost).sum()
    }

    /// Their number and their time, if there are any.
    pub fn summary(&self) -> Option<(u64, Nanos)> {
        let time = self.cost().time(Measure::Wall);
        (!self.tracks.is_empty()).then_some((self.tracks.len() as u64, time))
    }
}

/// Those that woke other threads, or were woken by them, more than a few times.
fn taking_part(query: &Query) -> FxHashSet<TrackId> {
    let mut wakeups = FxHashMap::<TrackId, u32>::default();
    for block in query.profile.blocks() {
        if let Waker::Thread(waker) = block.waker {
            let count = if block.is_estimate { MOST_WAKEUPS + 1 } else { 1 };
            for track in [block.track, waker] {
                let sum = wakeups.entry(track).or_default();
                *sum = sum.saturating_add(count);
            }
        }
    }
    wakeups.into_iter().filter(|it| it.1 > MOST_WAKEUPS).map(|it| it.0).collect()
}

/// The threads that look idle in a process that is not, and may be what is wrong with it: one that
/// alone waits for a peer in the user's code, and any there that may hold a lock that never comes free.
fn suspects(query: &mut Query, busy: &FxHashSet<TrackId>) -> Vec<TrackId> {
    let profile = query.profile;
    let pid = |track| profile.track(track).pid;
    let is_long = |it: &&StackTotal| it.cost.time(Measure::Wait).0 > profile.duration().0 / 2;
    let long = Vec::from_iter(query.costs.iter().filter(is_long).copied());
    let working = FxHashSet::from_iter(busy.iter().map(|&track| pid(track)));
    let is_stuck =
        |it: &&StackTotal| it.cause.kind == Some(WaitKind::Lock) && it.cause.blamed.is_none();
    let stuck = FxHashSet::from_iter(long.iter().filter(is_stuck).map(|it| pid(it.track)));
    let mut alike = FxHashMap::<_, u32>::default();
    long.iter().for_each(|it| *alike.entry((pid(it.track), it.stack)).or_default() += 1);
    let is_suspect = |wait: &&StackTotal| {
        let process = pid(wait.track);
        let is_for_peer = matches!(wait.cause.kind, Some(WaitKind::Network | WaitKind::Pipe));
        working.contains(&process)
            && alike[&(process, wait.stack)] == 1
            && (stuck.contains(&process) || is_for_peer && !query.is_accepting(wait.stack))
            && query.own_call(wait.stack).is_some()
    };
    long.iter().filter(is_suspect).map(|it| it.track).collect()
}
