//! Sends a process's command line as its exec ends. By the time that user space could look in
//! `/proc`, a short process is gone.

use core::hint::black_box;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::records::{CommandHeader, LONGEST_COMMAND, SHORT_COMMAND, kind};

use crate::maps::{RING, config, queued_bytes};
use crate::sample;
use crate::task::Task;

#[repr(C)]
struct Record<const ROOM: usize> {
    header: CommandHeader,
    room: [u8; ROOM],
}

#[inline(always)]
pub fn on_exec() -> Option<()> {
    let task = Task::current();
    let pid = Some(task.process_id()).filter(|&pid| pid != 0 && sample::in_scope(task))?;
    // Samples matter more, so half of the ring is kept for them.
    if queued_bytes() > u64::from(config!(ring_bytes)) / 2 {
        return None;
    }
    let (start, end) = task.arguments();
    let bytes = end.wrapping_sub(start);
    let header = CommandHeader { kind: kind::COMMAND_LINE, pid, time: sample::now(), bytes };
    if bytes <= SHORT_COMMAND as u64 {
        send::<SHORT_COMMAND>(header, start)
    } else {
        send::<LONGEST_COMMAND>(header, start)
    }
}

#[inline(always)]
fn send<const ROOM: usize>(header: CommandHeader, start: u64) -> Option<()> {
    let mut entry = RING.reserve::<Record<ROOM>>(0)?;
    let (record, half) = (entry.as_mut_ptr(), ROOM / 2);
    // Without `black_box`, the compiler drops the bound that the verifier has to see.
    let bytes = black_box(header.bytes);
    // SAFETY: each read fits in the reserved room, and the helper checks the address.
    let failed = unsafe {
        (*record).header = header;
        let room = (&raw mut (*record).room).cast::<u8>();
        if bytes <= ROOM as u64 {
            bpf_probe_read_user(room.cast(), bytes as u32, start as *const _)
        } else {
            let tail = start.wrapping_add(bytes).wrapping_sub(half as u64);
            bpf_probe_read_user(room.cast(), half as u32, start as *const _)
                | bpf_probe_read_user(room.add(half).cast(), half as u32, tail as *const _)
        }
    };
    if failed == 0 {
        entry.submit(BPF_RB_NO_WAKEUP.into());
    } else {
        entry.discard(BPF_RB_NO_WAKEUP.into());
    }
    Some(())
}
