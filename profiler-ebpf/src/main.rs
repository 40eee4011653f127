//! rprof's kernel programs. After a change here or in `profiler-common`, run
//! `cargo xtask build-ebpf` and commit the object.

#![no_std]
#![no_main]

mod breakpoint;
mod census;
mod cgroup_v1;
mod command_line;
mod copy;
mod field;
mod heap;
mod maps;
mod mark;
mod naming;
mod off_cpu;
mod pace;
mod pending_returns;
mod probe;
mod registers;
mod run_queue;
mod sample;
mod scratch;
mod task;
mod thread_list;
mod waker;
mod waker_budget;
mod walk;
mod walker_state;
mod walkers;
mod window;

use aya_ebpf::macros::{perf_event, raw_tracepoint, uprobe};
use aya_ebpf::programs::{PerfEventContext, ProbeContext, RawTracePointContext};
use profiler_common::config::follow;

use crate::task::Task;

/// Runs on every tick of the sampling clock. Returning 0 keeps perf from writing its own sample.
#[perf_event]
fn rprof_sample(context: PerfEventContext) -> u32 {
    sample::on_tick(&context);
    0
}

/// Follows the children of followed processes, before they first run.
#[raw_tracepoint(tracepoint = "sched_process_fork")]
fn rprof_fork(context: RawTracePointContext) -> u32 {
    let parent = Task::at(context.arg(0)).process_id();
    let child = Task::at(context.arg(1)).process_id();
    if child != parent
        && let (Some(parent), Some(child)) = (maps::follow_mark(parent), maps::follow_mark(child))
    {
        *child = if *parent == follow::NO { follow::NO } else { follow::WITH_CHILDREN };
    }
    0
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
fn rprof_exec(_: RawTracePointContext) -> u32 {
    command_line::on_exec();
    0
}

#[raw_tracepoint(tracepoint = "task_rename")]
fn rprof_rename(context: RawTracePointContext) -> u32 {
    naming::on_rename(Task::at(context.arg(0)), context.arg(1));
    0
}

/// Attached after `rprof_rename`, and so run after it, once the scheduler is followed.
#[raw_tracepoint(tracepoint = "task_rename")]
fn rprof_renamed(context: RawTracePointContext) -> u32 {
    naming::after_rename(Task::at(context.arg(0)));
    0
}

#[raw_tracepoint(tracepoint = "cgroup_attach_task")]
fn rprof_moved(context: RawTracePointContext) -> u32 {
    cgroup_v1::on_move(Task::at(context.arg(2)), context.arg(0));
    0
}

#[raw_tracepoint(tracepoint = "sched_switch")]
fn rprof_switch(context: RawTracePointContext) -> u32 {
    off_cpu::on_switch(&context);
    0
}

/// Runs in the waker, which `sched_wakeup` need not.
#[raw_tracepoint(tracepoint = "sched_waking")]
fn rprof_waking(context: RawTracePointContext) -> u32 {
    waker::on_waking(&context);
    0
}

/// Runs under the run queue's lock, so unlike `sched_waking` it cannot overtake the switch.
#[raw_tracepoint(tracepoint = "sched_wakeup")]
fn rprof_wakeup(context: RawTracePointContext) -> u32 {
    off_cpu::on_wakeup(Task::at(context.arg(0)));
    0
}

#[raw_tracepoint(tracepoint = "sched_wakeup_new")]
fn rprof_new(context: RawTracePointContext) -> u32 {
    off_cpu::on_new_task(Task::at(context.arg(0)));
    0
}

/// Attached to `sched_exit_tp` where the kernel has it, and to `sys_exit` elsewhere.
#[raw_tracepoint]
fn rprof_resumed(context: RawTracePointContext) -> u32 {
    off_cpu::on_resumed(&context);
    0
}

#[raw_tracepoint(tracepoint = "netif_rx")]
fn rprof_packet(_: RawTracePointContext) -> u32 {
    waker::on_local_packet();
    0
}

#[raw_tracepoint(tracepoint = "sys_exit")]
fn rprof_heap(context: RawTracePointContext) -> u32 {
    heap::on_return(context.arg(1));
    0
}

#[uprobe]
fn rprof_mark(context: ProbeContext) -> u32 {
    // SAFETY: the kernel passes a valid context.
    mark::on_probe(unsafe { &*context.regs.cast() });
    0
}

#[uprobe(sleepable)]
fn rprof_probe(context: ProbeContext) -> u32 {
    probe::on_hit(context.regs.cast());
    0
}

/// Runs once for each task on the machine. aya has no macro for iterators.
#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn rprof_census(context: &census::TaskIterator) -> u32 {
    census::visit(context);
    0
}

#[unsafe(no_mangle)]
#[unsafe(link_section = "iter/task")]
extern "C" fn rprof_threads(context: &thread_list::TaskIterator) -> u32 {
    thread_list::visit(context);
    0
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses a program that can reach this.
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
