//! Finds the threads that exist when the recording begins. One that is blocked may never switch.

use core::ffi::c_void;

use aya_ebpf::bindings::task_struct;
use aya_ebpf::helpers::generated::bpf_get_task_stack;
use profiler_common::config::{lost, scope};
use profiler_common::records::{BlockInfo, MAX_KERNEL_FRAMES, rest};
use profiler_common::threads::activity;
use profiler_common::unwind::Outcome;

use crate::maps::{self, config};
use crate::off_cpu::{self, TASK_DEAD};
use crate::sample::{self, KERNEL_STACK_BYTES};
use crate::task::{SavedRegisters, Task};

/// The kernel's `bpf_iter__task`.
#[repr(C)]
pub struct TaskIterator {
    _meta: *mut c_void,
    /// Null after the last one.
    task: *mut task_struct,
}

#[inline(always)]
pub fn visit(context: &TaskIterator) -> Option<()> {
    let typed = Some(context.task).filter(|task| !task.is_null())?;
    let task = Task::at(typed as u64);
    // The cgroup helper knows only the current task, so user space marks a cgroup's processes.
    if config!(scope) != scope::EVERYTHING && !sample::is_followed(task) {
        return None;
    }
    let (state, switches) = (task.state(), task.voluntary_switches());
    if state & TASK_DEAD != 0 {
        return None;
    }
    let saved = SavedRegisters::of(typed);
    let (block, key) = off_cpu::classify(state, saved, activity::RUNNING);
    let first = match (task.is_on_cpu(), state) {
        (true, _) => activity::RUNNING,
        (false, 0) => activity::RUNNABLE,
        (false, _) => block,
    };
    let scratch = maps::spare_scratch()?;
    let thread = off_cpu::adopt(task, first, off_cpu::rounded_now(), scratch)?;
    if !thread.is_blocked() {
        return None;
    }
    // A wakeup just before the entry existed went unseen.
    if task.state() == 0 {
        let now = if task.is_on_cpu() { activity::RUNNING } else { activity::RUNNABLE };
        thread.begin(now, off_cpu::rounded_now());
        return None;
    }
    thread.is_block_sent = 1;
    thread.last_block = block as u64;
    thread.sites[block % activity::COUNT].key = key;

    let record = &mut scratch.record;
    sample::begin(&mut record.header, task, thread.first_seen);
    let (thread_id, activity) = (thread.id, block as u32);
    record.header.block = BlockInfo { thread_id, activity, odds: 1, voluntary_switches: switches };
    let frames = record.frames.as_mut_ptr().cast();
    // SAFETY: the buffer is larger than the given size.
    let bytes = unsafe { bpf_get_task_stack(typed, frames, KERNEL_STACK_BYTES, 0) };
    let kernel_frames = bytes.max(0) as usize / 8 % (MAX_KERNEL_FRAMES + 1);
    record.header.kernel_frames = kernel_frames as u16;
    if sample::enter_user_stack(task, saved, &mut record.header) {
        record.frames[kernel_frames] = record.header.cursor.address();
        record.header.user_frames = 1;
        record.header.outcome = Outcome::RuleNotInstalled as u32;
        record.header.rest = rest::IN_THREAD;
    }
    sample::send(scratch, lost::SCHEDULING);
    Some(())
}
