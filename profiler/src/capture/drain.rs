//! The thread that empties the kernel's buffers and puts their events in time order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use profiler_common::threads::ThreadState;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::bpf::{Programs, SampleRing};
use super::{Event, EventKind, SamplingClock, TaskEvents, now};
use crate::model::{LossKind, Nanos};

/// The longest sleep, when nothing urgent wakes the thread.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };
/// The shortest, so that a storm of wake-ups is handled in batches.
const PAUSE: Duration = Duration::from_millis(1);
/// Past this, events stay in the kernel's rings, which ration stack copies and then count losses.
const MAX_QUEUED_BYTES: usize = 32 << 20;

/// A sample is in the ring this long after its time at the latest.
const IN_FLIGHT: Nanos = Nanos::from_millis(2);

/// How often threads' totals are read. A killed recording then loses less than a second.
const ACCOUNTING_INTERVAL: Nanos = Nanos::from_millis(400);
/// Chunks end in between too while someone watches.
const WATCHED_CHUNK: Nanos = Nanos::from_millis(100);

/// Events in time order.
pub struct Batch {
    pub events: Vec<Event>,
    /// When the batch was read.
    pub time: Nanos,
    /// No later batch has a sample from before this.
    pub complete_until: Nanos,
    pub ends_chunk: bool,
    pub is_last: bool,
    bytes: usize,
    queued_bytes: Arc<AtomicUsize>,
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.queued_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

pub struct Drain {
    stop: Arc<AtomicBool>,
    thread: JoinHandle<()>,
}

impl Drain {
    /// Delivers batches until `deadline`, [`Drain::stop`] or a refusal, then stops the clock.
    pub fn start(
        programs: Programs,
        clock: SamplingClock,
        samples: SampleRing,
        tasks: TaskEvents,
        deadline: Option<Nanos>,
        is_watched: bool,
        deliver: impl Fn(Batch) -> bool + Send + 'static,
    ) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let chunk_length = if is_watched { WATCHED_CHUNK } else { ACCOUNTING_INTERVAL };
        let sources =
            Sources { programs, clock, samples, tasks, chunk_length, held_back: Vec::new() };
        let thread = thread::spawn(move || sources.run(deadline, &stopped, deliver));
        Self { stop, thread }
    }

    pub fn stop(self) {
        self.stop.store(true, Ordering::Relaxed);
        crate::join(self.thread);
    }
}

struct Sources {
    programs: Programs,
    clock: SamplingClock,
    samples: SampleRing,
    tasks: TaskEvents,
    chunk_length: Nanos,
    held_back: Vec<Event>,
}

impl Sources {
    fn run(mut self, deadline: Option<Nanos>, stop: &AtomicBool, deliver: impl Fn(Batch) -> bool) {
        super::prefer_this_thread();
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let deadline = deadline.unwrap_or(Nanos(u64::MAX));
        let send = |mut events: Vec<Event>, read_from: Option<Nanos>, ends_chunk| {
            events.retain(|event| match &event.kind {
                EventKind::Sample(sample) => event.time <= deadline || sample.is_block(),
                EventKind::Mark(_) => event.time <= deadline,
                _ => true,
            });
            let bytes = events.iter().map(Event::bytes).sum();
            queued_bytes.fetch_add(bytes, Ordering::Relaxed);
            let (time, queued_bytes) = (now().min(deadline), Arc::clone(&queued_bytes));
            let complete_until = read_from.map_or(time, |it| time.min(it - IN_FLIGHT));
            let is_last = read_from.is_none();
            let batch =
                Batch { events, time, complete_until, ends_chunk, is_last, bytes, queued_bytes };
            deliver(batch)
        };

        let (mut chunk_end, mut accounting) =
            (now() + self.chunk_length, now() + ACCOUNTING_INTERVAL);
        while !stop.load(Ordering::Relaxed) && now() < deadline {
            self.wait(deadline - now());
            if queued_bytes.load(Ordering::Relaxed) < MAX_QUEUED_BYTES {
                let time = now();
                let (ends_chunk, with_threads) =
                    (time >= chunk_end, time >= chunk_end.max(accounting));
                if ends_chunk {
                    chunk_end = time + self.chunk_length;
                }
                if with_threads {
                    accounting = time + ACCOUNTING_INTERVAL;
                }
                if !send(self.read_settled(with_threads), Some(time), ends_chunk) {
                    return;
                }
            }
            thread::sleep(PAUSE);
        }
        self.clock.stop();
        send(self.read_settled(true), None, true);
    }

    fn wait(&self, at_most: Nanos) {
        let descriptors = self.tasks.descriptors().chain([self.samples.descriptor()]);
        let mut waiting: Vec<_> =
            descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let tv_nsec = at_most.0.min(POLL_INTERVAL.tv_nsec as u64) as i64;
        // An interrupted wait is only a short one.
        let _ = poll(&mut waiting, Some(&Timespec { tv_sec: 0, tv_nsec }));
        self.samples.acknowledge_wakeup();
    }

    fn thread_totals(&mut self) -> impl Iterator<Item = Event> + use<> {
        let mut threads = self.samples.read_threads();
        let lacks_stack = |(time, state): &(Nanos, ThreadState)| {
            state.is_blocked_without_stack() && time.0 - state.since() >= state.long_enough
        };
        if threads.iter().any(lacks_stack) && self.programs.take_census().is_ok() {
            threads = self.samples.read_threads();
        }
        threads.into_iter().map(|(time, state)| Event {
            time,
            kind: EventKind::Accounted { state: Box::new(state), is_last: false },
        })
    }

    /// Reads every ring twice and returns what is no newer than the first pass saw. Whatever caused
    /// one of those events was written before it, so the second pass cannot have missed it.
    fn read_settled(&mut self, with_threads: bool) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.held_back);
        if with_threads {
            events.extend(self.thread_totals());
        }
        self.samples.read_into(&mut events);
        self.tasks.read_into(&mut events);
        let settled = events.iter().map(|event| event.time).max().unwrap_or_default();
        self.samples.read_into(&mut events);
        self.tasks.read_into(&mut events);

        // Totals come after the block or wakeup that they were read at.
        events.sort_by_key(|it| (it.time, matches!(it.kind, EventKind::Accounted { .. })));
        self.held_back = events.split_off(events.partition_point(|event| event.time <= settled));

        let throttles = (LossKind::Throttles, self.clock.take_throttles());
        let losses = self.samples.take_losses().into_iter().chain([throttles]);
        for (kind, count) in losses.filter(|(_, count)| *count > 0) {
            events.push(Event { time: now(), kind: EventKind::Lost { kind, count } });
        }
        events
    }
}
