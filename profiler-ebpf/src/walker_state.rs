//! What the walkers of managed frames keep in a CPU's scratch entry.

use profiler_common::walkers::{hotspot, v8};

pub const RETURN_BITS: u32 = 9;

/// What is known of a compiled method that has called another.
#[repr(C)]
pub struct Return {
    /// The address, mixed with the JVM and the time.
    pub key: u64,
    pub block: u64,
    pub compile_id: u32,
    pub frame_bytes: u32,
}

#[repr(C)]
pub struct HotSpotState {
    pub walker: hotspot::Walker,
    pub header: [u64; hotspot::HEADER_WORDS],
    /// A direct-mapped cache.
    pub returns: [Return; 1 << RETURN_BITS],
}

#[repr(C)]
pub struct V8State {
    /// The time of the sample that the rest is for.
    pub time: u64,
    pub is_known: u64,
    pub walker: v8::Walker,
    pub layout: v8::Layout,
}
