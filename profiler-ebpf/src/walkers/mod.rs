//! Adds the frames of runtimes to the current record.

pub mod hotspot;
pub mod managed;
mod memory;
mod python;
pub mod v8;
mod words;

use profiler_common::walkers::PYTHON;

use crate::scratch::Scratch;
use crate::task::Task;

/// A walker whose bit the loader sets here costs the verifier nothing.
#[unsafe(no_mangle)]
static SKIPPED_WALKERS: u32 = 0;

#[inline(always)]
pub fn is_loaded(walker: u32) -> bool {
    // SAFETY: a static. Volatile, because the loader may replace it.
    unsafe { core::ptr::read_volatile(&raw const SKIPPED_WALKERS) & walker == 0 }
}

/// Runs after the native walk. Each walker does nothing in a process that is not in its map.
#[inline(always)]
pub fn add_side_walk(task: Task, scratch: &mut Scratch) {
    if is_loaded(PYTHON) {
        python::walk(task, scratch);
    }
}
