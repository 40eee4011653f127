//! Lists the target's threads for `rprof stacks`, with the registers and the kernel stack of each
//! that is off a CPU. The list is the iterator's own output, so no ring limits its length.

use aya_ebpf::bindings::{seq_file, task_struct};
use aya_ebpf::helpers::generated::{bpf_get_task_stack, bpf_seq_write};
use profiler_common::arch::IS_ARM;
use profiler_common::config::scope;
use profiler_common::records::{MAX_KERNEL_FRAMES, SampleHeader, ThreadStatus, rest};
use profiler_common::unwind::Outcome;

use crate::field::field;
use crate::maps::config;
use crate::off_cpu::TASK_DEAD;
use crate::registers::SavedRegisters;
use crate::sample::{self, KERNEL_STACK_BYTES};
use crate::scratch::{self, Lane, SampleRecord};
use crate::task::Task;

/// Where `pt_regs` keeps the first arguments of a system call while it runs.
const ARGUMENT_WORDS: [u32; 4] = if IS_ARM { [34, 1, 2, 3] } else { [14, 13, 12, 7] };

/// The kernel's `bpf_iter__task`.
#[repr(C)]
pub struct TaskIterator {
    /// The kernel's `bpf_iter_meta`, whose first field is the file to write to.
    meta: *const *mut seq_file,
    /// The task to visit, or null after the last one.
    task: *mut task_struct,
}

#[inline(always)]
pub fn visit(context: &TaskIterator) -> Option<()> {
    let typed = Some(context.task).filter(|task| !task.is_null())?;
    let task = Task::of(typed);
    if config!(scope) != scope::EVERYTHING && !sample::is_followed(task) {
        return None;
    }
    let (saved, record) = (SavedRegisters::of(typed), &mut scratch::of(Lane::Census)?.record);
    // The count is read on both sides of the flag, so that a switch cannot slip between the two.
    let switches = task.switches();
    let is_on_cpu = task.is_on_cpu() || task.switches() != switches;
    let status = ThreadStatus {
        switches,
        state: task.state(),
        is_on_cpu: is_on_cpu.into(),
        system_call: saved.system_call(),
        arguments: ARGUMENT_WORDS.map(|word| field(saved.0, 8 * word)),
    };
    if status.state & TASK_DEAD != 0 {
        return None;
    }
    sample::begin(&mut record.header, task, sample::now());
    let frames = if is_on_cpu { 0 } else { add_addresses(typed, saved, record) };
    let bytes = size_of::<SampleHeader>() + 8 * frames.min(MAX_KERNEL_FRAMES + 1);
    // SAFETY: the kernel passes a valid context, and both buffers have at least the given sizes.
    unsafe {
        let output = *context.meta;
        bpf_seq_write(output, (&raw const status).cast(), size_of::<ThreadStatus>() as u32);
        bpf_seq_write(output, (&raw const *record).cast(), bytes as u32);
    }
    Some(())
}

/// Adds the kernel's frames and the innermost user frame, and returns how many they are.
#[inline(always)]
fn add_addresses(
    typed: *mut task_struct,
    saved: SavedRegisters,
    record: &mut SampleRecord,
) -> usize {
    let (task, frames) = (Task::of(typed), record.frames.as_mut_ptr().cast());
    // SAFETY: the buffer is larger than the given size.
    let bytes = unsafe { bpf_get_task_stack(typed, frames, KERNEL_STACK_BYTES, 0) };
    let kernel_frames = bytes.max(0) as usize / 8 % (MAX_KERNEL_FRAMES + 1);
    record.header.kernel_frames = kernel_frames as u16;
    if !sample::enter_user_stack(task, saved, &mut record.header) {
        return kernel_frames;
    }
    record.frames[kernel_frames] = record.header.cursor.address();
    record.header.user_frames = 1;
    record.header.outcome = Outcome::RuleNotInstalled as u32;
    record.header.rest = rest::IN_THREAD;
    record.header.thread_pointer = task.thread_pointer();
    kernel_frames + 1
}
