//! Takes the stack of the current task.

use core::ffi::c_void;

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{
    bpf_current_task_under_cgroup, bpf_get_current_pid_tgid, bpf_get_stack, bpf_ktime_get_ns,
};
use aya_ebpf::programs::PerfEventContext;
use profiler_common::config::{follow, lost, scope};
use profiler_common::records::{BlockInfo, MAX_KERNEL_FRAMES, SampleHeader, flag, kind, rest};
use profiler_common::unwind::Outcome;

use crate::copy::send_rest_of_stack;
use crate::maps::{self, CGROUP, config, follow_mark, queued_bytes};
use crate::registers::{Registers, SavedRegisters};
use crate::scratch::{self, Lane, SampleRecord, Scratch};
use crate::task::{Task, UserMode};
use crate::walk::walk_user_stack;
use crate::walkers::{add_side_walk, managed};

/// Waking the reader costs the target an interrupt, so each CPU does it at most this often.
const WAKEUP_GAP_NANOS: u64 = 4_000_000;
pub const KERNEL_STACK_BYTES: u32 = MAX_KERNEL_FRAMES as u32 * 8;

#[inline(always)]
pub fn on_tick(context: &PerfEventContext) -> Option<()> {
    let task = Task::current();
    if !in_scope(task) {
        return None;
    }
    // SAFETY: the kernel passes a valid context.
    let registers: &Registers = unsafe { &*context.as_ptr().cast() };
    let (pc, stack_pointer) = (registers.pc(), registers.stack_pointer());
    let is_idle = current_is_idle();
    if is_idle && task.owns_kernel_stack(stack_pointer) {
        return None;
    }

    let scratch = scratch::of(Lane::InterruptsOff)?;
    begin(&mut scratch.record.header, task, now());
    if is_idle {
        scratch.record.header.task.flags = flag::INTERRUPT;
    }
    if (pc as i64) < 0 {
        add_kernel_stack(context.as_ptr(), &mut scratch.record);
    }
    add_user_stack(task, scratch);
    send(scratch, lost::SAMPLES);
    Some(())
}

#[inline(always)]
pub fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn current_is_idle() -> bool {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_get_current_pid_tgid() == 0 }
}

/// `task` is the current task, or a child that it has just made and that shares its cgroup.
#[inline(always)]
pub fn in_scope<const IS_TYPED: bool>(task: Task<IS_TYPED>) -> bool {
    match config!(scope) {
        scope::FOLLOWED | scope::NAMED | scope::CGROUP_V1 => is_followed(task),
        // SAFETY: the pointer is to a cgroup array.
        scope::CGROUP => unsafe {
            bpf_current_task_under_cgroup((&raw const CGROUP).cast_mut().cast(), 0) == 1
        },
        _ => true,
    }
}

#[inline(always)]
pub fn is_followed<const IS_TYPED: bool>(task: Task<IS_TYPED>) -> bool {
    follow_mark(task.process_id()).is_some_and(|mark| *mark == follow::WITH_CHILDREN)
}

/// Starts a record with no frames.
#[inline(always)]
pub fn begin(header: &mut SampleHeader, task: Task, time: u64) {
    header.kind = kind::SAMPLE;
    header.time = time;
    header.image = task.image();
    task.describe(&mut header.task);
    header.block = BlockInfo::default();
    header.rest = rest::COPIED;
    header.generation = 0;
    header.kernel_frames = 0;
    header.user_frames = 0;
    header.outcome = Outcome::Whole as u32;
    (header.side_words, header.side_walker) = (0, 0);
    (header.managed_frames, header.runtime_epoch, header.fingerprints) = (0, 0, [0; 2]);
    header.side_outcome = Outcome::Whole as u32;
}

#[inline(always)]
pub fn add_kernel_stack(context: *mut c_void, record: &mut SampleRecord) {
    let frames = record.frames.as_mut_ptr().cast();
    // SAFETY: the buffer is larger than the given size.
    let bytes = unsafe { bpf_get_stack(context, frames, KERNEL_STACK_BYTES, 0) };
    record.header.kernel_frames = (bytes.max(0) / 8) as u16;
}

/// Sets the cursor to the innermost user frame. Returns whether there is one to walk from.
#[inline(never)]
pub fn enter_user_stack(task: Task, saved: SavedRegisters, header: &mut SampleHeader) -> bool {
    if header.task.flags != 0 {
        return false;
    }
    let mode = task.read_user_registers(saved, header);
    if matches!(mode, UserMode::Compat32) {
        header.outcome = Outcome::Compat32 as u32;
    }
    matches!(mode, UserMode::Native)
}

#[inline(always)]
pub fn add_user_stack(task: Task, scratch: &mut Scratch) {
    if enter_user_stack(task, SavedRegisters::of_current(), &mut scratch.record.header) {
        let header = &mut scratch.record.header;
        // Outside a system call, such a stack is taken as the allocator returns.
        if header.kind == kind::HEAP_STACK && header.cursor.is_interrupted() {
            header.cursor.returning_to(header.cursor.address());
        }
        scratch.pending_returns.begin(task);
        walk_user_stack(task, scratch);
        if scratch.record.header.outcome == Outcome::RuleNotInstalled as u32 {
            send_rest_of_stack(task, scratch);
        }
        add_side_walk(task, scratch);
    }
}

#[inline(always)]
pub fn send(scratch: &mut Scratch, loss: u32) {
    let header = &scratch.record.header;
    // User space polls. It is woken only to install a missing rule or to make room.
    let urgent = header.outcome == Outcome::RuleNotInstalled as u32
        || queued_bytes() > u64::from(config!(ring_bytes)) / 4;
    let wakeup = if urgent && header.time.wrapping_sub(scratch.last_wakeup) > WAKEUP_GAP_NANOS {
        scratch.last_wakeup = header.time;
        BPF_RB_FORCE_WAKEUP
    } else {
        BPF_RB_NO_WAKEUP
    };
    let (user, side) = (usize::from(header.user_frames), usize::from(header.side_words));
    let words = usize::from(header.kernel_frames) + user + if side == 0 { 0 } else { user + side };
    let words = managed::append(&mut scratch.record, words);
    maps::send(&scratch.record, size_of::<SampleHeader>() + words * 8, wakeup, loss);
}
