//! The state that each CPU keeps during a sample and between samples.

use aya_ebpf::helpers::generated::bpf_get_smp_processor_id;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::config::ProcessEntry;
use profiler_common::records::{MAX_INTERPRETER_FRAMES, MAX_USER_FRAMES, SampleHeader};
use profiler_common::threads::ThreadState;
use profiler_common::unwind::Rule;
use profiler_common::walkers::Walkers;

use crate::maps::config;
use crate::pace::Pace;
use crate::pending_returns::PendingReturns;
use crate::waker_budget::WakerBudget;
use crate::walker_state::{HotSpotState, V8State};
use crate::window::StackWindow;

pub const CACHE_BITS: u32 = 11;
const RECORD_WORDS: usize = 4 * MAX_INTERPRETER_FRAMES;
pub const MANAGED_WORD: usize = RECORD_WORDS - 2 * MAX_USER_FRAMES;

/// How much of their stacks this CPU has lately copied for user space.
#[repr(C)]
pub struct CopyBudget {
    pub period_start: u64,
    pub pages_used: u64,
    pub first_page: u64,
}

/// A packet for this machine is delivered by a softirq, but on its sender's behalf and CPU.
#[repr(C)]
pub struct LocalPacket {
    pub sender: u64,
    pub time: u64,
}

#[repr(C)]
pub struct CachedRule {
    pub address: u64,
    pub generation: u64,
    pub rule: Rule,
}

/// A direct-mapped cache of rules. A generation is never reused, so entries need no invalidation.
#[repr(C)]
pub struct RuleCache(pub [CachedRule; 1 << CACHE_BITS]);

#[repr(C)]
pub struct SampleRecord {
    pub header: SampleHeader,
    /// Room for the kernel's frames, the user's with their stack pointers, a side walk's words and
    /// the managed frames. Those wait from [`MANAGED_WORD`] on, until the others are in place.
    pub frames: [u64; RECORD_WORDS],
}

/// The walk keeps its state here and not on the BPF stack: the verifier does not track what a map
/// holds, so it sees every step of the loop as the same.
#[repr(C)]
pub struct Scratch {
    pub process: ProcessEntry,
    pub budget: CopyBudget,
    pub last_wakeup: u64,
    /// In [`Lane::Uprobe`], the task that is using the entry.
    pub user: u64,
    pub pace: Pace,
    /// The thread that has just come onto this CPU owes a stack.
    pub is_stack_owed: u64,
    pub last_packet: LocalPacket,
    pub waker_budget: WakerBudget,
    /// A new thread's state is built here, being too large for the BPF stack. Its totals stay zero.
    pub new_thread: ThreadState,
    pub record: SampleRecord,
    pub window: StackWindow,
    pub cache: RuleCache,
    pub pending_returns: PendingReturns,
    pub walkers: Walkers,
    pub hotspot: HotSpotState,
    pub v8: V8State,
    /// How many parts of the code that is being described have been sent.
    pub parts_sent: u64,
    /// The native frames' stack pointers, which say which of them runs which interpreted frames.
    pub stack_pointers: [u64; MAX_INTERPRETER_FRAMES],
}

/// The entries, by [`Lane`] and CPU, as a per-CPU value cannot exceed 32 KB. The loader sizes it.
#[map]
static SCRATCH: Array<Scratch> = Array::with_max_entries(1, 0);

/// Programs that can interrupt one another must not share a scratch entry.
#[derive(Clone, Copy)]
pub enum Lane {
    InterruptsOff,
    InterruptsOn,
    /// The census can also move between CPUs, but only one runs at a time.
    Census,
    Uprobe,
}

#[inline(always)]
pub fn of(lane: Lane) -> Option<&'static mut Scratch> {
    // SAFETY: the helper takes no arguments.
    let cpu = unsafe { bpf_get_smp_processor_id() };
    let index = match lane {
        Lane::InterruptsOff => cpu,
        Lane::InterruptsOn => config!(cpus) + cpu,
        Lane::Census => 2 * config!(cpus),
        Lane::Uprobe => 2 * config!(cpus) + 1 + cpu,
    };
    // SAFETY: map values outlive the program, and no other program is using this one.
    let scratch = unsafe { &mut *SCRATCH.get_ptr_mut(index)? };
    scratch.record.header.cpu = index;
    Some(scratch)
}
