//! Charges each thread's exact time in the run queue to the stacks that were preempted or woken.
//!
//! The waits that the kernel sent are written as they were, and a long one without a stack gets the
//! last from the same site. The rest of the total is shared among their stacks, by how much unseen
//! time each stands for: its length times the odds against its having been sent.

use std::collections::BTreeMap;

use profiler_common::threads::{QueueWait, ThreadState, activity};
use rustc_hash::FxHashMap;

use super::blocks::{Context, SILENCE, divide};
use crate::model::{
    Block, BlockKind, Cause, Chunk, Copier, Frame, Latency, Nanos, Profile, StackId, ThreadTimes,
    Waker,
};

#[derive(Default)]
pub struct RunQueues {
    threads: FxHashMap<u64, Thread>,
    last_accounted: Nanos,
}

#[derive(Default)]
struct Thread {
    last_seen: Nanos,
    /// The context of each wait, by its start. A stack can arrive after its wait has.
    places: FxHashMap<Nanos, Context>,
    ended: Vec<QueueWait>,
    last_of_site: [Option<Context>; activity::COUNT],
}

impl RunQueues {
    /// A thread whose stack is known was preempted or woken.
    pub fn begin(&mut self, thread_id: u64, start: Nanos, site: usize, place: Context) {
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
            QueueWait { start, length, site, odds: state.queue_odds.min(1), ..QueueWait::default() }
        });
        let mut write = |start, length, (track, marks, stack): Context, is_estimate| {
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
        let mut claims = BTreeMap::<Context, u128>::new();
        let mut unseen = times.runnable;
        for wait in std::mem::take(&mut thread.ended).into_iter().chain(open) {
            let start = Nanos(wait.start).max(times.start);
            let length = (Nanos(wait.start + wait.length) - start).min(unseen);
            // A wait with odds and no stack is from before the thread ran, or lost its stack.
            let stand_in = match wait.odds {
                0 => thread.last_of_site[wait.site as usize % activity::COUNT],
                _ => Some(unknown),
            };
            let began = Nanos(wait.start);
            let own = match began < Nanos(state.since()) {
                true => thread.places.remove(&began),
                false => thread.places.get(&began).copied(),
            };
            let place = own.or(stand_in);
            let Some(place) = place.filter(|_| length > Nanos(0)) else { continue };
            unseen = unseen - length;
            write(start, length, place, false);
            *claims.entry(place).or_default() +=
                u128::from(length.0) * u128::from(wait.odds.saturating_sub(1));
        }
        let unended =
            BTreeMap::from_iter(thread.places.extract_if(|&began, _| began < Nanos(state.since())));

        if claims.values().all(|&claim| claim == 0) {
            // No wait was passed over, so the rest is of those whose ends went unreported.
            let unended =
                unended.into_iter().map(|(began, place)| ((began.max(times.start), place), 1));
            for ((start, place), share) in divide(unseen, unended.collect()) {
                let length = share.min(end - start);
                if length > Nanos(0) {
                    write(start, length, place, false);
                }
                unseen = unseen - length;
            }
            let last = thread.last_of_site[site as usize % activity::COUNT];
            claims.insert(last.unwrap_or(unknown), 1);
        }
        let mut start = times.start;
        for (place, length) in divide(unseen, claims).into_iter().filter(|it| it.1 > Nanos(0)) {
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
                (stacks[0], 3000, false),
                (stacks[1], 1000, false),
                (stacks[2], 5 * MS, false),
                (stacks[1], 2 * MS, false),
                (stacks[0], 60_000, true),
                (stacks[1], 20_000, true)
            ]
        );
    }

    #[test]
    fn a_wait_whose_end_was_not_reported_keeps_its_stack_and_its_moment() {
        let (mut profile, mut queues) = (Profile::default(), RunQueues::default());
        let (track, frame) = (TrackId::from_index(0), profile.generated_frame("a"));
        let stack = profile.intern_stack([frame]);
        queues.begin(0, Nanos(MS), 0, (track, None, stack));
        queues.begin(0, Nanos(5 * MS), 0, (track, None, None));
        queues.end(&QueueWait { odds: 1, start: 5 * MS, length: MS, ..QueueWait::default() });
        let [start, cpu, runnable, sleep, wait] = [0, 6 * MS, 3 * MS, 0, 0].map(Nanos);
        let times = ThreadTimes { start, track, cpu, runnable, sleep, wait };
        let (state, mut chunk) =
            (ThreadState { current: 6 * MS, ..ThreadState::default() }, Chunk::default());
        queues.account(times, &state, &mut profile, &mut chunk);
        let caller = |it: &Block| profile.stacks[it.stack.unwrap()].caller;
        assert_eq!(
            Vec::from_iter(chunk.blocks.iter().map(|it| (caller(it), it.start.0, it.length.0))),
            [(None, 5 * MS, MS), (stack, MS, 2 * MS)]
        );
    }
}
