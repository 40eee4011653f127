//! Follows threads through the scheduler: exact totals for each, and a sample of their stacks.
//!
//! A stack can be walked only as the thread leaves the CPU, before the length of the block is
//! known. So the chance of taking it follows how long blocks at that call site usually last.

use core::hint::black_box;

use aya_ebpf::EbpfContext as _;
use aya_ebpf::bindings::{BPF_NOEXIST, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::bpf_get_prandom_u32;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::config::{lost, scope};
use profiler_common::records::{BlockInfo, flag, kind};
use profiler_common::threads::{Site, TaskName, ThreadState, Wakeup, activity};

use crate::maps::{self, Scratch, THREADS, config};
use crate::sample;
use crate::task::{SavedRegisters, Task};

const TASK_INTERRUPTIBLE: u32 = 1;
pub const TASK_DEAD: u32 = 0x80;

const WINDOW_NANOS: u64 = 125_000_000;
/// 4,096 a second on each CPU. Below that rate, every block has its own stack.
const STACKS_PER_WINDOW: u64 = 512;
/// On top of those, for a call site that shares its totals with another.
const NOVEL_STACKS_PER_WINDOW: u64 = 128;
const SHORTEST_STRIDE: u64 = 4_000;
const LONGEST_STRIDE: u64 = 1_000_000_000;

/// Holds one CPU's rate of stacks near its budget.
#[repr(C)]
pub struct Pace {
    window_start: u64,
    stacks: u64,
    novel_stacks: u64,
    /// One stack is taken for about this many nanoseconds of blocked time.
    stride: u64,
}

impl Pace {
    /// Whether to take this block's stack, and if so against what odds.
    #[inline(always)]
    fn choose(&mut self, site: &Site, key: u32, time: u64) -> Option<u32> {
        let elapsed = time.wrapping_sub(self.window_start);
        if elapsed > WINDOW_NANOS {
            if self.stacks < STACKS_PER_WINDOW / 2 {
                self.stride >>= (elapsed / WINDOW_NANOS).min(32);
            }
            (self.window_start, self.stacks, self.novel_stacks) = (time, 0, 0);
        }
        if site.key == 0 || (site.key != key && self.novel_stacks < NOVEL_STACKS_PER_WINDOW) {
            self.novel_stacks += 1;
            return Some(1);
        }

        let odds = (self.stride / (u64::from(site.usual_length) + 1) + 1) as u32;
        // SAFETY: the helper takes no arguments.
        if (u64::from(unsafe { bpf_get_prandom_u32() }) * u64::from(odds)) >> 32 != 0 {
            return None;
        }
        self.stacks += 1;
        if self.stacks > STACKS_PER_WINDOW {
            self.stride = (self.stride * 2).clamp(SHORTEST_STRIDE, LONGEST_STRIDE);
            self.stacks -= STACKS_PER_WINDOW / 8;
        }
        Some(odds)
    }
}

#[inline(always)]
pub fn state_of(task: Task) -> Option<&'static mut ThreadState> {
    // SAFETY: a task's run queue lock is held wherever its times change, and only its own last
    // switch removes the entry.
    Some(unsafe { &mut *THREADS.get_ptr_mut(task.address())? })
}

/// Starts to follow a thread. Returns `None` if it is followed already, or the table is full.
#[inline(always)]
pub fn adopt(
    task: Task,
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
    new.current = time | first as u64;
    match THREADS.insert(task.address(), &*new, BPF_NOEXIST.into()) {
        Ok(()) => state_of(task),
        Err(_) => {
            if state_of(task).is_none() {
                maps::count_loss(lost::SCHEDULING);
            }
            None
        }
    }
}

#[inline(always)]
pub fn rounded_now() -> u64 {
    ThreadState::round(sample::now())
}

#[inline(always)]
pub fn on_new_task(task: Task) -> Option<()> {
    if sample::in_scope(task) {
        adopt(task, activity::RUNNABLE, rounded_now(), maps::scratch_of_this_cpu()?);
    }
    None
}

#[inline(always)]
pub fn on_switch(context: &RawTracePointContext) {
    let (leaving, entering) = (Task::at(context.arg(1)), Task::at(context.arg(2)));
    let time = rounded_now();
    if let Some(thread) = state_of(entering) {
        resume(thread, activity::RUNNING, time);
        thread.waker = TaskName::default();
    }
    // A task that is preempted on its way to sleep is still runnable.
    let was_preempted = context.arg::<u8>(0) != 0;
    leave(context, leaving, if was_preempted { 0 } else { context.arg(3) }, time);
}

#[inline(always)]
fn leave(context: &RawTracePointContext, task: Task, state: u32, time: u64) -> Option<()> {
    let scratch = maps::scratch_of_this_cpu()?;
    let is_dead = state & TASK_DEAD != 0;
    let thread = match state_of(task) {
        Some(thread) => thread,
        None if is_dead || sample::current_is_idle() || !sample::in_scope(task) => return None,
        None => adopt(task, activity::RUNNING, time, scratch)?,
    };
    if is_dead || (config!(scope) == scope::CGROUP && !sample::in_scope(task)) {
        thread.begin(activity::RUNNING, time);
        maps::send(thread, size_of::<ThreadState>(), BPF_RB_NO_WAKEUP, lost::SCHEDULING);
        return THREADS.remove(task.address()).ok();
    }
    if state == 0 {
        thread.begin(activity::RUNNABLE, time);
        return None;
    }

    let (block, key) = classify(state, SavedRegisters::of_current(), thread.last_block as usize);
    thread.begin(block, time);
    thread.last_block = block as u64;
    let site = &mut thread.sites[block % activity::COUNT];
    let odds = scratch.pace.choose(site, key, time)?;
    site.key = key;

    let header = &mut scratch.record.header;
    sample::begin(header, task, thread.since());
    header.block =
        BlockInfo { thread_id: thread.id, activity: block as u32, odds, voluntary_switches: 0 };
    (thread.task, thread.is_block_sent) = (header.task, 1);
    sample::add_kernel_stack(context.as_ptr(), &mut scratch.record);
    sample::add_user_stack(task, scratch);
    sample::send(scratch, lost::SCHEDULING);
    Some(())
}

/// The activity for a block that begins with these registers, and a key for its call site.
#[inline(always)]
pub fn classify(state: u32, saved: SavedRegisters, last_block: usize) -> (usize, u32) {
    const POLL: u64 = 7;
    const SELECT: u64 = 23;
    const NANOSLEEP: u64 = 35;
    const RESTART_SYSCALL: u64 = 219;
    const CLOCK_NANOSLEEP: u64 = 230;
    const PSELECT6: u64 = 270;
    const PPOLL: u64 = 271;

    let r = saved.read();
    let is_timed_sleep = match r.orig_rax {
        NANOSLEEP | CLOCK_NANOSLEEP => true,
        // With no descriptors, only the timeout is waited for.
        SELECT | PSELECT6 => r.rdi as u32 == 0 && r.r8 != 0,
        POLL => r.rsi as u32 == 0 && r.rdx as i32 >= 0,
        PPOLL => r.rsi as u32 == 0 && r.rdx != 0,
        RESTART_SYSCALL => activity::SLEEP.contains(&last_block),
        _ => false,
    };
    // A page fault or a stop inside a sleep call is not the sleep.
    let is_sleep = is_timed_sleep && state & TASK_INTERRUPTIBLE != 0;
    let slots = if is_sleep { activity::SLEEP } else { activity::WAIT };
    let site = r.rip ^ r.rsp.rotate_left(24) ^ u64::from(state) << 56;
    let key = site.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    // Opaque, so that the verifier need not explore the rest once for each kind.
    black_box((slots.start + ((key * slots.len() as u64) >> 32) as usize, key as u32 | 1))
}

#[inline(always)]
pub fn on_waking(context: &RawTracePointContext) -> Option<()> {
    let thread = state_of(Task::at(context.arg(0)))?;
    // A thread that still counts as running is about to block, and may yet send its stack.
    if thread.is_blocked() && thread.is_block_sent == 0 {
        return None;
    }
    let current = Task::current();
    current.describe(&mut thread.waker);
    // The arguments lie on the stack in use. An interrupt of kernel code has a stack of its own;
    // one of user code borrows the task's, but is no system call.
    let stack_in_use = opaque_address(context, thread);
    let is_kernel_thread = thread.waker.flags & flag::KERNEL_THREAD != 0;
    if sample::current_is_idle()
        || !current.owns_kernel_stack(stack_in_use)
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

#[inline(always)]
pub fn on_wakeup(task: Task) {
    if let Some(thread) = state_of(task).filter(|thread| thread.is_blocked()) {
        resume(thread, activity::RUNNABLE, rounded_now());
    }
}

#[inline(always)]
fn resume(thread: &mut ThreadState, next: usize, time: u64) {
    let ended = thread.activity();
    let length = thread.begin(next, time).min(u32::MAX.into()) as u32;
    let usual = &mut thread.sites[ended].usual_length;
    *usual = if *usual == 0 { length } else { *usual - *usual / 8 + length / 8 };
    if thread.is_block_sent != 0 {
        thread.is_block_sent = 0;
        let (time, thread_id, waker) = (thread.since(), thread.id, thread.waker);
        let wakeup = Wakeup { kind: kind::WAKEUP, padding: 0, time, thread_id, waker };
        maps::send(&wakeup, size_of::<Wakeup>(), BPF_RB_NO_WAKEUP, lost::SCHEDULING);
    }
}
