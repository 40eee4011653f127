//! What the kernel programs send through the ring. Every record starts with its [`kind`].

use crate::unwind::Cursor;

pub const MAX_USER_FRAMES: usize = 1024;
/// The default of `kernel.perf_event_max_stack`.
pub const MAX_KERNEL_FRAMES: usize = 127;
pub const PAGE_BYTES: usize = 4096;

pub mod kind {
    pub const SAMPLE: u32 = 1;
    pub const STACK_PAGE: u32 = 2;
}

/// Bits of [`SampleHeader::flags`].
pub mod flag {
    pub const KERNEL_THREAD: u32 = 1;
    /// Interrupt work on a CPU that was otherwise idle.
    pub const IDLE_INTERRUPT: u32 = 2;
    /// The task lives outside rprof's pid namespace, so it has no pid here.
    pub const FOREIGN: u32 = 4;
    /// The copy of the stack was skipped or cut short to protect the ring or the target.
    pub const COPY_RATIONED: u32 = 8;
}

shared! {
    /// Followed by the kernel addresses and then the user addresses, each innermost first.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct SampleHeader {
        pub kind: u32,
        pub cpu: u32,
        /// `CLOCK_MONOTONIC` nanoseconds.
        pub time: u64,
        /// Changes when the process calls exec or its pid is reused.
        pub image: u64,
        pub pid: u32,
        pub tid: u32,
        pub thread_name: [u8; 16],
        pub flags: u32,
        /// Of the mappings that the walk used; 0 if there were none.
        pub generation: u32,
        pub kernel_frames: u16,
        pub user_frames: u16,
        /// How the walk ended, as a [`crate::unwind::Outcome`].
        pub outcome: u32,
        /// The registers of the last user frame, from which user space can carry on.
        pub cursor: Cursor,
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
