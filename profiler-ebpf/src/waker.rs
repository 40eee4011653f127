//! Finds out who ends a block: the current task, or an interrupt that happened to land on it.
//! A thread that ends a long wait also sends its stack.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::config::lost;
use profiler_common::records::{flag, kind};
use profiler_common::threads::{TaskName, ThreadState, activity};

use crate::maps::{self, config};
use crate::off_cpu::state_of;
use crate::registers::SavedRegisters;
use crate::sample;
use crate::scratch::{self, Lane, LocalPacket};
use crate::task::Task;
use crate::waker_budget::SHORTEST_WAIT_NANOS;

/// A local packet is delivered well within this time of being queued.
const DELIVERY_NANOS: u64 = 200_000;

#[inline(always)]
pub fn on_local_packet() -> Option<()> {
    let packet = LocalPacket { sender: Task::current().address(), time: sample::now() };
    scratch::of(Lane::InterruptsOff)?.last_packet = packet;
    Some(())
}

#[inline(always)]
pub fn on_waking(context: &RawTracePointContext) -> Option<()> {
    let thread = state_of(Task::at(context.arg(0)))?;
    let time = sample::now();
    // A thread that still counts as running is about to block, and may yet send its stack.
    if thread.is_blocked_without_stack() && time.wrapping_sub(thread.since()) < thread.long_enough {
        return None;
    }
    let current = Task::current();
    current.describe(&mut thread.waker);
    let packet = &scratch::of(Lane::InterruptsOff)?.last_packet;
    let is_delivering =
        packet.sender == current.address() && time.wrapping_sub(packet.time) < DELIVERY_NANOS;
    // The arguments lie on the stack in use. An interrupt of kernel code has a stack of its own;
    // one of user code borrows the task's, but is no system call.
    let stack_in_use = opaque_address(context, thread);
    let is_kernel_thread = thread.waker.flags & flag::KERNEL_THREAD != 0;
    if sample::current_is_idle()
        || !(is_delivering || current.owns_kernel_stack(stack_in_use))
        || !(is_kernel_thread || SavedRegisters::of_current().system_call() >= 0)
    {
        thread.waker = TaskName { flags: flag::INTERRUPT, ..TaskName::default() };
    }
    let waited = time_waited(thread, time);
    if waited >= SHORTEST_WAIT_NANOS && thread.waker.flags == 0 {
        send_own_stack(thread.id, waited, time);
    }
    Some(())
}

/// How long the thread has waited, with the block before if that timed out at the same place:
/// Python waits for the GIL 5 ms at a time, and then only for the moment that it takes to hand over.
#[inline(always)]
fn time_waited(thread: &mut ThreadState, time: u64) -> u64 {
    let (current, length) = (thread.activity(), time.saturating_sub(thread.since()));
    let is_retry = thread.timed_out_activity as usize == current;
    let before = if is_retry { thread.timed_out_length } else { 0 };
    (thread.timed_out_activity, thread.timed_out_length) = match thread.waker.flags {
        flag::INTERRUPT => (current as u32, length.min(u32::MAX.into()) as u32),
        _ => (0, 0),
    };
    // A thread that is blocked is being woken with interrupts off, as the scratch entry requires.
    if activity::WAIT.contains(&current) { length + u64::from(before) } else { 0 }
}

/// Sends the waker's user stack. Kernel frames would only say again what kind of wait it was.
#[inline(always)]
fn send_own_stack(woken: u64, waited: u64, time: u64) -> Option<()> {
    let task = Task::current();
    // A waker that is not being profiled gives only its name.
    state_of(task)?;
    let scratch = scratch::of(Lane::InterruptsOff)?;
    if !scratch.waker_budget.allows(waited, time)
        || maps::queued_bytes() > u64::from(config!(ring_bytes)) / 4
    {
        return None;
    }
    let header = &mut scratch.record.header;
    sample::begin(header, task, time);
    (header.kind, header.block.thread_id) = (kind::WAKER_STACK, woken);
    sample::add_user_stack(task, scratch);
    sample::send(scratch, lost::SCHEDULING);
    Some(())
}

/// The verifier allows arithmetic on the context's address once it has been through a map.
#[inline(always)]
fn opaque_address(context: &RawTracePointContext, thread: &mut ThreadState) -> u64 {
    // SAFETY: a field of a map value. Volatile, so that the round trip is really made.
    unsafe {
        (&raw mut thread.waker_stack).write_volatile(context.as_ptr() as u64);
        (&raw const thread.waker_stack).read_volatile()
    }
}
