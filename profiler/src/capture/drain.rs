//! The thread that empties the kernel's buffers and puts their events in time order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::wakeups::Wakeups;
use super::{Event, EventKind, Priority, Sampling, TaskEvents, now};
use crate::model::{LossKind, Nanos};

/// The shortest time between two reads, so that a storm of wake-ups is handled in batches.
const PAUSE: Nanos = Nanos::from_millis(1);
/// Past this, events stay in the kernel's rings, which ration stack copies and then count losses.
const MAX_QUEUED_BYTES: usize = 32 << 20;

/// A sample is in the ring this long after its time at the latest.
const IN_FLIGHT: Nanos = Nanos::from_millis(2);

/// How often threads' totals are read. A killed recording then loses less than a second.
const ACCOUNTING_INTERVAL: Nanos = Nanos::from_millis(400);

#[derive(Clone, Copy)]
pub struct Cadence {
    /// The longest sleep, when nothing urgent wakes the thread.
    poll: Nanos,
    chunk: Nanos,
}

impl Cadence {
    pub const USUAL: Self = Self { poll: Nanos::from_millis(25), chunk: ACCOUNTING_INTERVAL };
    pub const WATCHED: Self = Self { chunk: Nanos::from_millis(100), ..Self::USUAL };
    /// Each chunk's stacks are copied to the screen, so fewer chunks cost less.
    pub const EACH_SECOND: Self = Self { chunk: Nanos::from_millis(1000), ..Self::USUAL };

    pub fn poll(self) -> Duration {
        self.poll.into()
    }

    pub fn slow(chunk: Nanos) -> Self {
        Self { poll: Nanos::from_millis(500), chunk }
    }
}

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

impl Batch {
    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Makes a batch that is a whole chunk, ending at `time`.
    pub fn of(events: Vec<Event>, time: Nanos) -> Self {
        let (bytes, queued_bytes) = Default::default();
        Self {
            events,
            time,
            complete_until: time,
            ends_chunk: true,
            is_last: false,
            bytes,
            queued_bytes,
        }
    }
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
        samples: Box<dyn Sampling>,
        tasks: TaskEvents,
        deadline: Option<Nanos>,
        cadence: Cadence,
        priority: Priority,
        deliver: impl Fn(Batch) -> bool + Send + 'static,
    ) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let reader = Reader { samples, tasks, cadence, priority, held_back: Vec::new() };
        let thread = thread::spawn(move || reader.run(deadline, &stopped, deliver));
        Self { stop, thread }
    }

    pub fn stop(self) {
        self.stop.store(true, Ordering::Relaxed);
        crate::system::join(self.thread);
    }
}

struct Reader {
    samples: Box<dyn Sampling>,
    tasks: TaskEvents,
    cadence: Cadence,
    priority: Priority,
    held_back: Vec<Event>,
}

impl Reader {
    fn run(mut self, deadline: Option<Nanos>, stop: &AtomicBool, deliver: impl Fn(Batch) -> bool) {
        let _preferred = self.priority.give_to_this_thread();
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let deadline = deadline.unwrap_or(Nanos(u64::MAX));
        let send = |mut events: Vec<Event>, read_from: Option<Nanos>, ends_chunk| {
            events.retain(|event| match &event.kind {
                EventKind::Sample(sample) => event.time <= deadline || sample.is_block(),
                EventKind::Mark(_) | EventKind::Heap(_) => event.time <= deadline,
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
            (now() + self.cadence.chunk, now() + ACCOUNTING_INTERVAL);
        while !stop.load(Ordering::Relaxed) && now() < deadline {
            let wakeups = [self.samples.wakeups(), self.tasks.wakeups()];
            let idle_since = now();
            Wakeups::wait_for_any(
                wakeups,
                self.cadence.poll.min(deadline.min(chunk_end) - idle_since),
            );
            thread::sleep((idle_since + PAUSE - now()).into());
            if queued_bytes.load(Ordering::Relaxed) < MAX_QUEUED_BYTES {
                let time = now();
                let (ends_chunk, with_threads) =
                    (time >= chunk_end, time >= chunk_end.max(accounting));
                if ends_chunk {
                    chunk_end = time + self.cadence.chunk;
                }
                if with_threads {
                    accounting = time + ACCOUNTING_INTERVAL;
                }
                if !send(self.read_settled(with_threads), Some(time), ends_chunk) {
                    return;
                }
            }
        }
        self.samples.stop();
        send(self.read_settled(true), None, true);
    }

    /// Starts to watch the CPUs that have come online, and returns how many they are.
    fn follow_cpus(&mut self) -> u64 {
        let new = self.tasks.follow_cpus();
        if !new.is_empty() {
            self.samples.restart_on(&new);
        }
        new.len() as u64
    }

    /// Reads every ring twice and returns what is no newer than the first pass saw. Whatever caused
    /// one of those events was written before it, so the second pass cannot have missed it.
    fn read_settled(&mut self, with_threads: bool) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.held_back);
        if with_threads {
            self.samples.account(&mut events);
        }
        self.samples.read_into(&mut events);
        self.tasks.read_into(&mut events);
        let settled = events.iter().map(|event| event.time).max().unwrap_or_default();
        self.samples.read_into(&mut events);
        self.tasks.read_into(&mut events);

        // Totals come after the block or wakeup that they were read at.
        events.sort_by_key(|it| (it.time, matches!(it.kind, EventKind::Accounted { .. })));
        self.held_back = events.split_off(events.partition_point(|event| event.time <= settled));

        self.samples.complete(&mut events);
        let new_cpus = (LossKind::NewCpus, if with_threads { self.follow_cpus() } else { 0 });
        let losses = self.samples.take_losses().into_iter().chain([new_cpus]);
        for (kind, count) in losses.filter(|(_, count)| *count > 0) {
            events.push(Event { time: now(), kind: EventKind::Lost { kind, count } });
        }
        events
    }
}
