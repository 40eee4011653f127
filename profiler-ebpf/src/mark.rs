//! Sends the record that `rprof-marks` gives its USDT probe, with a stack if it begins something.

use aya_ebpf::bindings::{BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::config::lost;
use profiler_common::records::{LONGEST_MARK, MarkHeader, SHORT_MARK, kind, mark_op};

use crate::maps::{RING, config, count_loss, queued_bytes};
use crate::registers::Registers;
use crate::sample::{add_user_stack, begin, now, send};
use crate::scratch::{self, Lane};
use crate::task::Task;

#[repr(C)]
struct MarkRecord<const BYTES: usize> {
    header: MarkHeader,
    bytes: [u8; BYTES],
}

/// The probe's arguments are the record's first word, its name and that name's length, the record
/// and its length, and its number among the thread's.
#[inline(always)]
pub fn on_probe(registers: &Registers) {
    let (task, queued, quarter) =
        (Task::current(), queued_bytes(), u64::from(config!(ring_bytes)) / 4);
    // A flood of marks loses its stacks first, then marks, and samples never.
    if queued >= 3 * quarter {
        return count_loss(lost::MARKS);
    }
    let op = registers.argument(0) as u8;
    let begins = op == mark_op::BEGIN || op == mark_op::INSTANT || op == mark_op::TASK_BEGIN;
    let stack_time =
        if begins && queued < 2 * quarter { send_stack(task, kind::MARK_STACK) } else { 0 };
    let wakeup = wakeup_at(queued);
    if registers.argument(4) <= SHORT_MARK as u64 {
        send_record::<SHORT_MARK>(registers, task, stack_time, wakeup);
    } else {
        send_record::<LONGEST_MARK>(registers, task, stack_time, wakeup);
    }
}

/// A wake-up costs an interrupt, so only the few records that fill a quarter of the ring make one.
#[inline(always)]
pub fn wakeup_at(queued: u64) -> u32 {
    let past_quarter = queued.wrapping_sub(u64::from(config!(ring_bytes)) / 4);
    if past_quarter < 4096 { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP }
}

/// Sends the current stack, and returns the time of its record, or 0 if none was sent.
///
/// One uprobe can preempt another on its CPU. The later one then goes without a stack, and if both
/// took the scratch entry at once, each that finds the other's name on it discards its own.
#[inline(always)]
pub fn send_stack(task: Task, kind: u32) -> u64 {
    let Some(scratch) = scratch::of(Lane::Uprobe) else { return 0 };
    let user = &raw mut scratch.user;
    // SAFETY: a field of a map value. Volatile, because another program may write it meanwhile.
    let swap_user = |new| unsafe {
        let old = user.read_volatile();
        user.write_volatile(new);
        old
    };
    // SAFETY: as above.
    let is_used_by = |address| unsafe { user.read_volatile() } == address;
    if !is_used_by(0) || swap_user(task.address()) != 0 {
        return 0;
    }
    let time = now();
    begin(&mut scratch.record.header, task, time);
    scratch.record.header.kind = kind;
    add_user_stack(task, scratch);
    if is_used_by(task.address()) {
        send(scratch, lost::SAMPLES);
    }
    if swap_user(0) == task.address() { time } else { 0 }
}

#[inline(always)]
fn send_record<const BYTES: usize>(
    registers: &Registers,
    task: Task,
    stack_time: u64,
    wakeup: u32,
) {
    let Some(mut entry) = RING.reserve::<MarkRecord<BYTES>>(0) else {
        return count_loss(lost::MARKS);
    };
    let (record, bytes) =
        (entry.as_mut_ptr(), core::hint::black_box(registers.argument(4)).min(BYTES as u64));
    let (pid, tid) = task.ids();
    // SAFETY: the header is written whole, the length fits the buffer, and the helper checks the
    // address. It leaves zeros if it fails, which user space counts as a loss.
    unsafe {
        bpf_probe_read_user(
            (&raw mut (*record).bytes).cast(),
            bytes as u32,
            registers.argument(3) as *const _,
        );
        (*record).header = MarkHeader {
            kind: kind::MARK,
            bytes: bytes as u32,
            pid,
            tid,
            probe: registers.pc(),
            sequence: registers.argument(5),
            stack_time,
            time: now(),
        };
    }
    entry.submit(wakeup.into());
}
