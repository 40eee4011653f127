//! Finds who released a Ruby thread from a lock or a queue.
//!
//! From Ruby 3.3, releasing a thread only puts it in line for the GVL. It is woken later, by
//! whichever thread gives that up. So its waker is only one of the threads that may have released it.

use rustc_hash::FxHashMap;

use super::super::stack_costs::without_scheduler_hook;
use super::Wait;
use crate::model::{
    Cause, Frame, Nanos, Pid, Profile, StackId, TrackId, WAITING_THEN_FOR_GVL, WaitKind,
};

/// The release came a few turns of the GVL before the wake-up, so no more waits are looked at.
const MOST_TURNS: usize = 256;
const LOCKING: [&str; 2] = ["Thread::Mutex#synchronize", "Monitor#synchronize"];

#[derive(Clone, Copy)]
struct Place {
    is_in_ruby: bool,
    is_woken_in_turn: bool,
    holds_lock: bool,
}

/// A wait in Ruby code, at the end of which its thread had a turn. They sort by process and end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    pid: Pid,
    end: Nanos,
    start: Nanos,
    track: TrackId,
    stack: Option<StackId>,
}

fn place_of(profile: &Profile, stack: Option<StackId>) -> Place {
    let frames = profile.stack_and_callers(stack).map(|id| profile.stacks[id].frame);
    let names = Vec::from_iter(frames.filter_map(|it| match profile.frames[it] {
        Frame::Named { symbol, .. } => Some(&*profile.strings[symbol.name]),
        _ => None,
    }));
    let mut callers = names.iter().skip_while(|it| !it.starts_with("block "));
    Place {
        is_in_ruby: !names.is_empty(),
        is_woken_in_turn: names.contains(&WAITING_THEN_FOR_GVL),
        holds_lock: callers.any(|it| LOCKING.contains(it)),
    }
}

/// Blames the thread that left a lock meanwhile, or else the waker if no other thread ran.
pub(super) fn blame_releasers(profile: &Profile, waits: &mut [Wait]) {
    if profile.strings.get(&WAITING_THEN_FOR_GVL.into()).is_none() {
        return;
    }
    let (pid, mut known) = (|track| profile.track(track).pid, FxHashMap::default());
    let mut place = |stack| *known.entry(stack).or_insert_with(|| place_of(profile, stack));
    let turns = waits.iter().filter(|it| place(it.stack).is_in_ruby);
    let mut turns = Vec::from_iter(turns.map(|it| Turn {
        pid: pid(it.track),
        end: it.times.end,
        start: it.times.start,
        track: it.track,
        stack: it.stack,
    }));
    turns.sort_unstable();
    let is_parked = |it: &&Wait| matches!(it.cause.kind, Some(WaitKind::Lock | WaitKind::Child));
    let mut parked = Vec::from_iter(
        waits.iter().filter(is_parked).map(|it| (it.track, it.times.end, it.times.start)),
    );
    parked.sort_unstable();
    // Such a thread has run only to queue for a lock too, or to wait for the others to end.
    let is_parked_at = |track, time| {
        let next = parked.get(parked.partition_point(|it| (it.0, it.1) < (track, time)));
        next.is_some_and(|it| it.0 == track && it.2 < time)
    };
    for wait in waits {
        let Some(waker) = wait.cause.blamed.filter(|_| place(wait.stack).is_woken_in_turn) else {
            continue;
        };
        let (process, kind) = (pid(wait.track), wait.cause.kind);
        let [first, end] = [wait.times.start, wait.times.end]
            .map(|time| turns.partition_point(|it| (it.pid, it.end) < (process, time)));
        let during = turns[first..end].iter().rev().take(MOST_TURNS);
        let mut during = during.filter(|it| it.track != wait.track);
        let holders =
            during.clone().filter(|it| kind == Some(WaitKind::Lock) && place(it.stack).holds_lock);
        let holder = holders.max_by_key(|it| it.end - it.start.max(wait.times.start));
        if let Some(&Turn { track, stack, .. }) = holder {
            let stack = without_scheduler_hook(profile, stack);
            wait.cause = Cause { kind, blamed: Some(track), stack };
        } else if during.any(|it| {
            it.track != waker
                && !(kind == Some(WaitKind::Lock) && is_parked_at(it.track, wait.times.end))
        }) {
            wait.cause = Cause { kind, ..Cause::default() };
        }
    }
}
