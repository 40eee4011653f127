//! Reports waits in the run queue.
//!
//! A wait after a wakeup belongs to the stack of the block before it, so it is sent if that stack
//! was. A preempted thread has its stack taken by chance, like one that blocks. A long wait is
//! always sent, with or without a stack.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use profiler_common::config::lost;
use profiler_common::records::kind;
use profiler_common::threads::{QueueWait, ThreadState, activity};

use crate::maps;
use crate::pace::Pace;

/// Ends the wait of a runnable thread that gets a CPU.
#[inline(always)]
pub fn end_wait(thread: &mut ThreadState, time: u64, pace: &mut Pace) {
    let start = thread.since();
    let length = thread.begin(activity::RUNNING, time);
    let (site, odds) = (thread.queue_site, thread.queue_odds);
    if site as usize <= activity::RUNNABLE {
        thread.sites[site as usize % activity::COUNT].add_length(length);
    }
    let (odds, count) = if pace.is_long_wait(length) { (odds.min(1), 1) } else { (odds, odds) };
    if count != 0 || length > thread.longest_wait {
        thread.longest_wait = thread.longest_wait.max(length);
        let (kind, thread_id) = (kind::QUEUE_WAIT, thread.id);
        let wait = QueueWait { kind, site, odds, count, start, length, thread_id };
        maps::send(&wait, size_of::<QueueWait>(), BPF_RB_NO_WAKEUP, lost::SCHEDULING);
    }
}
