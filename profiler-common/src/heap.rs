//! Heap profiling: what the preloaded library tells the kernel programs, and what they send on.
//!
//! The library speaks by calling `munmap(address, 0, word, size)`. That does nothing but fail, costs a
//! tenth of a breakpoint, and is allowed in every sandbox that allows an allocator.

use crate::threads::TaskName;

/// Holds `INTERVAL:LAUNCHER`, where the launcher is the pid that tells one recording's calls from another's.
pub const VARIABLE: &core::ffi::CStr = c"RPROF_HEAP";
/// Smaller mappings are not followed.
pub const LEAST_MAPPING: u64 = 128 << 10;

/// The third argument of the library's call.
#[inline(always)]
pub fn word(launcher: u32, op: u32) -> u64 {
    0x7270_726f << 32 | (launcher as u64) << 8 | op as u64
}

/// Values of [`HeapRecord::op`].
pub mod op {
    /// A block that was taken with a chance of `1 - exp(-size / interval)`.
    pub const COUNTED: u32 = 1;
    /// It is sent before the block is freed, since another thread may get the address at once.
    pub const FREE: u32 = 2;
    /// The last free of the address was that of a `realloc`, which has failed.
    pub const KEPT: u32 = 3;
    /// A block that was taken with a chance of `size / interval`.
    pub const DRAWN: u32 = 4;
    pub const MAP: u32 = 5;
    pub const UNMAP: u32 = 6;
    pub const REMAP: u32 = 7;
    /// The address is where the data segment ends now.
    pub const BREAK: u32 = 8;
    /// A range has been made writable, as runtimes do with what they have reserved.
    pub const PROTECT: u32 = 9;
}

/// What the arguments of an allocator's function are. A probe's site has one for its detail.
pub mod shape {
    /// `(size)`
    pub const MALLOC: u32 = 0;
    /// `(count, size)`
    pub const CALLOC: u32 = 1;
    /// `(alignment, size)`
    pub const ALIGNED: u32 = 2;
    /// `(&block, alignment, size)`, and 0 is returned for success.
    pub const POSIX: u32 = 3;
    /// `(block, size)`
    pub const REALLOC: u32 = 4;
    /// `(block)`
    pub const FREE: u32 = 5;
}

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct HeapRecord {
        pub kind: u32,
        pub op: u32,
        pub time: u64,
        /// The time of its stack's record; 0 if it has none.
        pub stack_time: u64,
        pub address: u64,
        pub size: u64,
        /// What [`op::REMAP`] has moved.
        pub old_address: u64,
        pub old_size: u64,
        /// Only the ids, unless something was allocated.
        pub task: TaskName,
    }
}

impl HeapRecord {
    #[inline(always)]
    pub fn allocates(&self) -> bool {
        !matches!(self.op, op::FREE | op::KEPT | op::UNMAP)
    }
}
