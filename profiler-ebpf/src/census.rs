//! Visits every thread, for those that may never switch again: it takes in the ones that exist
//! when the recording begins, and sends the registers of any long block that has no stack.

use core::ffi::c_void;

use aya_ebpf::bindings::task_struct;
use aya_ebpf::helpers::generated::bpf_get_task_stack;
use profiler_common::config::{lost, scope};
use profiler_common::records::{BlockInfo, MAX_KERNEL_FRAMES, rest};
use profiler_common::threads::{ThreadState, activity};
use profiler_common::unwind::Outcome;

use crate::maps::config;
use crate::off_cpu::{self, TASK_DEAD};
use crate::registers::SavedRegisters;
use crate::sample::{self, KERNEL_STACK_BYTES};
use crate::scratch::{self, Lane, Scratch};
use crate::task::Task;

/// The kernel's `bpf_iter__task`.
#[repr(C)]
pub struct TaskIterator {
    _meta: *mut c_void,
    /// The task to visit, or null after the last one.
    task: *mut task_struct,
}

#[inline(always)]
pub fn visit(context: &TaskIterator) -> Option<()> {
    let typed = Some(context.task).filter(|task| !task.is_null())?;
    let task = Task::of(typed);
    let (saved, scratch) = (SavedRegisters::of(typed), scratch::of(Lane::Census)?);
    let switches = task.voluntary_switches();
    let thread = off_cpu::state_of(task).or_else(|| take_in(task, saved, scratch))?;
    let (start, activity) = (thread.since(), thread.activity() as u32);
    if !thread.is_blocked_without_stack() || sample::now().wrapping_sub(start) < thread.long_enough
    {
        return None;
    }
    thread.is_block_sent = 1;

    let record = &mut scratch.record;
    sample::begin(&mut record.header, task, start);
    record.header.block =
        BlockInfo { thread_id: thread.id, activity, odds: 1, voluntary_switches: switches };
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
        record.header.thread_pointer = task.thread_pointer();
    }
    sample::send(scratch, lost::SCHEDULING);
    Some(())
}

#[inline(always)]
fn take_in(
    task: Task,
    saved: SavedRegisters,
    scratch: &mut Scratch,
) -> Option<&'static mut ThreadState> {
    // The cgroup helper knows only the current task, so user space marks a cgroup's processes.
    let state = task.state();
    if (config!(scope) != scope::EVERYTHING && !sample::is_followed(task)) || state & TASK_DEAD != 0
    {
        return None;
    }
    let unblocked = || if task.is_on_cpu() { activity::RUNNING } else { activity::RUNNABLE };
    let (block, _) = off_cpu::classify(state, saved, activity::RUNNING);
    let first = if state == 0 || task.is_on_cpu() { unblocked() } else { block };
    let thread = off_cpu::adopt(task, first, off_cpu::rounded_now(), scratch)?;
    thread.last_block = block as u64;
    // A wakeup just before the entry existed went unseen.
    if thread.is_blocked() && task.state() == 0 {
        thread.begin(unblocked(), off_cpu::rounded_now());
    }
    Some(thread)
}
