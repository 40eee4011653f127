//! Charges each thread's exact time in the run queue to the stacks that were preempted or woken.
//!
//! The waits that the kernel sent with a stack are written as they were. A long one without a stack
//! goes to the last stack from the same site. The rest of the total is shared among the first kind,
//! by how much unseen time each stands for: its length times the odds against its having been sent.

use std::collections::BTreeMap;

use profiler_common::threads::{QueueWait, ThreadState, activity};
use rustc_hash::FxHashMap;

use super::blocks::{Place, SILENCE, divide};
use crate::model::{
    Block, BlockKind, Cause, Chunk, Copier, Frame, Latency, Nanos, Profile, StackId, ThreadTimes,
    Waker,
};

/// Nearly every block is followed by a wait of microseconds. Those shorter than this are summed by
/// stack, so that they do not double the size of a recording.
const SHORTEST_TIMED: Nanos = Nanos(200_000);

#[derive(Default)]
pub struct RunQueues {
    threads: FxHashMap<u64, Thread>,
    last_accounted: Nanos,
}

#[derive(Default)]
struct Thread {
    last_seen: Nanos,
    /// By the start of the wait. A stack can arrive after its wait has.
    places: FxHashMap<Nanos, Place>,
    ended: Vec<QueueWait>,
    last_of_site: [Option<Place>; activity::COUNT],
}

impl RunQueues {
    /// A thread whose stack is known was preempted or woken.
    pub fn begin(&mut self, thread_id: u64, start: Nanos, site: usize, place: Place) {
        let thread = self.threads.entry(thread_id).or_default();
        thread.places.insert(start, place);
        thread.last_of_site[site % activity::COUNT] = Some(place);
        thread.last_seen = thread.last_seen.max(start);
    }

    pub fn end(&mut self, wait: &QueueWait) {
        let thread = self.threads.entry(wait.thread_id).or_default();
        thread.ended.push(*wait);
        thread.last_seen = thread.last_seen.max(Nanos(wait.start + wait.length));
    }

    /// Writes the waits of one period, which add up to its runnable time exactly.
    pub fn account(
        &mut self,
        times: ThreadTimes,
        state: &ThreadState,
        profile: &mut Profile,
        chunk: &mut Chunk,
    ) {
        let end = times.start + times.length();
        self.last_accounted = self.last_accounted.max(end);
        let thread = self.threads.entry(state.id).or_default();
        thread.last_seen = self.last_accounted;
        chunk.latencies.extend(Latency::histogram(thread.ended.iter().map(|it| Latency {
            time: Nanos(it.start + it.length),
            track: times.track,
            length: Nanos(it.length),
            count: it.count.into(),
        })));

        let (start, site) = (state.since(), state.queue_site);
        let open = (state.activity() == activity::RUNNABLE).then(|| {
            let length = (end - Nanos(start)).0;
            QueueWait { start, length, site, odds: 1, ..QueueWait::default() }
        });
        let mut write = |start, length, (track, marks, stack): Place, is_estimate| {
            let (stack, kind) = (waiting_in(profile, stack), BlockKind::Runnable);
            let waker = Waker::Unknown;
            chunk.blocks.push(Block {
                start,
                length,
                track,
                stack,
                marks,
                kind,
                waker,
                cause: Cause::default(),
                is_estimate,
            });
        };
        let unknown = (times.track, None, None);
        let (mut sums, mut claims) = (BTreeMap::<Place, Nanos>::new(), BTreeMap::new());
        let mut unseen = times.runnable;
        for wait in std::mem::take(&mut thread.ended).into_iter().chain(open) {
            let start = Nanos(wait.start).max(times.start);
            let length = (Nanos(wait.start + wait.length) - start).min(unseen);
            // A thread's first wait comes before it is seen to run any code.
            let first = (wait.start == state.first_seen).then_some(unknown);
            let own = thread.places.get(&Nanos(wait.start)).copied().or(first);
            let Some(place) = own.or(thread.last_of_site[wait.site as usize % activity::COUNT])
            else {
                continue;
            };
            unseen = unseen - length;
            if own.is_some() && length >= SHORTEST_TIMED {
                write(start, length, place, false);
            } else {
                *sums.entry(place).or_default() += length;
            }
            *claims.entry(place).or_default() +=
                u128::from(length.0) * u128::from(wait.odds.saturating_sub(1));
        }
        thread.places.retain(|&began, _| began >= Nanos(state.since()));

        if claims.values().all(|&claim| claim == 0) {
            let last = thread.last_of_site[site as usize % activity::COUNT];
            claims.insert(last.unwrap_or(unknown), 1);
        }
        for (place, share) in divide(unseen, claims) {
            *sums.entry(place).or_default() += share;
        }
        let mut start = times.start;
        for (place, length) in sums.into_iter().filter(|it| it.1 > Nanos(0)) {
            write(start, length, place, true);
            start += length;
        }
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        for Thread { places, last_of_site, .. } in self.threads.values_mut() {
            for (track, marks, stack) in
                places.values_mut().chain(last_of_site.iter_mut().flatten())
            {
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

/// The kernel's frames say why the thread blocked, and nothing about why it then had no CPU.
fn waiting_in(profile: &mut Profile, stack: Option<StackId>) -> Option<StackId> {
    let is_user =
        |&id: &StackId| !matches!(profile.frames[profile.stacks[id].frame], Frame::Kernel { .. });
    let user_stack = profile.stack_and_callers(stack).find(is_user);
    Some(profile.waiting_for_cpu(user_stack))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Id, TrackId};

    const MS: u64 = 1_000_000;

    #[test]
    fn unseen_time_follows_the_odds_and_a_long_wait_without_a_stack_its_site() {
        let (mut profile, mut queues) = (Profile::default(), RunQueues::default());
        let track = TrackId::from_index(0);
        let stacks = ["a", "b", "c"].map(|name| {
            let frame = profile.generated_frame(name);
            profile.intern_stack([frame])
        });
        for (site, odds, start, length) in [
            (0, 11, MS, 3000),
            (1, 11, 2 * MS, 1000),
            (2, 1, 3 * MS, 5 * MS),
            (1, 0, 9 * MS, 2 * MS),
        ] {
            if odds > 0 {
                queues.begin(0, Nanos(start), site, (track, None, stacks[site]));
            }
            let site = site as u32;
            queues.end(&QueueWait { site, odds, start, length, ..QueueWait::default() });
        }
        let [start, cpu, runnable, sleep, wait] = [0, 9 * MS, 7 * MS + 84_000, 0, 0].map(Nanos);
        let times = ThreadTimes { start, track, cpu, runnable, sleep, wait };
        let mut chunk = Chunk::default();
        queues.account(times, &ThreadState::default(), &mut profile, &mut chunk);
        let caller = |it: &Block| profile.stacks[it.stack.unwrap()].caller;
        assert_eq!(
            Vec::from_iter(chunk.blocks.iter().map(|it| (caller(it), it.length.0, it.is_estimate))),
            [
                (stacks[2], 5 * MS, false),
                (stacks[0], 63_000, true),
                (stacks[1], 2 * MS + 21_000, true)
            ]
        );
    }
}
