//! What the kernel programs send through the ring. Every record starts with its [`kind`].

use crate::threads::TaskName;
use crate::unwind::Cursor;

pub const MAX_USER_FRAMES: usize = 1024;
/// The limit in a process with a side walk, where one call in a script can take eight native frames.
pub const MAX_INTERPRETER_FRAMES: usize = 4096;
/// The default of `kernel.perf_event_max_stack`.
pub const MAX_KERNEL_FRAMES: usize = 127;
pub const PAGE_BYTES: usize = 4096;

pub mod kind {
    pub const SAMPLE: u32 = 1;
    pub const STACK_PAGE: u32 = 2;
    pub const WAKEUP: u32 = 3;
    pub const THREAD_END: u32 = 4;
    pub const MARK: u32 = 5;
    /// A [`super::SampleHeader`] and frames, sent just before the mark or hit that they belong to.
    pub const MARK_STACK: u32 = 6;
    pub const HIT: u32 = 7;
    pub const TEXT: u32 = 8;
    /// This record is sent only so that calibration measures the cost of sending too.
    pub const IGNORED: u32 = 9;
    pub const CODE_PART: u32 = 10;
    pub const COMMAND_LINE: u32 = 11;
    pub const QUEUE_WAIT: u32 = 20;
    /// A [`super::SampleHeader`] and the user frames of a waker. `block` names the woken thread.
    pub const WAKER_STACK: u32 = 21;
    pub const HEAP: u32 = 22;
    /// A [`super::SampleHeader`] and frames, sent just before the [`crate::heap::HeapRecord`] that they belong to.
    pub const HEAP_STACK: u32 = 23;
}

/// A [`CommandHeader`] is followed by room for either this many bytes or [`LONGEST_COMMAND`].
pub const SHORT_COMMAND: usize = 512;
pub const LONGEST_COMMAND: usize = 4096;

shared! {
    /// The arguments of an exec follow this header, each ending in a NUL. If they are longer than
    /// [`LONGEST_COMMAND`], half of that is their start and half their end.
    #[derive(Clone, Copy, Debug)]
    pub struct CommandHeader {
        pub kind: u32,
        pub pid: u32,
        pub time: u64,
        /// The length of all the arguments, including any part that was left out.
        pub bytes: u64,
    }
}

/// A [`MarkHeader`] is followed by room for either this many bytes or [`LONGEST_MARK`].
pub const SHORT_MARK: usize = 64;
pub const LONGEST_MARK: usize = 2088;

/// The records of `rprof-marks` that get a stack.
pub mod mark_op {
    pub const BEGIN: u8 = 2;
    pub const INSTANT: u8 = 4;
    pub const TASK_BEGIN: u8 = 12;
}

shared! {
    /// A record of `rprof-marks` follows this header, as the program gave it to its probe.
    #[derive(Clone, Copy, Debug)]
    pub struct MarkHeader {
        pub kind: u32,
        pub bytes: u32,
        pub pid: u32,
        pub tid: u32,
        /// The probe's address, which tells apart the copies of the library in one process.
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
    /// The work was done by an interrupt or a softirq, not by a task.
    pub const INTERRUPT: u32 = 2;
    /// The task lives outside rprof's pid namespace, so it has no pid here.
    pub const FOREIGN: u32 = 4;
}

/// Values of [`SampleHeader::rest`]: where the part of the stack that was not walked is.
pub mod rest {
    /// The rest is in the [`super::StackPage`]s that were sent before the sample.
    pub const COPIED: u32 = 0;
    /// The copy was skipped or cut short to protect the ring or the target.
    pub const RATIONED: u32 = 1;
    /// The rest was not copied, and user space must read it from the blocked thread.
    pub const IN_THREAD: u32 = 2;
    /// The frames are a call chain of perf's, which it found by frame pointers.
    pub const NOWHERE: u32 = 3;
}

shared! {
    /// Describes the wait of a thread that leaves its CPU. It is all zeros in a CPU sample.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct BlockInfo {
        pub thread_id: u64,
        /// With [`rest::IN_THREAD`], how often it had blocked, to tell whether it has run since.
        pub voluntary_switches: u64,
        /// The block's [`crate::threads::activity`], or else a [`crate::threads::preempted`] site.
        pub activity: u32,
        /// The stack was taken with a chance of one in this many.
        pub odds: u32,
    }
}

/// Values of [`ManagedFrame::kind`].
pub mod managed {
    /// It stands for no function.
    pub const UNSHOWN: u8 = 0;
    /// The code is a `Method`, and the check is the low half of its bytecode's address, or 0.
    pub const INTERPRETED: u8 = 1;
    /// The same, for a frame that was interrupted and has not called another.
    pub const INTERPRETING: u8 = 2;
    /// The code is a block of the code cache, and the check is its compile id.
    pub const COMPILED: u8 = 3;
    /// The same, for a frame that was interrupted.
    pub const RUNNING: u8 = 4;
    /// The code is a block of the code cache that holds no method.
    pub const STUB: u8 = 5;
    /// A frame of V8's. The code is a `SharedFunctionInfo` with the offset of the bytecode above it,
    /// and the check is the function's number.
    pub const SCRIPT: u8 = 6;
    /// The same, read after the sample from a copy of the stack.
    pub const COPIED_SCRIPT: u8 = 7;

    /// The native walk steps over such a frame by its own rules, and it may be in a file.
    pub fn is_script(kind: u8) -> bool {
        kind >= SCRIPT
    }
}

shared! {
    /// What a virtual machine's frame on the native stack is running.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ManagedFrame {
        pub code: u64,
        pub check: u32,
        /// Which of the sample's user frames it is.
        pub depth: u16,
        pub kind: u8,
        /// HotSpot's: the frame's size in words, up to 255, if the kernel guessed that. V8's: the
        /// fingerprint of its code. Otherwise 0.
        pub detail: u8,
    }
}

shared! {
    /// The kernel addresses follow this header, then the user addresses, each innermost first.
    /// After a side walk, the user frames' stack pointers and the walk's words come next. The
    /// [`ManagedFrame`]s are last.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct SampleHeader {
        pub kind: u32,
        /// The scratch entry that it was made in, which for a CPU sample is the CPU's number.
        pub cpu: u32,
        /// `CLOCK_MONOTONIC` nanoseconds.
        pub time: u64,
        /// Identifies the running program. It changes at an exec, or when the pid is reused.
        pub image: u64,
        pub task: TaskName,
        pub block: BlockInfo,
        pub rest: u32,
        /// The generation of the mappings that the walk used, or 0 if there were none.
        pub generation: u32,
        pub kernel_frames: u16,
        pub user_frames: u16,
        /// How the walk ended, as a [`crate::unwind::Outcome`].
        pub outcome: u32,
        pub side_words: u16,
        /// The bit of the walker that the process has for a side walk, or 0.
        pub side_walker: u16,
        /// How the side walk ended. `NoUnwindInfo` says that the search for the thread's state in
        /// the interpreter was cut short.
        pub side_outcome: u32,
        pub managed_frames: u32,
        /// One more than the number of classes that the process's JVM has unloaded, or 0.
        pub runtime_epoch: u32,
        /// If the innermost frame is V8's, what may be its return address.
        pub top_of_stack: u64,
        /// V8's fingerprints of the innermost code and of that at [`Self::top_of_stack`], or 0.
        pub fingerprints: [u32; 2],
        /// With [`rest::IN_THREAD`], user space finds the thread in its interpreter by this.
        pub thread_pointer: u64,
        /// How many pages of code the process has mapped, or 0 if that is not known. It shows changes
        /// of which the kernel sends no event.
        pub code_pages: u32,
        /// This changes whenever any of its mappings does, from Linux 6.4. Before that it is 0.
        pub map_changes: u32,
        /// The registers of the last user frame, from which user space can carry on.
        pub cursor: Cursor,
    }
}

shared! {
    /// What `rprof stacks` is told of each thread. A [`SampleHeader`] and its addresses follow,
    /// which are none if the thread is on a CPU.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct ThreadStatus {
        /// How often the thread has left a CPU, for any reason.
        pub switches: u64,
        /// The kernel's `TASK_` bits, of which a runnable thread has none.
        pub state: u32,
        pub is_on_cpu: u32,
        /// The system call's number, or negative after an interrupt or a fault.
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
