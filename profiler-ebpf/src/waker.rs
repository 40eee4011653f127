//! Finds out who ends a block: the current task, or an interrupt that happened to land on it.

use aya_ebpf::EbpfContext as _;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::records::flag;
use profiler_common::threads::{TaskName, ThreadState};

use crate::maps::{self, Lane};
use crate::off_cpu::state_of;
use crate::registers::SavedRegisters;
use crate::sample;
use crate::task::Task;

/// A local packet is delivered well within this time of being queued.
const DELIVERY_NANOS: u64 = 200_000;

/// A packet for this machine is delivered by a softirq, but on its sender's behalf and CPU.
#[repr(C)]
pub struct LocalPacket {
    sender: u64,
    time: u64,
}

#[inline(always)]
pub fn on_local_packet() -> Option<()> {
    let packet = LocalPacket { sender: Task::current().address(), time: sample::now() };
    maps::scratch(Lane::InterruptsOff)?.last_packet = packet;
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
    let packet = &maps::scratch(Lane::InterruptsOff)?.last_packet;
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
