//! Works out the kind of each wait, and the thread that is to blame for it.
//!
//! The waker has often spent the time waiting too: threads that queue for a lock wake one another
//! in turn, and a proxy waits for its server. So the chain of wakers is followed back to the thread
//! that was not itself waiting. For a lock it ends at the holder, whatever else that was waiting for.

mod ruby;

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::stack_costs::without_scheduler_hook;
use super::wait_kind::{WaitKinds, has_yielded_gil};
use crate::model::{
    Block, BlockKind, Cause, Frame, Id, Nanos, Profile, StackId, TrackId, WaitKind, Waker,
};

/// A thread that times out on the GIL and blocks on it again this soon has not had it in between,
/// since it would have kept it for Python's switch interval of 5 ms.
const GIL_RETRY: Nanos = Nanos::from_millis(4);
/// How long after such a timeout the thread that gives up the GIL is looked for.
const GIL_HANDOVER: Nanos = Nanos::from_millis(10);
/// How many of a waker's latest waits are looked at. Before those it counts as not waiting.
const MOST_FOLLOWED: usize = 32;

/// The pieces of one block, or the blocks of one attempt to take the GIL.
struct Wait {
    track: TrackId,
    times: Range<Nanos>,
    stack: Option<StackId>,
    waker: Waker,
    cause: Cause,
}

/// The part of a wait for which the thread to blame is taken to have held it up.
#[derive(Clone)]
struct Hold {
    cause: Cause,
    times: Range<Nanos>,
}

/// The cause of a wait by itself, without regard to any other.
pub fn direct(kind: WaitKind, waker: Waker, stack: Option<StackId>) -> Cause {
    match (kind, waker) {
        _ if kind.is_for_storage() => Cause { kind: Some(kind), ..Cause::default() },
        (_, Waker::Thread(track)) => Cause { kind: Some(kind), blamed: Some(track), stack },
        // No device wakes a futex, so it has timed out. This is how Go and the JVM sleep.
        (WaitKind::Condition | WaitKind::Futex, Waker::Interrupt) => {
            Cause { kind: Some(WaitKind::Timer), ..Cause::default() }
        }
        _ => Cause { kind: Some(kind), ..Cause::default() },
    }
}

/// One for each of [`Profile::blocks`]. That of a sleep is empty.
pub fn of_blocks(profile: &Profile, kinds: &mut WaitKinds) -> Vec<Cause> {
    let (mut causes, mut waits) = (Vec::new(), Vec::<Wait>::new());
    // The index of each block that is part of a wait, and of that wait.
    let mut parts: Vec<(usize, usize)> = Vec::new();
    let mut last_of_track: Vec<Option<usize>> = vec![None; profile.tracks.len()];
    for (index, block) in profile.blocks().enumerate() {
        if block.kind != BlockKind::Wait || block.cause.kind.is_some() {
            causes.push(block.cause);
            continue;
        }
        let mut cause = direct(kinds.of(block.stack), block.waker, block.cause.stack);
        // A process that exits wakes all its threads, whatever they were waiting for.
        let is_sibling = |waker| profile.track(waker).pid == profile.track(block.track).pid;
        if cause.blamed.is_some_and(is_sibling) && is_exiting(profile, cause.stack) {
            cause = Cause { kind: cause.kind, ..Cause::default() };
        }
        causes.push(cause);
        if block.is_estimate {
            continue;
        }
        let last = &mut last_of_track[block.track.index()];
        let wait = last.filter(|&it| waits[it].goes_on_in(block, cause)).unwrap_or(waits.len());
        let &Block { track, stack, waker, .. } = block;
        match waits.get_mut(wait) {
            Some(it) => (it.times.end, it.waker, it.cause) = (block.times().end, waker, cause),
            None => waits.push(Wait { track, times: block.times(), stack, waker, cause }),
        }
        parts.push((index, *last.insert(wait)));
    }
    blame_yielders_of_gil(profile, &mut waits);
    ruby::blame_releasers(profile, &mut waits);
    follow_chains(&mut waits);
    parts.into_iter().for_each(|(block, wait)| causes[block] = waits[wait].cause);
    causes
}

fn is_exiting(profile: &Profile, stack: Option<StackId>) -> bool {
    let frames = profile.stack_and_callers(stack).map(|id| profile.stacks[id].frame);
    let innermost =
        frames.into_iter().find(|&it| !matches!(profile.frames[it], Frame::Kernel { .. }));
    let symbol = innermost.and_then(|frame| profile.symbols(frame).first());
    symbol
        .is_some_and(|it| ["_exit", "_Exit", "runtime.exit"].contains(&&*profile.strings[it.name]))
}

impl Wait {
    fn is_for_gil(&self) -> bool {
        self.cause.kind == Some(WaitKind::Gil)
    }

    fn goes_on_in(&self, next: &Block, cause: Cause) -> bool {
        match self.waker {
            Waker::Later => next.start == self.times.end,
            Waker::Interrupt => {
                self.is_for_gil()
                    && cause.kind == self.cause.kind
                    && next.start - self.times.end < GIL_RETRY
            }
            _ => false,
        }
    }
}

/// After a timeout a thread asks for the GIL, and on a machine with CPUs to spare it often gets it
/// without blocking again. Nobody wakes it then, but the holder begins to wait in its turn.
fn blame_yielders_of_gil(profile: &Profile, waits: &mut [Wait]) {
    let (pid, mut known) = (|track| profile.track(track).pid, FxHashMap::default());
    let mut has_yielded =
        |stack| *known.entry(stack).or_insert_with(|| has_yielded_gil(profile, stack));
    let yields = waits.iter().filter(|it| it.is_for_gil() && has_yielded(it.stack));
    let mut yields =
        Vec::from_iter(yields.map(|it| (pid(it.track), it.times.start, it.track, it.stack)));
    yields.sort_unstable();
    for wait in waits.iter_mut().filter(|it| it.is_for_gil() && it.waker == Waker::Interrupt) {
        let (process, end) = (pid(wait.track), wait.times.end);
        let next = yields.get(yields.partition_point(|it| (it.0, it.1) < (process, end)));
        let is_handover = |&&(of, start, track, _): &&_| {
            of == process && start - end < GIL_HANDOVER && track != wait.track
        };
        if let Some(&(_, _, track, stack)) = next.filter(is_handover) {
            wait.cause.blamed = Some(track);
            wait.cause.stack = without_scheduler_hook(profile, stack);
        }
    }
}

/// Whether a wait of this kind is passed on to whoever held up the waker in a wait of that kind.
fn is_passed_on(this: Option<WaitKind>, wakers: Option<WaitKind>) -> bool {
    use WaitKind::{Futex, Gil, Lock};
    match (this, wakers) {
        (Some(Gil), _) | (_, Some(Gil)) => this == wakers,
        (Some(Lock), _) => matches!(wakers, Some(Lock | Futex)),
        _ => true,
    }
}

/// In the order of their ends, so that a waker's own waits have been followed already.
fn follow_chains(waits: &mut [Wait]) {
    let mut waits = Vec::from_iter(waits.iter_mut().filter(|it| it.cause.blamed.is_some()));
    waits.sort_by_key(|it| (it.times.end, it.track));
    let mut followed = FxHashMap::<TrackId, VecDeque<Followed>>::default();
    for wait in waits {
        let wakers = wait.cause.blamed.and_then(|waker| followed.get(&waker));
        let hold = longest_hold(wait, wakers.into_iter().flatten().rev());
        wait.cause = Cause { kind: wait.cause.kind, ..hold.cause };
        let own = followed.entry(wait.track).or_default();
        own.push_back(Followed { kind: wait.cause.kind, times: wait.times.clone(), hold });
        if own.len() > MOST_FOLLOWED {
            own.pop_front();
        }
    }
}

struct Followed {
    kind: Option<WaitKind>,
    times: Range<Nanos>,
    hold: Hold,
}

/// That of the waker, or of whoever held up the waker for longer during `wait`. `wakers` are the
/// waker's own waits, the latest first.
fn longest_hold<'a>(wait: &Wait, wakers: impl Iterator<Item = &'a Followed>) -> Hold {
    let during = |times: &Range<Nanos>| times.end - times.start.max(wait.times.start);
    let mut not_waiting = during(&wait.times);
    let mut others: Vec<Hold> = Vec::new();
    for Followed { kind, times, hold } in wakers.take_while(|it| it.times.end > wait.times.start) {
        if !is_passed_on(wait.cause.kind, *kind) {
            continue;
        }
        not_waiting = not_waiting - during(times);
        // Several holds of one thread are joined, as if they had come just before its last.
        match others.iter_mut().find(|it| it.cause.blamed == hold.cause.blamed) {
            Some(later) => later.times.start = later.times.start - during(&hold.times),
            None if hold.cause.blamed != Some(wait.track) => others.push(hold.clone()),
            None => {}
        }
    }
    let longest = others.into_iter().max_by_key(|it| during(&it.times));
    let of_waker = Hold { cause: wait.cause, times: wait.times.end - not_waiting..wait.times.end };
    longest.filter(|it| during(&it.times) > not_waiting).unwrap_or(of_waker)
}

#[cfg(test)]
mod tests {
    use super::*;
    use WaitKind::{Lock, Network, Pipe};

    /// Each wait is a thread, its times, its kind and its waker.
    fn blamed<const N: usize>(waits: [(usize, Range<u64>, WaitKind, usize); N]) -> [usize; N] {
        let mut waits = waits.map(|(track, times, kind, waker)| {
            let waker = Waker::Thread(TrackId::from_index(waker));
            let (track, times) = (TrackId::from_index(track), Nanos(times.start)..Nanos(times.end));
            Wait { track, times, stack: None, waker, cause: direct(kind, waker, None) }
        });
        follow_chains(&mut waits);
        waits.map(|it| it.cause.blamed.unwrap().index())
    }

    #[test]
    fn a_convoy_blames_its_head_even_if_a_waiter_had_to_queue_again() {
        let waits = [
            (1, 0..200, Lock, 9),
            (1, 201..202, Lock, 8),
            (2, 5..203, Lock, 1),
            (3, 9..204, Lock, 2),
        ];
        assert_eq!(blamed(waits), [9, 8, 9, 9]);
    }

    #[test]
    fn a_holder_that_waited_briefly_or_for_something_else_keeps_the_blame() {
        assert_eq!(blamed([(1, 990..999, Lock, 9), (2, 0..1000, Lock, 1)]), [9, 1]);
        assert_eq!(blamed([(1, 0..999, Network, 9), (2, 0..1000, Lock, 1)]), [9, 1]);
    }

    #[test]
    fn a_pipeline_blames_its_source_and_nobody_blames_themselves() {
        let waits =
            [(1, 0..30, Pipe, 9), (1, 31..60, Pipe, 9), (1, 61..90, Pipe, 9), (2, 0..130, Pipe, 1)];
        assert_eq!(blamed(waits), [9; 4]);
        assert_eq!(blamed([(1, 0..100, Pipe, 2), (2, 50..101, Pipe, 1)]), [2, 1]);
    }
}
