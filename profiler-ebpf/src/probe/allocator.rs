//! Samples the calls of an allocator that is probed, at their entries and their returns.

use aya_ebpf::bindings::BPF_F_NO_PREALLOC;
use aya_ebpf::helpers::generated::bpf_get_prandom_u32;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, HashMap, LruHashMap};
use profiler_common::arch::word;
use profiler_common::heap::{HeapRecord, op, shape};
use profiler_common::probes::Site;

use super::word_at;
use crate::heap::send;
use crate::maps::config;
use crate::registers::Registers;
use crate::sample::now;

/// A call that has not returned after this long is taken to have lost its return.
const LONGEST_CALL_NANOS: u64 = 100_000_000;

/// Each thread's outermost call, by tid. `realloc` calls `malloc`, and that is not a second block.
#[map]
static HEAP_CALLS: LruHashMap<u32, Call> = LruHashMap::with_max_entries(1, 0);

/// The sampled blocks, by pid and address.
#[map]
static HEAP_BLOCKS: HashMap<[u64; 2], u8> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);

/// Not 0 once a block has not fitted there. Every free is then sent, and user space sorts them out.
#[map]
static HEAP_IS_FULL: Array<u64> = Array::with_max_entries(1, 0);

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Call {
    /// The stack pointer before the call, or 0 if there is none.
    frame: u64,
    time: u64,
    size: u64,
    /// Where `posix_memalign` will put the block, or 0; and after the return, the block.
    block: u64,
    /// The sampled block that `realloc` was given.
    old: u64,
}

#[inline(always)]
fn call_of(tid: u32) -> Option<&'static mut Call> {
    if HEAP_CALLS.get_ptr(tid).is_none() {
        let _ = HEAP_CALLS.insert(tid, Call::default(), 0);
    }
    // SAFETY: map values outlive the program, and only this thread uses this one.
    HEAP_CALLS.get_ptr_mut(tid).map(|it| unsafe { &mut *it })
}

#[inline(always)]
fn remember(pid: u32, address: u64) {
    if HEAP_BLOCKS.insert([pid.into(), address], 1, 0).is_err() {
        let _ = HEAP_IS_FULL.set(0, 1, 0);
    }
}

#[inline(never)]
pub fn enter(site: &Site, registers: &Registers, pid: u32, tid: u32) {
    let [first, second, third] = [0, 1, 2].map(|at| registers.argument(at));
    let (frame, mut old) = (registers.stack_pointer().wrapping_add(site.frame_offset), 0);
    if matches!(site.detail, shape::REALLOC | shape::FREE)
        && first != 0
        && (HEAP_BLOCKS.remove([pid.into(), first]).is_ok() || HEAP_IS_FULL.get(0) != Some(&0))
    {
        old = first;
        send(&mut HeapRecord { op: op::FREE, address: first, ..HeapRecord::default() });
    }
    let size = match site.detail {
        shape::FREE => return,
        shape::MALLOC => first,
        shape::CALLOC => first.wrapping_mul(second),
        shape::POSIX => third,
        _ => second,
    };
    let (time, Some(call)) = (now(), call_of(tid)) else { return };
    if frame > call.frame || time.wrapping_sub(call.time) > LONGEST_CALL_NANOS {
        let block = if site.detail == shape::POSIX { first } else { 0 };
        *call = Call { frame, time, size, block, old };
    }
}

/// Returns whether the block is sampled. [`send_drawn`] must then follow.
#[inline(never)]
pub fn leave(registers: &Registers, pid: u32, tid: u32) -> bool {
    let Some(call) = call_of(tid).filter(|it| it.frame == registers.stack_pointer()) else {
        return false;
    };
    call.frame = 0;
    call.block = match (registers.0[word::RESULT], call.block) {
        (block, 0) => block,
        (error, at) if error as u32 == 0 => word_at(at),
        _ => 0,
    };
    if call.block == 0 && call.old != 0 && call.size != 0 {
        remember(pid, call.old);
        send(&mut HeapRecord { op: op::KEPT, address: call.old, ..HeapRecord::default() });
    }
    // SAFETY: the helper takes no arguments.
    let random = unsafe { bpf_get_prandom_u32() };
    call.block != 0
        && (u64::from(random) * u64::from(config!(heap_interval))) >> 32 < call.size.max(1)
}

#[inline(never)]
pub fn send_drawn(pid: u32, tid: u32, stack_time: u64) {
    if let Some(&mut Call { block: address, size, .. }) = call_of(tid) {
        remember(pid, address);
        send(&mut HeapRecord { op: op::DRAWN, address, size, stack_time, ..HeapRecord::default() });
    }
}
