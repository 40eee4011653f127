//! Turns each thread's exact totals and its sampled blocks into off-CPU events.
//!
//! The kernel counts the time blocked at each call site exactly. The blocks whose stacks it sent
//! are written as they were. The rest of the site's time is shared among those stacks, by how much
//! unseen time each stands for: its length times the odds against its having been taken.

use std::collections::BTreeMap;

use profiler_common::records::BlockInfo;
use profiler_common::threads::{ThreadState, Wakeup, activity};
use rustc_hash::FxHashMap;

use crate::model::{
    Block, BlockKind, Cause, Chunk, Copier, MarkId, Nanos, StackId, ThreadTimes, TrackId, Waker,
};

/// Every live thread is accounted several times a second, so one this quiet has lost its end.
pub const SILENCE: Nanos = Nanos::from_millis(10_000);

#[derive(Default)]
pub struct Blocks {
    threads: FxHashMap<u64, Thread>,
    last_accounted: Nanos,
}

#[derive(Default)]
struct Thread {
    /// The totals that have been written.
    totals: [u64; activity::COUNT],
    last_seen: Nanos,
    open: Option<Taken>,
    closed: Vec<Taken>,
    /// The time, track and stack of a thread that is waking this one.
    waking: Option<(Nanos, TrackId, Option<StackId>)>,
    /// The last stack of each activity, for stretches in which none of its stacks is taken.
    last_stack: [Option<Context>; activity::COUNT],
}

#[derive(Clone, Copy)]
struct Taken {
    /// The part that is not written yet.
    block: Block,
    began: Nanos,
    activity: usize,
    odds: u32,
}

fn kind_of(activity: usize) -> BlockKind {
    if activity::SLEEP.contains(&activity) { BlockKind::Sleep } else { BlockKind::Wait }
}

impl Blocks {
    pub fn begin(&mut self, start: Nanos, info: &BlockInfo, (track, marks, stack): Context) {
        let activity = info.activity as usize % activity::COUNT;
        let (kind, waker) = (kind_of(activity), Waker::Later);
        let block = Block {
            start,
            length: Nanos(0),
            track,
            stack,
            marks,
            kind,
            waker,
            cause: Cause::default(),
            is_estimate: false,
        };
        let thread = self.threads.entry(info.thread_id).or_default();
        thread.open = Some(Taken { block, began: start, activity, odds: info.odds });
        thread.last_stack[activity] = Some((track, marks, stack));
        thread.last_seen = start;
    }

    /// The activity and the place of the block that is open, if its stack was taken.
    pub fn open_in(&self, thread_id: u64) -> Option<(usize, Context)> {
        let Taken { block, activity, .. } = self.threads.get(&thread_id)?.open.as_ref()?;
        Some((*activity, (block.track, block.marks, block.stack)))
    }

    /// Notes a waker's stack. It comes just before the wakeup, maybe before the block's own stack.
    pub fn add_waker_stack(
        &mut self,
        time: Nanos,
        woken: u64,
        waker: TrackId,
        stack: Option<StackId>,
    ) {
        let thread = self.threads.entry(woken).or_default();
        (thread.waking, thread.last_seen) =
            (Some((time, waker, stack)), thread.last_seen.max(time));
    }

    pub fn end(&mut self, wakeup: &Wakeup, waker: Waker) {
        if let Some(thread) = self.threads.get_mut(&wakeup.thread_id)
            && let Some(mut taken) = thread.open.take()
        {
            (taken.block.length, taken.block.waker) =
                (Nanos(wakeup.time) - taken.block.start, waker);
            // After lost records, the waker's stack may belong to an earlier block.
            let is_of_this =
                |&(time, track, _): &_| time >= taken.began && Waker::Thread(track) == waker;
            taken.block.cause.stack = thread.waking.take().filter(is_of_this).and_then(|it| it.2);
            taken.odds = if wakeup.is_long == 0 { taken.odds } else { 1 };
            thread.closed.push(taken);
        }
    }

    /// Writes what the thread has done since the last call. `no_stack` stands in for a call site
    /// whose stacks were all lost.
    pub fn account(
        &mut self,
        time: Nanos,
        state: &ThreadState,
        track: TrackId,
        chunk: &mut Chunk,
        mut no_stack: impl FnMut() -> Option<StackId>,
    ) {
        let thread = self.threads.entry(state.id).or_default();
        // Time whose stack is still to come waits for the next call, or others would get it.
        if state.owed.start != 0 {
            return;
        }
        let may_get_stack = state.is_blocked_without_stack() && state.long_enough != u64::MAX;
        let time = if may_get_stack { Nanos(state.since()) } else { time };
        let mut totals = state.totals;
        totals[state.activity()] += (time - Nanos(state.since())).0;
        let added: [Nanos; activity::COUNT] =
            std::array::from_fn(|index| Nanos(totals[index]) - Nanos(thread.totals[index]));
        let sum = |range: std::ops::Range<usize>| Nanos(added[range].iter().map(|it| it.0).sum());
        let start = Nanos(state.first_seen + thread.totals.iter().sum::<u64>());
        chunk.thread_times.push(ThreadTimes {
            start,
            track,
            cpu: added[activity::RUNNING],
            runnable: added[activity::RUNNABLE],
            sleep: sum(activity::SLEEP),
            wait: sum(activity::WAIT),
        });
        thread.totals = std::array::from_fn(|index| thread.totals[index] + added[index].0);
        self.last_accounted = self.last_accounted.max(time);
        thread.last_seen = self.last_accounted;

        // An open block that the kernel knows nothing of has lost its wakeup.
        thread.open.take_if(|open| open.began != Nanos(state.since()) || !state.is_blocked());
        if let Some(open) = &mut thread.open {
            let block = Block { length: time - open.block.start, ..open.block };
            let is_long = (time - open.began).0 >= state.long_enough;
            thread.closed.push(Taken { block, odds: if is_long { 1 } else { open.odds }, ..*open });
            open.block.start = time;
        }

        let mut estimate_at = start;
        let mut budgets = added;
        for taken in &mut thread.closed {
            // After lost records a block can meet the wrong wakeup. The totals are still right.
            taken.block.length = taken.block.length.min(budgets[taken.activity]);
            budgets[taken.activity] = budgets[taken.activity] - taken.block.length;
        }
        for activity in activity::SLEEP.chain(activity::WAIT).filter(|&it| budgets[it] > Nanos(0)) {
            let mut shares = share_out(budgets[activity], &thread.closed, activity);
            if shares.is_empty() {
                let place =
                    thread.last_stack[activity].unwrap_or_else(|| (track, None, no_stack()));
                shares.push(((place, Waker::Unknown), budgets[activity]));
            }
            for (((track, marks, stack), waker), length) in shares {
                let (start, kind) = (estimate_at, kind_of(activity));
                chunk.blocks.push(Block {
                    start,
                    length,
                    track,
                    stack,
                    marks,
                    kind,
                    waker,
                    cause: Cause::default(),
                    is_estimate: true,
                });
                estimate_at += length;
            }
        }
        chunk.blocks.extend(thread.closed.drain(..).map(|taken| taken.block));
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        for thread in self.threads.values_mut() {
            for Taken { block, .. } in thread.open.iter_mut().chain(&mut thread.closed) {
                (block.track, block.stack) = (copy.track(block.track), copy.stack(block.stack));
                (block.marks, block.waker) = (copy.marks(block.marks), copy.waker(block.waker));
                block.cause = copy.cause(block.cause);
            }
            thread.waking = thread
                .waking
                .map(|(time, track, stack)| (time, copy.track(track), copy.stack(stack)));
            for (track, marks, stack) in thread.last_stack.iter_mut().flatten() {
                *marks = copy.marks(*marks);
                (*track, *stack) = (copy.track(*track), copy.stack(*stack));
            }
        }
    }

    pub fn forget(&mut self, state: &ThreadState) {
        self.threads.remove(&state.id);
    }

    pub fn forget_silent(&mut self, time: Nanos) {
        let time = time.min(self.last_accounted);
        self.threads.retain(|_, thread| time - thread.last_seen < SILENCE);
    }
}

/// The thread, open marks and stack to which a wait is charged.
pub type Context = (TrackId, Option<MarkId>, Option<StackId>);
type Recipient = (Context, Waker);

/// Shares `unseen` exactly among the activity's blocks whose stacks were taken, if there are any.
fn share_out(unseen: Nanos, taken: &[Taken], activity: usize) -> Vec<(Recipient, Nanos)> {
    let taken = || taken.iter().filter(|taken| taken.activity == activity);
    let any_was_chance = taken().any(|taken| taken.odds > 1);
    let mut claims = BTreeMap::<Recipient, u128>::new();
    for Taken { block, odds, .. } in taken() {
        let waker = if block.waker == Waker::Later { Waker::Unknown } else { block.waker };
        let others = if any_was_chance { odds - 1 } else { 1 };
        *claims.entry(((block.track, block.marks, block.stack), waker)).or_default() +=
            u128::from(block.length.0.max(1)) * u128::from(others);
    }
    divide(unseen, claims)
}

/// Divides `time` in proportion to the claims, with nothing lost to rounding.
pub fn divide<T>(time: Nanos, claims: BTreeMap<T, u128>) -> Vec<(T, Nanos)> {
    let (mut time_left, mut claims_left) = (u128::from(time.0), claims.values().sum::<u128>());
    let pay = |(recipient, claim): (T, u128)| {
        let share = time_left * claim / claims_left;
        (time_left, claims_left) = (time_left - share, claims_left - claim);
        (recipient, Nanos(share as u64))
    };
    claims.into_iter().filter(|(_, claim)| *claim > 0).map(pay).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Id;

    const SITE: usize = activity::WAIT.start;

    fn stack(index: usize) -> Option<StackId> {
        Some(StackId::from_index(index))
    }

    fn block(blocks: &mut Blocks, at: u64, odds: u32, on: usize, until: Option<u64>) {
        let info = BlockInfo { activity: SITE as u32, odds, ..BlockInfo::default() };
        blocks.begin(Nanos(at), &info, (TrackId::from_index(0), None, stack(on)));
        if let Some(time) = until {
            blocks.end(&Wakeup { time, ..Wakeup::default() }, Waker::Interrupt);
        }
    }

    fn account(
        blocks: &mut Blocks,
        time: u64,
        state: &ThreadState,
    ) -> Vec<(Option<StackId>, u64, bool)> {
        let mut chunk = Chunk::default();
        blocks.account(Nanos(time), state, TrackId::from_index(0), &mut chunk, || None);
        chunk.blocks.iter().map(|it| (it.stack, it.length.0, it.is_estimate)).collect()
    }

    #[test]
    fn unseen_time_follows_length_and_odds_and_sums_to_the_kernels_total() {
        let mut blocks = Blocks::default();
        block(&mut blocks, 0, 11, 0, Some(30));
        block(&mut blocks, 100, 11, 1, Some(110));
        block(&mut blocks, 200, 1, 2, Some(700));
        let mut state = ThreadState { current: 1600, ..ThreadState::default() };
        state.totals[SITE] = 940;
        let estimates = [(stack(0), 300, true), (stack(1), 100, true)];
        let exact = [(stack(0), 30, false), (stack(1), 10, false), (stack(2), 500, false)];
        assert_eq!(account(&mut blocks, 1600, &state), [&estimates[..], &exact].concat());
    }

    #[test]
    fn a_long_block_is_written_in_pieces() {
        let mut blocks = Blocks::default();
        block(&mut blocks, 160, 1, 0, None);
        let mut state = ThreadState::default();
        state.begin(SITE, 160);
        state.is_block_sent = 1;
        assert_eq!(account(&mut blocks, 1000, &state), [(stack(0), 840, false)]);
        blocks.end(&Wakeup { time: 1600, ..Wakeup::default() }, Waker::Interrupt);
        state.begin(activity::RUNNING, 1600);
        assert_eq!(account(&mut blocks, 2000, &state), [(stack(0), 600, false)]);
    }
}
