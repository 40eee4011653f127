//! Everything shared with user space, and the state that each CPU keeps between samples.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray, HashMap, PerCpuArray, RingBuf};
use profiler_common::config::{Config, Followed, PID_LIMIT, ProcessEntry};
use profiler_common::records::{MAX_KERNEL_FRAMES, MAX_USER_FRAMES, SampleHeader};
use profiler_common::unwind::Tables;

use crate::copy::CopyBudget;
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
    pub frames: [u64; MAX_KERNEL_FRAMES + MAX_USER_FRAMES],
}

/// The walk keeps its state here and not on the BPF stack: the verifier does not track what a map
/// holds, so it sees every step of the loop as the same.
#[repr(C)]
pub struct Scratch {
    pub process: ProcessEntry,
    pub budget: CopyBudget,
    pub last_wakeup: u64,
    pub record: SampleRecord,
    pub window: StackWindow,
    pub cache: RuleCache,
}

/// Indexed by CPU and sized by the loader, because a per-CPU value cannot exceed 32 KB.
#[map]
pub static SCRATCH: Array<Scratch> = Array::with_max_entries(1, 0);

#[map]
pub static TABLES: Array<Tables> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
static FOLLOWED: Array<Followed> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// By pid. A process that does not fit is unwound in user space.
#[map]
pub static PROCESSES: HashMap<u32, ProcessEntry> = HashMap::with_max_entries(16384, 0);

#[map]
pub static CGROUP: CgroupArray = CgroupArray::with_max_entries(1, 0);

/// Sized by the loader.
#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(4096, 0);

/// Samples that did not fit in the ring.
#[map]
pub static LOST: PerCpuArray<u64> = PerCpuArray::with_max_entries(1, 0);

/// The entry of [`Followed`] for `pid`. Pid 0 is the idle task or a foreign one, and has none.
#[inline(always)]
pub fn follow_mark(pid: u32) -> Option<&'static mut u8> {
    if pid == 0 {
        return None;
    }
    // SAFETY: map values outlive the program, and a byte cannot be torn.
    Some(unsafe { &mut (*FOLLOWED.get_ptr_mut(0)?).by_pid[pid as usize % PID_LIMIT] })
}
