//! Takes one sample of the current task.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{
    bpf_current_task_under_cgroup, bpf_get_current_comm, bpf_get_current_pid_tgid,
    bpf_get_smp_processor_id, bpf_get_stack, bpf_ktime_get_ns, bpf_ringbuf_output,
};
use aya_ebpf::programs::PerfEventContext;
use profiler_common::config::{follow, scope};
use profiler_common::records::{MAX_KERNEL_FRAMES, SampleHeader, flag, kind};
use profiler_common::unwind::Outcome;

use crate::copy::send_rest_of_stack;
use crate::maps::{CGROUP, LOST, RING, SCRATCH, SampleRecord, Scratch, config, follow_mark};
use crate::task::{Task, UserMode};
use crate::walk::walk_user_stack;

/// Waking the reader costs the target an interrupt, so each CPU does it at most this often.
const WAKEUP_GAP_NANOS: u64 = 4_000_000;

#[inline(always)]
pub fn on_tick(context: &PerfEventContext) -> Option<()> {
    let task = Task::current();
    let pid = task.process_id();
    if !in_scope(pid) {
        return None;
    }
    // SAFETY: the kernel passes a valid context.
    let (pc, stack_pointer) = unsafe { ((*context.ctx).regs.rip, (*context.ctx).regs.rsp) };
    // SAFETY: the helper takes no arguments.
    let is_idle = unsafe { bpf_get_current_pid_tgid() } == 0;
    if is_idle && task.owns_kernel_stack(stack_pointer) {
        return None;
    }

    let scratch = begin_sample(task, pid)?;
    if is_idle {
        scratch.record.header.flags = flag::IDLE_INTERRUPT;
    }
    if (pc as i64) < 0 {
        add_kernel_stack(context.as_ptr(), &mut scratch.record);
    }
    add_user_stack(task, scratch);
    send(scratch);
    Some(())
}

#[inline(always)]
fn in_scope(pid: u32) -> bool {
    match config!(scope) {
        scope::FOLLOWED => follow_mark(pid).is_some_and(|mark| *mark == follow::WITH_CHILDREN),
        // SAFETY: the pointer is to a cgroup array.
        scope::CGROUP => unsafe {
            bpf_current_task_under_cgroup((&raw const CGROUP).cast_mut().cast(), 0) == 1
        },
        _ => true,
    }
}

#[inline(always)]
fn begin_sample(task: Task, pid: u32) -> Option<&'static mut Scratch> {
    // SAFETY: the helpers take no arguments.
    let (cpu, time) = unsafe { (bpf_get_smp_processor_id(), bpf_ktime_get_ns()) };
    // SAFETY: only this CPU uses this entry, and it runs with interrupts off.
    let scratch = unsafe { &mut *SCRATCH.get_ptr_mut(cpu)? };
    let header = &mut scratch.record.header;
    header.kind = kind::SAMPLE;
    header.cpu = cpu;
    header.time = time;
    header.image = task.image();
    header.pid = pid;
    header.tid = task.thread_id();
    header.flags = match (task.is_kernel_thread(), pid) {
        (true, _) => flag::KERNEL_THREAD,
        (false, 0) => flag::FOREIGN,
        (false, _) => 0,
    };
    header.generation = 0;
    header.kernel_frames = 0;
    header.user_frames = 0;
    header.outcome = Outcome::Whole as u32;
    // SAFETY: the buffer has the given size.
    unsafe { bpf_get_current_comm(header.thread_name.as_mut_ptr().cast(), 16) };
    Some(scratch)
}

#[inline(always)]
fn add_kernel_stack(context: *mut core::ffi::c_void, record: &mut SampleRecord) {
    let room = (MAX_KERNEL_FRAMES * 8) as u32;
    // SAFETY: the buffer is larger than the given size.
    let bytes = unsafe { bpf_get_stack(context, record.frames.as_mut_ptr().cast(), room, 0) };
    record.header.kernel_frames = (bytes.max(0) / 8) as u16;
}

#[inline(always)]
fn add_user_stack(task: Task, scratch: &mut Scratch) {
    let header = &mut scratch.record.header;
    if header.flags != 0 {
        return;
    }
    match task.read_user_registers(&mut header.cursor) {
        UserMode::Absent => {}
        UserMode::Compat32 => header.outcome = Outcome::Compat32 as u32,
        UserMode::Native => {
            walk_user_stack(scratch);
            if scratch.record.header.outcome == Outcome::RuleNotInstalled as u32 {
                send_rest_of_stack(task, scratch);
            }
        }
    }
}

#[inline(always)]
fn send(scratch: &mut Scratch) {
    let header = &scratch.record.header;
    // User space polls. It is woken only to install a missing rule or to make room.
    let urgent = header.outcome == Outcome::RuleNotInstalled as u32
        || RING.query(BPF_RB_AVAIL_DATA.into()) > u64::from(config!(ring_bytes)) / 4;
    let wakeup = if urgent && header.time.wrapping_sub(scratch.last_wakeup) > WAKEUP_GAP_NANOS {
        scratch.last_wakeup = header.time;
        BPF_RB_FORCE_WAKEUP
    } else {
        BPF_RB_NO_WAKEUP
    };

    let frames = usize::from(header.kernel_frames) + usize::from(header.user_frames);
    let bytes = (size_of::<SampleHeader>() + frames * 8).min(size_of::<SampleRecord>());
    let (ring, record) = ((&raw const RING).cast_mut(), &raw mut scratch.record);
    // SAFETY: the pointers are to a ring and to a record of at least that size.
    let failed =
        unsafe { bpf_ringbuf_output(ring.cast(), record.cast(), bytes as u64, wakeup.into()) };
    if failed != 0
        && let Some(lost) = LOST.get_ptr_mut(0)
    {
        // SAFETY: the value is this CPU's own.
        unsafe { *lost += 1 };
    }
}
