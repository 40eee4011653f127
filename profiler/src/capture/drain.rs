//! The thread that empties the kernel's buffers and puts their events in time order.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::bpf::SampleRing;
use super::{Event, EventKind, SamplingClock, TaskEvents, now};
use crate::model::{LossKind, Nanos};

/// The longest sleep, when nothing urgent wakes the thread.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 25_000_000 };
/// The shortest, so that a storm of wake-ups is handled in batches.
const PAUSE: Duration = Duration::from_millis(1);
/// Past this, events stay in the kernel's rings, which ration stack copies and then count losses.
const MAX_QUEUED_BYTES: usize = 32 << 20;

/// Events in time order.
pub struct Batch {
    pub events: Vec<Event>,
    /// When the batch was read.
    pub time: Nanos,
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
    /// Sends batches until `deadline` or [`Drain::stop`], then stops the clock and hangs up.
    pub fn start(
        clock: SamplingClock,
        samples: SampleRing,
        tasks: TaskEvents,
        deadline: Option<Nanos>,
        batches: Sender<Batch>,
    ) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = Arc::clone(&stop);
        let sources = Sources { clock, samples, tasks, held_back: Vec::new() };
        let thread = thread::spawn(move || sources.run(deadline, &stopped, &batches));
        Self { stop, thread }
    }

    pub fn stop(self) {
        self.stop.store(true, Ordering::Relaxed);
        if let Err(panic) = self.thread.join() {
            std::panic::resume_unwind(panic);
        }
    }
}

struct Sources {
    clock: SamplingClock,
    samples: SampleRing,
    tasks: TaskEvents,
    held_back: Vec<Event>,
}

impl Sources {
    fn run(mut self, deadline: Option<Nanos>, stop: &AtomicBool, batches: &Sender<Batch>) {
        super::prefer_this_thread();
        let queued_bytes = Arc::new(AtomicUsize::new(0));
        let deadline = deadline.unwrap_or(Nanos(u64::MAX));
        let send = |mut events: Vec<Event>| {
            events.retain(|it| it.time <= deadline || matches!(it.kind, EventKind::Lost { .. }));
            let bytes = events.iter().map(Event::bytes).sum();
            queued_bytes.fetch_add(bytes, Ordering::Relaxed);
            let (time, queued_bytes) = (now().min(deadline), Arc::clone(&queued_bytes));
            batches.send(Batch { events, time, bytes, queued_bytes }).is_ok()
        };

        while !stop.load(Ordering::Relaxed) && now() < deadline {
            self.wait(deadline - now());
            let has_room = queued_bytes.load(Ordering::Relaxed) < MAX_QUEUED_BYTES;
            if has_room && !send(self.read_settled()) {
                return;
            }
            thread::sleep(PAUSE);
        }
        self.clock.stop();
        send(self.read_settled());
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

    /// Reads every ring twice and returns what is no newer than the first pass saw. Whatever caused
    /// one of those events was written before it, so the second pass cannot have missed it.
    fn read_settled(&mut self) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.held_back);
        self.samples.read_into(&mut events);
        self.tasks.read_into(&mut events);
        let settled = events.iter().map(|event| event.time).max().unwrap_or_default();
        self.samples.read_into(&mut events);
        self.tasks.read_into(&mut events);

        events.sort_by_key(|event| event.time);
        self.held_back = events.split_off(events.partition_point(|event| event.time <= settled));

        let losses = [
            (LossKind::Samples, self.samples.take_lost()),
            (LossKind::Throttles, self.clock.take_throttles()),
        ];
        for (kind, count) in losses.into_iter().filter(|(_, count)| *count > 0) {
            events.push(Event { time: now(), kind: EventKind::Lost { kind, count } });
        }
        events
    }
}
