//! Everything that is shared with user space.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_RB_AVAIL_DATA};
use aya_ebpf::btf_maps::{self, ArrayOfMaps};
use aya_ebpf::helpers::generated::bpf_ringbuf_output;
use aya_ebpf::macros::{btf_map, map};
use aya_ebpf::maps::{Array, CgroupArray, HashMap, PerCpuArray, RingBuf};
use profiler_common::config::{Config, ProcessEntry, lost};
use profiler_common::records::PAGE_BYTES;
use profiler_common::threads::ThreadState;
use profiler_common::unwind::{MAX_SEGMENTS, Segment, Tables};
use profiler_common::walkers::SentCodes;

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

#[map]
pub static TABLES: Array<Tables> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// User space adds each when it needs it.
#[btf_map]
pub static SEGMENTS: ArrayOfMaps<SegmentMap, { MAX_SEGMENTS as usize }> = ArrayOfMaps::new();
type SegmentMap = btf_maps::Array<Segment, 1, { BPF_F_MMAPABLE as usize }>;

/// The pages of [`profiler_common::config::Followed`]. The loader sets how many.
#[map]
static FOLLOWED: Array<[u8; PAGE_BYTES]> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// Where each process's mappings are, by pid. One that does not fit is unwound in user space.
#[map]
pub static PROCESSES: HashMap<u32, ProcessEntry> = HashMap::with_max_entries(16384, 0);

#[map]
pub static SENT_CODES: Array<SentCodes> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
pub static CGROUP: CgroupArray = CgroupArray::with_max_entries(1, 0);

/// The ring that carries records to user space. The loader sets its size.
#[map]
pub static RING: RingBuf = RingBuf::with_byte_size(4096, 0);

/// Each thread's state, by its task's address, which costs no read. The loader sets the size.
#[map]
pub static THREADS: HashMap<u64, ThreadState> = HashMap::with_max_entries(1, 0);

#[map]
static LOST: PerCpuArray<lost::Counts> = PerCpuArray::with_max_entries(1, 0);

#[inline(always)]
pub fn count_loss(what: u32) {
    if let Some(counts) = LOST.get_ptr_mut(0) {
        // SAFETY: the value is this CPU's own.
        unsafe { (*counts)[(what % lost::COUNT) as usize] += 1 };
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

/// The entry of [`FOLLOWED`] for `pid`. Pid 0 is the idle task or a foreign one, and has none.
#[inline(always)]
pub fn follow_mark(pid: u32) -> Option<&'static mut u8> {
    if pid == 0 {
        return None;
    }
    // SAFETY: map values outlive the program, and a byte cannot be torn.
    Some(unsafe {
        &mut (*FOLLOWED.get_ptr_mut(pid / PAGE_BYTES as u32)?)[pid as usize % PAGE_BYTES]
    })
}
