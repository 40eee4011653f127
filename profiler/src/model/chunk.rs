use super::{Cost, Nanos, StackId, TrackId};

/// The events of a stretch of time. It refers to the profile's tables and to no other chunk.
/// Each list is in time order for each track.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Chunk {
    pub start: Nanos,
    pub end: Nanos,
    pub samples: Vec<Sample>,
    pub blocks: Vec<Block>,
    pub thread_times: Vec<ThreadTimes>,
    pub totals: Vec<StackTotal>,
    pub losses: Vec<Loss>,
}

/// A thread was on a CPU at a tick of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Nanos,
    /// The time that the sample stands for.
    pub weight: Nanos,
    pub track: TrackId,
    pub stack: Option<StackId>,
    pub cpu: u16,
}

/// A thread was blocked. A long block is written in pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub start: Nanos,
    pub length: Nanos,
    pub track: TrackId,
    pub stack: Option<StackId>,
    pub kind: BlockKind,
    pub waker: Waker,
    /// It stands for many short blocks whose stacks were not taken, at about this time.
    pub is_estimate: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    /// A timed sleep.
    Sleep,
    /// Locks, I/O and all other blocking.
    Wait,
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

/// From an import that has sums and no times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackTotal {
    pub track: TrackId,
    pub stack: Option<StackId>,
    pub cost: Cost,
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
}

impl LossKind {
    /// In the order that recordings number them.
    pub const ALL: [Self; 4] = [Self::Samples, Self::TaskEvents, Self::Throttles, Self::Scheduling];
}
