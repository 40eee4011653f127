//! What the scheduler hooks keep for each thread under `--off-cpu`.
//!
//! A thread is always in exactly one [`activity`], and the kernel adds up the time in each. Blocked
//! time is split by kind and by call site, so that sampled stacks share out exact totals.

/// Indices of [`ThreadState::totals`].
pub mod activity {
    pub const RUNNING: usize = 0;
    pub const RUNNABLE: usize = 1;
    /// Timed sleeps, by a hash of the call site.
    pub const SLEEP: core::ops::Range<usize> = 2..6;
    /// All other blocking, also by a hash of the call site.
    pub const WAIT: core::ops::Range<usize> = 6..COUNT;
    pub const COUNT: usize = 16;
}

/// Where a thread was preempted, as the indices of [`ThreadState::sites`] that no block uses.
///
/// A thread that wakes another often gives way to it in that system call, briefly. The rarer and
/// longer waits in its own code are kept apart, so that they have their own chance of a stack.
pub mod preempted {
    pub const IN_USER_CODE: usize = super::activity::RUNNING;
    pub const IN_SYSTEM_CALL: usize = super::activity::RUNNABLE;
}

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct TaskName {
        pub pid: u32,
        pub tid: u32,
        /// Bits of [`crate::records::flag`].
        pub flags: u32,
        pub padding: u32,
        pub name: [u8; 16],
    }
}

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Site {
        /// The call site of the last block whose stack was taken, or 0 if there has been none.
        pub key: u32,
        /// A moving average of how long blocks last here, in nanoseconds.
        pub usual_length: u32,
    }
}

impl Site {
    #[inline(always)]
    pub fn add_length(&mut self, length: u64) {
        let (usual, capped) = (self.usual_length, length.min(u32::MAX.into()) as u32);
        self.usual_length = if usual == 0 { capped } else { usual - usual / 8 + capped / 8 };
    }
}

shared! {
    /// A long block that ended without a stack. The thread takes it as soon as it runs again.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct OwedStack {
        /// When the block began, or 0 if no stack is owed.
        pub start: u64,
        pub end: u64,
        pub activity: u64,
        pub waker: TaskName,
    }
}

shared! {
    /// One thread's times. User space reads them from the map, and from the ring when it ends.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct ThreadState {
        pub kind: u32,
        /// The stack of the current block was sent, so its end must be too.
        pub is_block_sent: u32,
        /// Identifies the thread, even across the change of tid that an exec can bring.
        pub id: u64,
        pub task: TaskName,
        pub first_seen: u64,
        /// When the activity began, with the activity in the low bits so that the two cannot be
        /// read apart.
        pub current: u64,
        /// The index in `sites` of where the thread last left its CPU.
        pub queue_site: u32,
        /// The stack at `queue_site` was taken with a chance of one in this many; 0 if it was not.
        pub queue_odds: u32,
        /// The thread's longest wait in the run queue so far.
        pub longest_wait: u64,
        /// The nanoseconds spent in each [`activity`], without the stretch that is under way.
        pub totals: [u64; activity::COUNT],
        pub sites: [Site; activity::COUNT],
        pub waker: TaskName,
        /// Working space for telling whether the waker is an interrupt.
        pub waker_stack: u64,
        /// The activity and length of the last block, if an interrupt ended it; else zeros.
        pub timed_out_activity: u32,
        pub timed_out_length: u32,
        /// The activity of the last block that a signal could interrupt.
        pub last_block: u64,
        /// From this length on, the current block's stack is taken even if chance passed it over.
        pub long_enough: u64,
        pub owed: OwedStack,
    }
}

impl ThreadState {
    /// Clears the low bits of a time, so that they can hold an activity.
    #[inline(always)]
    pub fn round(time: u64) -> u64 {
        time & !(activity::COUNT as u64 - 1)
    }

    #[inline(always)]
    pub fn activity(&self) -> usize {
        self.current as usize % activity::COUNT
    }

    #[inline(always)]
    pub fn since(&self) -> u64 {
        Self::round(self.current)
    }

    #[inline(always)]
    pub fn is_blocked(&self) -> bool {
        self.activity() > activity::RUNNABLE
    }

    #[inline(always)]
    pub fn is_blocked_without_stack(&self) -> bool {
        self.is_blocked() && self.is_block_sent == 0
    }

    /// Ends the current activity at a rounded `time`, and returns its length.
    #[inline(always)]
    pub fn begin(&mut self, next: usize, time: u64) -> u64 {
        let length = time.saturating_sub(self.since());
        self.totals[self.activity()] += length;
        self.current = (self.since() + length) | next as u64;
        length
    }

    /// Returns false for a copy that was made while the kernel was changing the state.
    pub fn is_consistent(&self) -> bool {
        self.totals.iter().fold(self.first_seen, |sum, time| sum.wrapping_add(*time))
            == self.since()
    }
}

shared! {
    /// The end of a block whose stack was sent.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Wakeup {
        pub kind: u32,
        /// Every block this long has its stack taken, so it stands for no others.
        pub is_long: u32,
        pub time: u64,
        pub thread_id: u64,
        /// Who ended the block. It is all zeros if that is unknown.
        pub waker: TaskName,
    }
}

shared! {
    /// A wait in the run queue has ended.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct QueueWait {
        pub kind: u32,
        /// Where the thread had left its CPU, as in [`ThreadState::queue_site`].
        pub site: u32,
        /// How many waits its stack stands for; 0 if it has none.
        pub odds: u32,
        /// How many waits its length stands for; 0 if it was sent only as the longest so far.
        pub count: u32,
        pub start: u64,
        pub length: u64,
        pub thread_id: u64,
    }
}
