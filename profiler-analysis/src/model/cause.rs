//! What a thread waited for, and who is to blame.

use super::{StackId, TrackId};

/// A recorder fills in only the stack of the waker. Queries work out the rest, and a selection
/// writes it down, because it may leave out the threads and frames that it was worked out from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cause {
    /// `None` until the cause has been worked out.
    pub kind: Option<WaitKind>,
    /// The waker, or the thread that the waker was itself waiting for.
    pub blamed: Option<TrackId>,
    /// Where that thread was when it woke another.
    pub stack: Option<StackId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaitKind {
    /// The stack does not say.
    Other,
    /// A mutex, a reader-writer lock or a file lock that someone else has.
    Lock,
    /// A condition variable, semaphore, channel or parked thread: a wait for work, as a rule.
    Condition,
    /// A futex that may be either of those.
    Futex,
    /// Python's global interpreter lock, or Ruby's.
    Gil,
    Disk,
    /// A socket, also a Unix one.
    Network,
    Pipe,
    /// `poll`, `select` and their like, whose stacks do not say what the descriptors are.
    Poll,
    /// The end of a child process, or of a thread that is being joined.
    Child,
    Timer,
    PageFault,
    Terminal,
    /// A signal, or the end of a stop.
    Signal,
}

impl WaitKind {
    /// In the order that recordings number them.
    pub const ALL: [Self; 14] = [
        Self::Other,
        Self::Lock,
        Self::Condition,
        Self::Futex,
        Self::Gil,
        Self::Disk,
        Self::Network,
        Self::Pipe,
        Self::Poll,
        Self::Child,
        Self::Timer,
        Self::PageFault,
        Self::Terminal,
        Self::Signal,
    ];

    /// Whether it is ended by a device. Which interrupt or kernel worker saw that means nothing.
    pub fn is_for_storage(self) -> bool {
        matches!(self, Self::Disk | Self::PageFault)
    }

    /// A thread that waits for this wants to go on. Other kinds may be waits for work.
    pub fn is_stall(self) -> bool {
        matches!(self, Self::Lock | Self::Gil | Self::Disk | Self::PageFault)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Other => "other",
            Self::Lock => "lock",
            Self::Condition => "condition",
            Self::Futex => "futex",
            Self::Gil => "GIL",
            Self::Disk => "disk",
            Self::Network => "network",
            Self::Pipe => "pipe",
            Self::Poll => "poll",
            Self::Child => "child",
            Self::Timer => "timer",
            Self::PageFault => "page fault",
            Self::Terminal => "terminal",
            Self::Signal => "signal",
        }
    }
}
