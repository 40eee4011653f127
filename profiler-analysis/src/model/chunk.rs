use std::ops::Range;

use super::{
    Cause, Context, Cost, HeapChange, Latency, Link, LogLine, MarkId, Nanos, ProbeHits, Reading,
    Span, StackId, TrackId,
};

/// The events of a stretch of time. It refers to the profile's tables and to no other chunk.
/// Each list is in time order for each track, but for estimates and blocks in the run queue.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    pub start: Nanos,
    pub end: Nanos,
    pub samples: Vec<Sample>,
    pub blocks: Vec<Block>,
    pub thread_times: Vec<ThreadTimes>,
    pub latencies: Vec<Latency>,
    pub totals: Vec<StackTotal>,
    pub losses: Vec<Loss>,
    /// In the order of their ends.
    pub spans: Vec<Span>,
    pub links: Vec<Link>,
    pub logs: Vec<LogLine>,
    pub readings: Vec<Reading>,
    pub probe_hits: Vec<ProbeHits>,
    /// In the order of their times, over all tracks.
    pub heap: Vec<HeapChange>,
}

impl Chunk {
    /// False only if nothing in it is in `range`. An event can be older than its chunk's start.
    pub fn may_reach(&self, range: &Range<Nanos>) -> bool {
        let mut times = std::iter::once(self.start)
            .chain(self.samples.iter().map(|it| it.time))
            .chain(self.blocks.iter().map(|it| it.start))
            .chain(self.thread_times.iter().map(|it| it.start))
            .chain(self.latencies.iter().map(|it| it.time))
            .chain(self.spans.iter().map(|it| it.start))
            .chain(self.losses.iter().map(|it| it.time))
            .chain(self.links.iter().map(|it| it.time))
            .chain(self.logs.iter().map(|it| it.time))
            .chain(self.probe_hits.iter().map(|it| it.start))
            .chain(self.heap.iter().map(|it| it.time))
            .chain(self.readings.iter().map(|it| it.time));
        self.end >= range.start && times.any(|time| time < range.end)
    }

    /// Puts it on another clock.
    pub fn shift(&mut self, by: i64) {
        let times = [&mut self.start, &mut self.end]
            .into_iter()
            .chain(self.samples.iter_mut().map(|it| &mut it.time))
            .chain(self.blocks.iter_mut().map(|it| &mut it.start))
            .chain(self.thread_times.iter_mut().map(|it| &mut it.start))
            .chain(self.latencies.iter_mut().map(|it| &mut it.time))
            .chain(self.losses.iter_mut().map(|it| &mut it.time))
            .chain(self.spans.iter_mut().map(|it| &mut it.start))
            .chain(self.links.iter_mut().map(|it| &mut it.time))
            .chain(self.logs.iter_mut().map(|it| &mut it.time))
            .chain(self.probe_hits.iter_mut().map(|it| &mut it.start))
            .chain(self.heap.iter_mut().flat_map(|it| [&mut it.time, &mut it.born]))
            .chain(self.readings.iter_mut().map(|it| &mut it.time));
        times.for_each(|time| time.0 = time.0.saturating_add_signed(by));
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.samples)
            + size_of_val(&*self.blocks)
            + size_of_val(&*self.thread_times)
            + size_of_val(&*self.latencies)
            + size_of_val(&*self.totals)
            + size_of_val(&*self.losses)
            + size_of_val(&*self.spans)
            + size_of_val(&*self.links)
            + size_of_val(&*self.logs)
            + size_of_val(&*self.readings)
            + size_of_val(&*self.probe_hits)
            + size_of_val(&*self.heap)
    }
}

/// A thread was on a CPU at a tick of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Nanos,
    /// The nanoseconds of CPU time that it stands for, or in some imports the events; else 0.
    pub weight: u64,
    pub track: TrackId,
    pub stack: Option<StackId>,
    /// Those open on the thread.
    pub marks: Option<MarkId>,
    pub cpu: u16,
}

/// A thread was blocked, or waited for a CPU. A long block is written in pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: Nanos,
    pub length: Nanos,
    pub track: TrackId,
    pub stack: Option<StackId>,
    pub marks: Option<MarkId>,
    pub kind: BlockKind,
    pub waker: Waker,
    pub cause: Cause,
    /// It stands for many short blocks whose stacks were not taken, at about this time.
    pub is_estimate: bool,
}

impl Block {
    pub fn times(&self) -> Range<Nanos> {
        self.start..self.start + self.length
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// A timed sleep.
    Sleep,
    /// Locks, I/O and all other blocking.
    Wait,
    /// In the run queue. Its stack ends in [`super::WAITING_FOR_CPU`], and it has no waker.
    Runnable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Waker {
    Unknown,
    /// The block goes on in the track's next piece, which may know.
    Later,
    /// A timer or a device.
    Interrupt,
    Thread(TrackId),
}

impl Waker {
    pub const INTERRUPT_NAME: &str = "an interrupt";
}

/// Where a thread's time went from `start` on, counted exactly by the scheduler hooks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadTimes {
    pub start: Nanos,
    pub track: TrackId,
    pub cpu: Nanos,
    pub runnable: Nanos,
    pub sleep: Nanos,
    pub wait: Nanos,
}

impl ThreadTimes {
    pub fn length(&self) -> Nanos {
        self.cpu + self.runnable + self.sleep + self.wait
    }
}

/// All that one thread spent in one stack. Views start from these, and some imports have no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackTotal {
    pub track: TrackId,
    pub marks: Option<MarkId>,
    pub stack: Option<StackId>,
    /// Known only for waits.
    pub waker: Waker,
    /// Only a query's sums have it, and only for waits.
    pub cause: Cause,
    pub cost: Cost,
}

impl StackTotal {
    /// A total that is of no wait.
    pub fn unwoken((track, marks, stack): Context, cost: Cost) -> Self {
        Self { track, marks, stack, waker: Waker::Unknown, cause: Cause::default(), cost }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub time: Nanos,
    pub kind: LossKind,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossKind {
    /// Samples that were taken and did not fit in a buffer.
    Samples,
    /// Overflows of the buffer of mappings, forks and exits.
    TaskEvents,
    /// Times that the kernel paused the sampling clock to limit its cost.
    Throttles,
    /// Blocks, wakeups and thread ends that did not fit in a buffer.
    Scheduling,
    /// Records of marks that were overwritten or did not fit in a buffer.
    Marks,
    /// Hits of probes that did not fit in a buffer or a table.
    Probes,
    /// Times that a process ran code before that code's probes were in place.
    LateProbes,
    /// Readings of counters that failed.
    Readings,
    /// Kernels, copies and event spans that were dropped, or had no times.
    GpuWork,
    /// CPUs that came online, and ran unseen for a moment.
    NewCpus,
    /// Nanoseconds, from its time on, in which work that was launched may have run unreported.
    GpuTime,
    /// Sampled allocations, and mappings, that did not fit in a buffer.
    Allocations,
    /// Frees of sampled blocks, and unmappings, that did not fit. Those stay live.
    Frees,
    /// Times that the table of live blocks was full, and pairs of them were made into one.
    HeapThinnings,
}

impl LossKind {
    /// In the order that recordings number them.
    pub const ALL: [Self; 14] = [
        Self::Samples,
        Self::TaskEvents,
        Self::Throttles,
        Self::Scheduling,
        Self::Marks,
        Self::Probes,
        Self::LateProbes,
        Self::Readings,
        Self::GpuWork,
        Self::NewCpus,
        Self::GpuTime,
        Self::Allocations,
        Self::Frees,
        Self::HeapThinnings,
    ];
}
