//! `--name`: a process is in scope while its name matches. An exec renames it too, and a fork
//! passes on both the name and the mark.

use profiler_common::config::follow;
use profiler_common::name_matcher::NameMatcher;
use profiler_common::threads::activity;

use crate::field::field;
use crate::maps;
use crate::scratch::{self, Lane};
use crate::task::Task;
use crate::{off_cpu, sample};

#[unsafe(no_mangle)]
// SAFETY: the struct holds only integers.
static WANTED_NAME: NameMatcher = unsafe { core::mem::zeroed() };

/// Marks or unmarks a process by its new name. `new_name` is an address in the kernel.
#[inline(always)]
pub fn on_rename(task: Task<false>, new_name: u64) -> Option<()> {
    // A process has the name of its main thread.
    let pid = Some(task.process_id()).filter(|&pid| pid == task.thread_id())?;
    // `black_box` stops the compiler assuming the zeros, which the loader replaces.
    let matcher = core::hint::black_box(&WANTED_NAME);
    let is_wanted = matcher.matches(&field::<[u8; 16]>(new_name, 0));
    *maps::follow_mark(pid)? = if is_wanted { follow::WITH_CHILDREN } else { follow::NO };
    Some(())
}

/// Starts or ends the times of a thread that has renamed itself. Its next switch would do that too,
/// but may be long in coming.
#[inline(always)]
pub fn after_rename(task: Task<false>) -> Option<()> {
    if task.address() != Task::current().address() {
        return None;
    }
    let time = off_cpu::rounded_now();
    match (off_cpu::state_of(task), sample::in_scope(task)) {
        (Some(thread), false) => off_cpu::release(task, thread, time),
        (None, true) => {
            let scratch = scratch::of(Lane::InterruptsOn)?;
            off_cpu::adopt(task, activity::RUNNING, time, scratch).map(drop)
        }
        _ => None,
    }
}
