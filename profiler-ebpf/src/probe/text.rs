//! Sends a C string of the program's, ahead of its hit.

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use profiler_common::probes::{LONGEST_TEXT, SHORT_TEXT, TextHeader};
use profiler_common::records::kind;

use super::{Thread, word_at};
use crate::maps::RING;

#[repr(C)]
struct TextRecord<const BYTES: usize> {
    header: TextHeader,
    bytes: [u8; BYTES],
}

/// Sends the string at `address`. With `may_fault`, untouched pages are brought in first.
#[inline(never)]
pub fn send(thread: &mut Thread, position: u64, address: u64, may_fault: bool) {
    let mut length = send_within::<SHORT_TEXT>(thread, position, address);
    if length < 0 && may_fault {
        word_at(address & !7);
        word_at(address.wrapping_add(LONGEST_TEXT as u64) & !7);
        length = SHORT_TEXT as i64;
    }
    if length == SHORT_TEXT as i64 {
        send_within::<LONGEST_TEXT>(thread, position, address);
    }
}

/// Returns the length with its NUL, which is negative if it could not be read. Text that fills the
/// shorter room is not sent.
#[inline(always)]
fn send_within<const BYTES: usize>(thread: &mut Thread, position: u64, address: u64) -> i64 {
    let Some(mut entry) = RING.reserve::<TextRecord<BYTES>>(0) else {
        thread.is_incomplete = 1;
        return 0;
    };
    let (record, hit) = (entry.as_mut_ptr(), &thread.record.hit);
    // SAFETY: the header is written whole, the buffer has the given size, and the helper checks
    // the address.
    let length = unsafe {
        (*record).header = TextHeader { kind: kind::TEXT, tid: hit.tid, time: hit.time, position };
        let into = (&raw mut (*record).bytes).cast();
        bpf_probe_read_user_str(into, BYTES as u32, address as *const _)
    };
    if length > 0 && (BYTES == LONGEST_TEXT || length < BYTES as i64) {
        entry.submit(BPF_RB_NO_WAKEUP.into());
    } else {
        entry.discard(BPF_RB_NO_WAKEUP.into());
    }
    length
}
