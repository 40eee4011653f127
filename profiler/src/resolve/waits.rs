//! Time off the CPU. A thread that blocks is woken, and then waits in the run queue under the same
//! stack, so the two kinds of wait are fed from the same events.

use profiler_common::records::{BlockInfo, flag};
use profiler_common::threads::{QueueWait, ThreadState, Wakeup};

use super::blocks::{Blocks, Context};
use super::run_queue::RunQueues;
use super::scene::Scene;
use crate::capture::RawSample;
use crate::model::{Copier, Nanos, Waker};

#[derive(Default)]
pub struct Waits {
    blocks: Blocks,
    run_queues: RunQueues,
}

impl Waits {
    /// Adds the stack of a waker, or of a thread that has blocked or been preempted.
    pub fn add_stack(&mut self, time: Nanos, sample: &RawSample, context: Context) {
        let (info @ &BlockInfo { thread_id, activity, .. }, (track, _, stack)) =
            (&sample.header.block, context);
        if sample.is_of_waker() {
            self.blocks.add_waker_stack(time, thread_id, track, stack);
        } else if sample.is_preemption() {
            self.run_queues.begin(thread_id, time, activity as usize, context);
        } else {
            self.blocks.begin(time, info, context);
        }
    }

    pub fn add_wakeup(&mut self, wakeup: &Wakeup, scene: &mut Scene) {
        let waker = match (wakeup.waker.flags, wakeup.waker.tid) {
            (flag::INTERRUPT, _) => Waker::Interrupt,
            (0, 0) => Waker::Unknown,
            _ => scene.track_of(&wakeup.waker).map_or(Waker::Unknown, Waker::Thread),
        };
        if let Some((site, context)) = self.blocks.open_in(wakeup.thread_id) {
            self.run_queues.begin(wakeup.thread_id, Nanos(wakeup.time), site, context);
        }
        self.blocks.end(wakeup, waker);
    }

    pub fn leave_run_queue(&mut self, wait: &QueueWait) {
        self.run_queues.end(wait);
    }

    pub fn add_totals(
        &mut self,
        time: Nanos,
        state: &ThreadState,
        is_last: bool,
        scene: &mut Scene,
    ) {
        if let Some(track) = scene.track_of(&state.task) {
            let (profile, chunk) = (&mut *scene.sink.profile, &mut *scene.sink.chunk);
            let written = chunk.thread_times.len();
            self.blocks.account(time, state, track, chunk, || profile.stack_not_copied());
            if let Some(&times) = chunk.thread_times.get(written) {
                self.run_queues.account(times, state, profile, chunk);
            }
        }
        if is_last {
            self.blocks.forget(state);
            self.run_queues.forget(state);
        }
    }

    pub fn forget_silent(&mut self, time: Nanos) {
        self.blocks.forget_silent(time);
        self.run_queues.forget_silent(time);
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        self.blocks.renumber(copy);
        self.run_queues.renumber(copy);
    }
}
