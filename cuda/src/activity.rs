//! Reads CUPTI's buffers. Of each record it reads only fields that every version has in one place.

use std::ops::RangeInclusive;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::UNIX_EPOCH;

use cudarc::cupti::sys::{
    CUpti_Activity, CUpti_ActivityKernel9, CUpti_ActivityKind as Kind, CUpti_ActivityMemcpy6,
    CUpti_ActivityMemcpyPtoP4, CUpti_ActivityMemset4, CUptiResult,
};
use cudarc::driver::sys::CUcontext;
use rprof_marks::wire::gpu::{GpuRecord, WorkKind};

use crate::cupti::HAS_OWN_CLOCK;
use crate::{bytes, guarded, library};

/// CUPTI keeps a buffer until all its work has ended, and on a busy GPU until it is full too. So
/// buffers start with room for a few records, and grow only while they fill quickly.
const BUFFER_BYTES: RangeInclusive<usize> = 1 << 10..=256 << 10;
const NANOS_TO_FILL: RangeInclusive<u64> = 10_000_000..=50_000_000;
const LEAST_CLOCK_STEP_NANOS: u64 = 1_000_000;
/// By `CUpti_ActivityMemcpyKind`.
const COPIES: [&str; 11] = [
    "memcpy",
    "memcpy host to device",
    "memcpy device to host",
    "memcpy host to array",
    "memcpy array to host",
    "memcpy array to array",
    "memcpy array to device",
    "memcpy device to array",
    "memcpy device to device",
    "memcpy host to host",
    "memcpy peer to peer",
];

/// The greatest correlation id of a record.
pub static LATEST: AtomicU32 = AtomicU32::new(0);

fn next_buffer_bytes() -> usize {
    static BYTES: AtomicUsize = AtomicUsize::new(0);
    static LENT_AT: AtomicU64 = AtomicU64::new(0);
    let now = rprof_marks::interop::now();
    let (last, took) = (BYTES.load(Relaxed), now.saturating_sub(LENT_AT.swap(now, Relaxed)));
    let wanted = match took {
        _ if took < *NANOS_TO_FILL.start() => 2 * last,
        _ => last >> (took / NANOS_TO_FILL.end()).checked_ilog2().map_or(0, |it| it + 1),
    };
    let bytes = wanted.clamp(*BUFFER_BYTES.start(), *BUFFER_BYTES.end());
    BYTES.store(bytes, Relaxed);
    bytes
}

/// Without memory it lends none, and CUPTI counts what it then drops.
pub unsafe extern "C" fn lend(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let bytes = next_buffer_bytes();
    // SAFETY: CUPTI passes three places to write to.
    unsafe {
        *buffer = libc::malloc(bytes).cast();
        (*size, *most_records) = (if (*buffer).is_null() { 0 } else { bytes }, 0);
    }
}

/// How far the wall clock is ahead. That changes only when it is set, and the noise of each new
/// measurement would make a kernel overlap the one in the buffer before.
fn wall_clock_shift() -> u64 {
    static SHIFT: AtomicU64 = AtomicU64::new(0);
    let wall = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let measured = wall.wrapping_sub(rprof_marks::interop::now());
    if measured.abs_diff(SHIFT.load(Relaxed)) > LEAST_CLOCK_STEP_NANOS {
        SHIFT.store(measured, Relaxed);
    }
    SHIFT.load(Relaxed)
}

pub unsafe extern "C" fn take_back(
    context: CUcontext,
    stream: u32,
    buffer: *mut u8,
    _: usize,
    filled: usize,
) {
    // SAFETY: the buffer is one from `lend`, and CUPTI finds the records in it.
    guarded(|| unsafe {
        let Some(cupti) = library::loaded() else { return };
        let shift = if HAS_OWN_CLOCK.load(Relaxed) { 0 } else { wall_clock_shift() };
        let (mut next, mut dropped, mut lost) = (null_mut(), 0, GpuRecord::lost(0));
        while (cupti.next_record)(buffer, filled, &mut next) == CUptiResult::CUPTI_SUCCESS {
            let Some(mut record) = read(next) else { continue };
            LATEST.fetch_max(record.correlation, Relaxed);
            if record.times.contains(&0) {
                // With its id, rprof does not count its launch as unanswered too.
                (lost.amount, lost.correlation) =
                    (lost.amount + 1, lost.correlation.max(record.correlation));
            } else {
                record.times = record.times.map(|time| time.wrapping_sub(shift));
                record.write();
            }
        }
        (cupti.dropped_records)(context, stream, &mut dropped);
        lost.amount += dropped as u64;
        if lost.amount > 0 {
            lost.write();
        }
    });
    // SAFETY: it is null or came from `malloc`, and CUPTI is done with it.
    unsafe { libc::free(buffer.cast()) };
}

/// An older version's record is shorter, so no reference to a whole one is made.
unsafe fn read<'a>(activity: *const CUpti_Activity) -> Option<GpuRecord<'a>> {
    macro_rules! common {
        ($it:ident, $kind:expr, $name:expr, $amount:expr) => {{
            let mut record = GpuRecord::new($kind, $name, [(*$it).start, (*$it).end]);
            (record.device, record.stream) = ((*$it).deviceId, (*$it).streamId);
            (record.correlation, record.amount) = ((*$it).correlationId, $amount);
            Some(record)
        }};
    }
    let copy = |kind: u8| COPIES.get(usize::from(kind)).unwrap_or(&COPIES[0]).as_bytes();
    // SAFETY: a record starts with its kind, which says what the rest is.
    unsafe {
        let is = |kind: Kind| activity.cast::<u32>().read() == kind as u32;
        if is(Kind::CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
            let it = activity.cast::<CUpti_ActivityKernel9>();
            let kind = if (*it).graphId == 0 { WorkKind::Kernel } else { WorkKind::GraphKernel };
            common!(it, kind, bytes((*it).name), 0)
        } else if is(Kind::CUPTI_ACTIVITY_KIND_MEMCPY) {
            let it = activity.cast::<CUpti_ActivityMemcpy6>();
            common!(it, WorkKind::Copy, copy((*it).copyKind), (*it).bytes)
        } else if is(Kind::CUPTI_ACTIVITY_KIND_MEMCPY2) {
            let it = activity.cast::<CUpti_ActivityMemcpyPtoP4>();
            common!(it, WorkKind::Copy, copy((*it).copyKind), (*it).bytes)
        } else if is(Kind::CUPTI_ACTIVITY_KIND_MEMSET) {
            let it = activity.cast::<CUpti_ActivityMemset4>();
            common!(it, WorkKind::Copy, b"memset", (*it).bytes)
        } else {
            None
        }
    }
}
