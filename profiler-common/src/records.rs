//! What the kernel programs send through the ring. Every record starts with its [`kind`].

use crate::threads::TaskName;
use crate::unwind::Cursor;

pub const MAX_USER_FRAMES: usize = 1024;
/// The default of `kernel.perf_event_max_stack`.
pub const MAX_KERNEL_FRAMES: usize = 127;
pub const PAGE_BYTES: usize = 4096;

pub mod kind {
    pub const SAMPLE: u32 = 1;
    pub const STACK_PAGE: u32 = 2;
    pub const WAKEUP: u32 = 3;
    pub const THREAD_END: u32 = 4;
    pub const MARK: u32 = 5;
    /// A [`super::SampleHeader`] and frames, sent just before the mark or hit that they are of.
    pub const MARK_STACK: u32 = 6;
    pub const HIT: u32 = 7;
    pub const TEXT: u32 = 8;
    /// Sent only so that sending is part of what calibration measures.
    pub const IGNORED: u32 = 9;
    pub const CODE_PART: u32 = 10;
    pub const COMMAND_LINE: u32 = 11;
    pub const QUEUE_WAIT: u32 = 20;
    /// A [`super::SampleHeader`] and user frames, of a thread that wakes the one in its `block`.
    pub const WAKER_STACK: u32 = 21;
}

/// The two sizes of room after a [`CommandHeader`].
pub const SHORT_COMMAND: usize = 512;
pub const LONGEST_COMMAND: usize = 4096;

shared! {
    /// Followed by the arguments of an exec, each ending in a NUL. If they are longer than
    /// [`LONGEST_COMMAND`], half of that is their start and half their end.
    #[derive(Clone, Copy, Debug)]
    pub struct CommandHeader {
        pub kind: u32,
        pub pid: u32,
        pub time: u64,
        /// Of all the arguments.
        pub bytes: u64,
    }
}

/// The two sizes of room after a [`MarkHeader`].
pub const SHORT_MARK: usize = 64;
pub const LONGEST_MARK: usize = 2088;

/// The records of `rprof-marks` that get a stack.
pub mod mark_op {
    pub const BEGIN: u8 = 2;
    pub const INSTANT: u8 = 4;
    pub const TASK_BEGIN: u8 = 12;
}

shared! {
    /// Followed by a record of `rprof-marks`, as the program gave it to its probe.
    #[derive(Clone, Copy, Debug)]
    pub struct MarkHeader {
        pub kind: u32,
        pub bytes: u32,
        pub pid: u32,
        pub tid: u32,
        /// Its address, which tells apart the copies of the library in one process.
        pub probe: u64,
        /// How many records the thread had given that probe before.
        pub sequence: u64,
        /// The time of its stack's record; 0 if it has none.
        pub stack_time: u64,
        pub time: u64,
    }
}

/// Bits of [`TaskName::flags`].
pub mod flag {
    pub const KERNEL_THREAD: u32 = 1;
    /// Not a task at all, but an interrupt or its deferred work.
    pub const INTERRUPT: u32 = 2;
    /// The task lives outside rprof's pid namespace, so it has no pid here.
    pub const FOREIGN: u32 = 4;
}

/// Values of [`SampleHeader::rest`]: where the part of the stack that was not walked is.
pub mod rest {
    /// In the [`super::StackPage`]s before the sample.
    pub const COPIED: u32 = 0;
    /// The copy was skipped or cut short to protect the ring or the target.
    pub const RATIONED: u32 = 1;
    /// Still in the thread, which was blocked before the recording began.
    pub const IN_THREAD: u32 = 2;
}

shared! {
    /// Present if the stack is that of a thread that leaves its CPU, and all zeros in a CPU sample.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct BlockInfo {
        pub thread_id: u64,
        /// With [`rest::IN_THREAD`], how often it had blocked, to tell whether it has run since.
        pub voluntary_switches: u64,
        /// Or for a preempted thread, its [`crate::threads::preempted`] site.
        pub activity: u32,
        /// The stack was taken with a chance of one in this many.
        pub odds: u32,
    }
}

shared! {
    /// Followed by the kernel addresses and then the user addresses, each innermost first. If there
    /// are words of a side walk, the user frames' stack pointers and those words come next.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct SampleHeader {
        pub kind: u32,
        /// The scratch entry that it was made in, which for a CPU sample is the CPU's number.
        pub cpu: u32,
        /// `CLOCK_MONOTONIC` nanoseconds.
        pub time: u64,
        /// Changes when the process calls exec or its pid is reused.
        pub image: u64,
        pub task: TaskName,
        pub block: BlockInfo,
        pub rest: u32,
        /// Of the mappings that the walk used; 0 if there were none.
        pub generation: u32,
        pub kernel_frames: u16,
        pub user_frames: u16,
        /// How the walk ended, as a [`crate::unwind::Outcome`].
        pub outcome: u32,
        pub side_words: u32,
        /// The same for the side walk. `NoUnwindInfo` says that the search for the
        /// thread's state was cut short.
        pub side_outcome: u32,
        /// With [`rest::IN_THREAD`], by which user space finds the thread in its interpreter.
        pub thread_pointer: u64,
        /// How many pages of code the process has mapped, or 0 if that is not known. It shows changes
        /// of which the kernel sends no event.
        pub code_pages: u64,
        /// The registers of the last user frame, from which user space can carry on.
        pub cursor: Cursor,
    }
}

shared! {
    /// What `rprof stacks` is told of each thread. A [`SampleHeader`] and its addresses follow,
    /// which are none if the thread is on a CPU.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct ThreadStatus {
        /// How often it has left a CPU, for any reason.
        pub switches: u64,
        /// The kernel's `TASK_` bits, of which a runnable thread has none.
        pub state: u32,
        pub is_on_cpu: u32,
        /// Negative if it entered the kernel by an interrupt or a fault.
        pub system_call: i64,
        pub arguments: [u64; 4],
    }
}

shared! {
    /// One page of a user stack, sent just before the sample with the same CPU and time.
    pub struct StackPage {
        pub kind: u32,
        pub cpu: u32,
        pub time: u64,
        pub address: u64,
        pub bytes: [u8; PAGE_BYTES],
    }
}
