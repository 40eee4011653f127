//! Follows threads through the scheduler: exact totals for each, and a sample of their stacks.

use core::hint::black_box;

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_NO_WAKEUP};
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::arch::IS_ARM;
use profiler_common::config::{lost, scope};
use profiler_common::records::{BlockInfo, kind};
use profiler_common::threads::{OwedStack, TaskName, ThreadState, Wakeup, activity, preempted};

use crate::maps::{self, THREADS, config};
use crate::registers::{Entry, SavedRegisters};
use crate::scratch::{self, Lane, Scratch};
use crate::task::Task;
use crate::{run_queue, sample};

const TASK_INTERRUPTIBLE: u32 = 1;
pub const TASK_DEAD: u32 = 0x80;

#[inline(always)]
pub fn state_of<const IS_TYPED: bool>(task: Task<IS_TYPED>) -> Option<&'static mut ThreadState> {
    // SAFETY: a task's run queue lock is held wherever its times change, and only its own last
    // switch removes the entry.
    Some(unsafe { &mut *THREADS.get_ptr_mut(task.address())? })
}

/// Starts to follow a thread. Returns `None` if it is followed already, or the table is full.
#[inline(always)]
pub fn adopt<const IS_TYPED: bool>(
    task: Task<IS_TYPED>,
    first: usize,
    time: u64,
    scratch: &mut Scratch,
) -> Option<&'static mut ThreadState> {
    let new = &mut scratch.new_thread;
    task.describe(&mut new.task);
    // The idle task and those outside rprof's pid namespace have no id to be shown under.
    if new.task.tid == 0 {
        return None;
    }
    new.kind = kind::THREAD_END;
    new.id = (time << 18) ^ u64::from(new.task.tid);
    new.first_seen = time;
    new.queue_odds = 1;
    new.current = time | first as u64;
    let new: &ThreadState = new;
    match THREADS.insert(task.address(), new, BPF_NOEXIST.into()) {
        Ok(()) => state_of(task),
        Err(_) => {
            if state_of(task).is_none() {
                maps::count_loss(lost::SCHEDULING);
            }
            None
        }
    }
}

/// Stops following the current task, and sends its totals.
#[inline(always)]
pub fn release(task: Task<false>, thread: &mut ThreadState, time: u64) -> Option<()> {
    thread.begin(activity::RUNNING, time);
    maps::send(thread, size_of::<ThreadState>(), BPF_RB_NO_WAKEUP, lost::SCHEDULING);
    THREADS.remove(task.address()).ok()
}

#[inline(always)]
pub fn rounded_now() -> u64 {
    ThreadState::round(sample::now())
}

#[inline(always)]
pub fn on_new_task(task: Task<false>) -> Option<()> {
    if sample::in_scope(task) {
        adopt(task, activity::RUNNABLE, rounded_now(), scratch::of(Lane::InterruptsOff)?);
    }
    None
}

#[inline(always)]
pub fn on_switch(context: &RawTracePointContext) -> Option<()> {
    let (leaving, entering) = (Task::at(context.arg(1)), Task::at(context.arg(2)));
    let (time, scratch) = (rounded_now(), scratch::of(Lane::InterruptsOff)?);
    scratch.is_stack_owed = 0;
    if let Some(thread) = state_of(entering) {
        if thread.activity() == activity::RUNNABLE {
            run_queue::end_wait(thread, time, &mut scratch.pace);
        } else {
            resume(thread, activity::RUNNING, time);
        }
        thread.waker = TaskName::default();
        scratch.is_stack_owed = thread.owed.start;
    }
    // A task that is preempted on its way to sleep is still runnable.
    let was_preempted = context.arg::<u8>(0) != 0;
    leave(context, leaving, if was_preempted { 0 } else { context.arg(3) }, time, scratch)
}

#[inline(always)]
fn leave(
    context: &RawTracePointContext,
    task: Task<false>,
    state: u32,
    time: u64,
    scratch: &mut Scratch,
) -> Option<()> {
    let is_dead = state & TASK_DEAD != 0;
    let thread = match state_of(task) {
        Some(thread) => thread,
        None if is_dead || sample::current_is_idle() || !sample::in_scope(task) => return None,
        None => adopt(task, activity::RUNNING, time, scratch)?,
    };
    let can_leave_scope = matches!(config!(scope), scope::CGROUP | scope::NAMED | scope::CGROUP_V1);
    if is_dead || (can_leave_scope && !sample::in_scope(task)) {
        return release(task, thread, time);
    }

    let saved = SavedRegisters::of_current();
    let (index, key) = if state == 0 {
        thread.begin(activity::RUNNABLE, time);
        let is_in_call = saved.system_call() >= 0;
        black_box((if is_in_call { preempted::IN_SYSTEM_CALL } else { preempted::IN_USER_CODE }, 1))
    } else {
        begin_block(thread, state, saved, time, scratch.pace.long_enough())
    };
    (thread.queue_site, thread.queue_odds) = (index as u32, 0);
    let site = &mut thread.sites[index % activity::COUNT];
    let odds = scratch.pace.choose(site, key, time)?;
    // User space is behind. If a block turns out long, its stack is taken when it ends.
    if maps::queued_bytes() > u64::from(config!(ring_bytes)) / 2 {
        return None;
    }
    site.key = key;
    (thread.is_block_sent, thread.queue_odds) = (thread.is_blocked().into(), odds);
    send_stack(context, thread, thread.since(), thread.queue_site, odds, scratch);
    Some(())
}

/// Starts to time a block, and returns its activity and key as [`classify`] does.
#[inline(always)]
fn begin_block(
    thread: &mut ThreadState,
    state: u32,
    saved: SavedRegisters,
    time: u64,
    long_enough: u64,
) -> (usize, u32) {
    let (block, key) = classify(state, saved, thread.last_block as usize);
    thread.begin(block, time);
    // A stop interrupts a sleep, which then restarts.
    if state & TASK_INTERRUPTIBLE != 0 {
        thread.last_block = block as u64;
    }
    thread.owed.start = 0;
    // On some kernels an owed stack is taken as the system call returns, which a fault never does.
    thread.long_enough = if saved.system_call() < 0 { u64::MAX } else { long_enough };
    (block, key)
}

/// Sends the stack of the current task, for a wait that began at `start`.
#[inline(always)]
fn send_stack(
    context: &RawTracePointContext,
    thread: &mut ThreadState,
    start: u64,
    activity: u32,
    odds: u32,
    scratch: &mut Scratch,
) {
    let (task, header) = (Task::current(), &mut scratch.record.header);
    sample::begin(header, task, start);
    header.block = BlockInfo { thread_id: thread.id, activity, odds, voluntary_switches: 0 };
    thread.task = header.task;
    if activity as usize > activity::RUNNABLE {
        sample::add_kernel_stack(context.as_ptr(), &mut scratch.record);
    }
    sample::add_user_stack(task, scratch);
    sample::send(scratch, lost::SCHEDULING);
}

/// Runs in a thread that is back on a CPU and has not yet touched its user stack.
#[inline(always)]
pub fn on_resumed(context: &RawTracePointContext) -> Option<()> {
    if core::mem::take(&mut scratch::of(Lane::InterruptsOff)?.is_stack_owed) == 0 {
        return None;
    }
    let thread = state_of(Task::current())?;
    let OwedStack { start, end, activity, .. } = thread.owed;
    send_stack(context, thread, start, activity as u32, 1, scratch::of(Lane::InterruptsOn)?);
    send_wakeup(thread.id, end, true, &thread.owed.waker);
    thread.owed.start = 0;
    Some(())
}

/// The activity for a block that begins with these registers, and a key for its call site.
#[inline(always)]
pub fn classify(state: u32, saved: SavedRegisters, last_block: usize) -> (usize, u32) {
    // Arm has only the newer calls.
    const POLL: i64 = if IS_ARM { i64::MAX } else { 7 };
    const SELECT: i64 = if IS_ARM { i64::MAX - 1 } else { 23 };
    const NANOSLEEP: i64 = if IS_ARM { 101 } else { 35 };
    const RESTART_SYSCALL: i64 = if IS_ARM { 128 } else { 219 };
    const CLOCK_NANOSLEEP: i64 = if IS_ARM { 115 } else { 230 };
    const PSELECT6: i64 = if IS_ARM { 72 } else { 270 };
    const PPOLL: i64 = if IS_ARM { 73 } else { 271 };

    let Entry { pc, stack_pointer, system_call, arguments: [first, second, third, fifth] } =
        saved.entry();
    let is_timed_sleep = match system_call {
        NANOSLEEP | CLOCK_NANOSLEEP => true,
        // With no descriptors, only the timeout is waited for.
        SELECT | PSELECT6 => first as u32 == 0 && fifth != 0,
        POLL => second as u32 == 0 && third as i32 >= 0,
        PPOLL => second as u32 == 0 && third != 0,
        RESTART_SYSCALL => activity::SLEEP.contains(&last_block),
        _ => false,
    };
    // A page fault or a stop inside a sleep call is not the sleep.
    let is_sleep = is_timed_sleep && state & TASK_INTERRUPTIBLE != 0;
    let slots = if is_sleep { activity::SLEEP } else { activity::WAIT };
    let site = pc ^ stack_pointer.rotate_left(24) ^ u64::from(state) << 56;
    let key = site.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    // `black_box` spares the verifier from exploring the rest once for each kind.
    black_box((slots.start + ((key * slots.len() as u64) >> 32) as usize, key as u32 | 1))
}

#[inline(always)]
pub fn on_wakeup(task: Task<false>) {
    if let Some(thread) = state_of(task).filter(|thread| thread.is_blocked()) {
        resume(thread, activity::RUNNABLE, rounded_now());
    }
}

#[inline(always)]
fn resume(thread: &mut ThreadState, next: usize, time: u64) {
    let (ended, start, was_blocked) = (thread.activity(), thread.since(), thread.is_blocked());
    let length = thread.begin(next, time);
    thread.sites[ended].add_length(length);

    let is_long = length >= thread.long_enough;
    if is_long {
        thread.queue_odds = 1;
    }
    if core::mem::take(&mut thread.is_block_sent) != 0 {
        send_wakeup(thread.id, thread.since(), is_long, &thread.waker);
    } else if was_blocked && is_long {
        thread.owed =
            OwedStack { start, end: thread.since(), activity: ended as u64, waker: thread.waker };
    }
}

#[inline(never)]
fn send_wakeup(thread_id: u64, time: u64, is_long: bool, waker: &TaskName) {
    let wakeup =
        Wakeup { kind: kind::WAKEUP, is_long: is_long.into(), time, thread_id, waker: *waker };
    maps::send(&wakeup, size_of::<Wakeup>(), BPF_RB_NO_WAKEUP, lost::SCHEDULING);
}
