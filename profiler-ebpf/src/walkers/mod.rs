//! Adds the frames that an interpreter keeps beside the native stack to the current record.

mod memory;
mod python;
mod words;

use profiler_common::walkers::PYTHON;

use crate::scratch::Scratch;
use crate::task::Task;

/// A walker whose bit the loader sets here costs the verifier nothing.
#[unsafe(no_mangle)]
static SKIPPED_WALKERS: u32 = 0;

/// Runs after the native walk. Each walker does nothing in a process that is not in its map.
#[inline(always)]
pub fn add_side_walk(task: Task, scratch: &mut Scratch) {
    // SAFETY: a static. Volatile, because the loader may replace it.
    let skipped = unsafe { core::ptr::read_volatile(&raw const SKIPPED_WALKERS) };
    if skipped & PYTHON == 0 {
        python::walk(task, scratch);
    }
}
