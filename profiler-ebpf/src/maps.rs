//! Everything shared with user space, and the state that each CPU keeps between samples.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_RB_AVAIL_DATA};
use aya_ebpf::helpers::generated::{bpf_get_smp_processor_id, bpf_ringbuf_output};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray, HashMap, PerCpuArray, RingBuf};
use profiler_common::config::{Config, Followed, PID_LIMIT, ProcessEntry, lost};
use profiler_common::python::{Interpreter, SentCodes};
use profiler_common::records::{MAX_USER_FRAMES, SampleHeader};
use profiler_common::threads::ThreadState;
use profiler_common::unwind::Tables;

use crate::copy::CopyBudget;
use crate::pace::Pace;
use crate::python::PythonWalk;
use crate::waker::{LocalPacket, WakerBudget};
use crate::walk::{RuleCache, StackWindow};

#[unsafe(no_mangle)]
// SAFETY: the struct holds only integers.
pub static CONFIG: Config = unsafe { core::mem::zeroed() };

/// Reads a field of [`CONFIG`].
macro_rules! config {
    ($($field:ident).+) => {
        // SAFETY: a field of a static. Volatile, because the loader replaces the zeros.
        unsafe { core::ptr::read_volatile(&raw const $crate::maps::CONFIG.$($field).+) }
    };
}
pub(crate) use config;

#[repr(C)]
pub struct SampleRecord {
    pub header: SampleHeader,
    /// Room for the kernel's frames, the user's with their stack pointers, and Python's words.
    pub frames: [u64; 4 * MAX_USER_FRAMES],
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
    /// Too large for the BPF stack. Its totals and sites stay zero.
    pub new_thread: ThreadState,
    pub record: SampleRecord,
    pub window: StackWindow,
    pub cache: RuleCache,
    pub python: PythonWalk,
}

/// Indexed by [`Lane`] and CPU, because a per-CPU value cannot exceed 32 KB. Sized by the loader.
#[map]
static SCRATCH: Array<Scratch> = Array::with_max_entries(1, 0);

#[map]
pub static TABLES: Array<Tables> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
static FOLLOWED: Array<Followed> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// By pid. A process that does not fit is unwound in user space.
#[map]
pub static PROCESSES: HashMap<u32, ProcessEntry> = HashMap::with_max_entries(16384, 0);

/// By pid.
#[map]
pub static INTERPRETERS: HashMap<u32, Interpreter> = HashMap::with_max_entries(4096, 0);

#[map]
pub static SENT_CODES: Array<SentCodes> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
pub static CGROUP: CgroupArray = CgroupArray::with_max_entries(1, 0);

/// Sized by the loader.
#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(4096, 0);

/// By the address of the task, which costs no read to find. Sized by the loader.
#[map]
pub static THREADS: HashMap<u64, ThreadState> = HashMap::with_max_entries(1, 0);

#[map]
static LOST: PerCpuArray<u64> = PerCpuArray::with_max_entries(lost::COUNT, 0);

#[inline(always)]
pub fn count_loss(what: u32) {
    if let Some(count) = LOST.get_ptr_mut(what) {
        // SAFETY: the value is this CPU's own.
        unsafe { *count += 1 };
    }
}

#[inline(always)]
pub fn queued_bytes() -> u64 {
    RING.query(BPF_RB_AVAIL_DATA.into())
}

/// Sends the first `bytes` of `record`, or counts it as `loss`.
#[inline(always)]
pub fn send<T>(record: &T, bytes: usize, flags: u32, loss: u32) {
    if !try_send(record, bytes, flags) {
        count_loss(loss);
    }
}

#[inline(always)]
pub fn try_send<T>(record: &T, bytes: usize, flags: u32) -> bool {
    let (ring, data) = ((&raw const RING).cast_mut(), (&raw const *record).cast_mut());
    let bytes = bytes.min(size_of::<T>()) as u64;
    // SAFETY: the pointers are to a ring and to a record of at least that size.
    unsafe { bpf_ringbuf_output(ring.cast(), data.cast(), bytes, flags.into()) == 0 }
}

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
pub fn scratch(lane: Lane) -> Option<&'static mut Scratch> {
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

/// The entry of [`Followed`] for `pid`. Pid 0 is the idle task or a foreign one, and has none.
#[inline(always)]
pub fn follow_mark(pid: u32) -> Option<&'static mut u8> {
    if pid == 0 {
        return None;
    }
    // SAFETY: map values outlive the program, and a byte cannot be torn.
    Some(unsafe { &mut (*FOLLOWED.get_ptr_mut(0)?).by_pid[pid as usize % PID_LIMIT] })
}
