//! Sends changes to the heap: those that the preloaded library tells of, and large mappings.

use core::ffi::c_void;

use aya_ebpf::bindings::BPF_RB_CONS_POS;
use aya_ebpf::helpers::generated::bpf_loop;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, PerCpuArray};
use profiler_common::arch::IS_ARM;
use profiler_common::config::lost;
use profiler_common::heap::{HeapRecord, LEAST_MAPPING, op, word};
use profiler_common::records::kind;

use crate::maps::{self, RING, config, count_loss, queued_bytes};
use crate::mark::{send_stack, wakeup_at};
use crate::registers::SavedRegisters;
use crate::sample::{in_scope, now};
use crate::task::Task;

const MMAP: i64 = if IS_ARM { 222 } else { 9 };
const MPROTECT: i64 = if IS_ARM { 226 } else { 10 };
const MUNMAP: i64 = if IS_ARM { 215 } else { 11 };
const BRK: i64 = if IS_ARM { 214 } else { 12 };
const MREMAP: i64 = if IS_ARM { 216 } else { 25 };
const PROT_WRITE: u64 = 2;
const PROT_EXEC: u64 = 4;
const MAP_FIXED: u64 = 0x10;
const MAP_ANONYMOUS: u64 = 0x20;
/// The longest that one call waits for room in the ring. Its CPU runs nothing else meanwhile.
const LONGEST_WAIT_NANOS: u64 = 1_000_000;
/// Nothing waits for a reader that has read nothing for this long, as when it is stopped.
const PATIENCE_NANOS: u64 = 2_000_000_000;

/// How far the ring had been read when a call last waited, and since when that has been so.
#[map]
static READER: PerCpuArray<[u64; 2]> = PerCpuArray::with_max_entries(1, 0);

/// A direct-mapped cache of a pid, and where that process's data segment last ended.
#[map]
static BREAKS: Array<[u64; 2]> = Array::with_max_entries(KNOWN_BREAKS, 0);
const KNOWN_BREAKS: u32 = 1024;

/// Runs as every system call on the machine returns.
///
/// The call is decoded again after the walk. Whatever is kept across that takes room on the stack,
/// and has older verifiers go through the walk once for each of its values.
#[inline(always)]
pub fn on_return(result: u64) {
    let call = SavedRegisters::of_current().system_call();
    if is_of_memory(call) && in_scope(Task::current()) {
        wait_for_room();
        let wants_stack = allocates(result) && has_room_for_stacks();
        send_call(
            result,
            if wants_stack { send_stack(Task::current(), kind::HEAP_STACK) } else { 0 },
        );
    }
}

/// A program whose every block is taken can outrun user space, so it is slowed down to match. The
/// wait must be a spin, since a tracepoint cannot sleep.
#[inline(never)]
fn wait_for_room() {
    if config!(heap_interval) == 1 && is_crowded() && !has_reader_stalled() {
        let mut deadline = now() + LONGEST_WAIT_NANOS;
        // SAFETY: the callback takes the context as the type that it has here.
        unsafe { bpf_loop(1 << 20, has_waited as *mut c_void, (&raw mut deadline).cast(), 0) };
    }
}

#[inline(always)]
fn has_reader_stalled() -> bool {
    // SAFETY: the value is this CPU's own.
    let Some([known, since]) = READER.get_ptr_mut(0).map(|it| unsafe { &mut *it }) else {
        return true;
    };
    // One more, so that a reader which has yet to start differs from the map's first zeros.
    let (position, time) = (RING.query(BPF_RB_CONS_POS.into()) + 1, now());
    if position != *known {
        (*known, *since) = (position, time);
    }
    time - *since > PATIENCE_NANOS
}

/// Returns 1 to end the loop.
extern "C" fn has_waited(_: u64, deadline: &u64) -> u64 {
    (!is_crowded() || now() > *deadline).into()
}

/// User space has been woken by now.
#[inline(always)]
fn is_crowded() -> bool {
    queued_bytes() > u64::from(config!(ring_bytes)) / 16 * 5
}

#[inline(never)]
fn is_of_memory(call: i64) -> bool {
    matches!(call, MMAP | MPROTECT | MUNMAP | BRK | MREMAP)
}

#[inline(never)]
fn allocates(result: u64) -> bool {
    decode(result).is_some_and(|it| it.allocates() && (it.op != op::BREAK || may_grow_to(result)))
}

/// Half of a busy program's calls of `brk` give memory back, and need no stack.
#[inline(always)]
fn may_grow_to(end: u64) -> bool {
    let pid = Task::current().process_id();
    // SAFETY: map values outlive the program. A race can only cost a call its stack.
    let known = BREAKS.get_ptr_mut(pid % KNOWN_BREAKS).map(|it| unsafe { &mut *it });
    known.is_none_or(|known| {
        let [last_pid, last_end] = core::mem::replace(known, [pid.into(), end]);
        last_pid != pid.into() || end > last_end
    })
}

#[inline(never)]
fn send_call(result: u64, stack_time: u64) {
    if let Some(record) = decode(result) {
        send(&mut HeapRecord { stack_time, ..record });
    }
}

#[inline(always)]
fn decode(result: u64) -> Option<HeapRecord> {
    let registers = SavedRegisters::of_current();
    let ([first, second, third, _], fourth) =
        (registers.entry().arguments, registers.fourth_argument());
    let is_memory = third & (PROT_WRITE | PROT_EXEC) == PROT_WRITE && second >= LEAST_MAPPING;
    let told = third ^ word(config!(launcher), 0);
    let (op, address, size) = match registers.system_call() {
        MUNMAP if second == 0 && told <= op::KEPT.into() => (told as u32, first, fourth),
        _ if result.cast_signed() < 0 => return None,
        MUNMAP => (op::UNMAP, first, second),
        BRK => (op::BREAK, result, 0),
        MREMAP => (op::REMAP, result, third),
        MPROTECT if is_memory => (op::PROTECT, first, second),
        MPROTECT if third == 0 => (op::UNMAP, first, second),
        MMAP if is_memory && fourth & MAP_ANONYMOUS != 0 => (op::MAP, result, second),
        MMAP if fourth & MAP_FIXED != 0 => (op::UNMAP, result, second),
        _ => return None,
    };
    Some(HeapRecord {
        op,
        address,
        size,
        old_address: first,
        old_size: second,
        ..HeapRecord::default()
    })
}

/// A flood loses its stacks first, then allocations, and frees last: a lost free looks like a leak.
#[inline(always)]
pub fn has_room_for_stacks() -> bool {
    queued_bytes() < u64::from(config!(ring_bytes)) / 2
}

#[inline(never)]
pub fn send(record: &mut HeapRecord) {
    let (task, queued) = (Task::current(), queued_bytes());
    (record.kind, record.time) = (kind::HEAP, now());
    if !record.allocates() {
        (record.task.pid, record.task.tid) = task.ids();
        maps::send(record, size_of::<HeapRecord>(), wakeup_at(queued), lost::FREES);
    } else if queued < u64::from(config!(ring_bytes)) / 4 * 3 {
        task.describe(&mut record.task);
        maps::send(record, size_of::<HeapRecord>(), wakeup_at(queued), lost::ALLOCATIONS);
    } else {
        count_loss(lost::ALLOCATIONS);
    }
}
