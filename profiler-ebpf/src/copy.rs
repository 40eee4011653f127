//! Sends the part of a stack that the walk did not reach, for user space to finish.
//!
//! Each page is read straight into a ring record of its own, so it is copied once and an untouched
//! page in the middle of a large frame costs no space.

use core::ffi::c_void;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::generated::{bpf_loop, bpf_probe_read_user};
use profiler_common::records::{PAGE_BYTES, StackPage, kind, rest};

use crate::maps::{RING, config, queued_bytes};
use crate::scratch::Scratch;
use crate::task::Task;

const PAGE: u64 = PAGE_BYTES as u64;
/// Leaf functions keep data, saved registers included, this far below the stack pointer.
const RED_ZONE: u64 = 128;
const MAX_PAGES: u64 = 256;
/// A stack pointer farther than this below a stack's end is on some other stack.
const MAX_STACK_BYTES: u64 = 64 << 20;
/// On a signal stack or a coroutine's, whose end is unknown, this much is sent of both that stack
/// and the thread's own.
const PAGES_WITHOUT_END: u64 = 16;
/// Each CPU may copy 128 MB a second.
const PAGES_PER_PERIOD: u64 = 32768;
const PERIOD_NANOS: u64 = 1_000_000_000;

#[inline(always)]
pub fn send_rest_of_stack(task: Task, scratch: &mut Scratch) {
    let header = &scratch.record.header;
    let from = header.cursor.stack_pointer().wrapping_sub(RED_ZONE) & !(PAGE - 1);
    let (main_end, thread_end) = task.user_stack_ends();
    let distance = main_end.wrapping_sub(from).min(thread_end.wrapping_sub(from));
    if distance < MAX_STACK_BYTES {
        send_pages(scratch, from, (distance / PAGE + 1).min(MAX_PAGES));
    } else {
        let own_end = if header.task.pid == header.task.tid { main_end } else { thread_end };
        let own_top = (own_end & !(PAGE - 1)).wrapping_sub((PAGES_WITHOUT_END - 1) * PAGE);
        send_pages(scratch, from, PAGES_WITHOUT_END);
        send_pages(scratch, own_top, PAGES_WITHOUT_END);
    }
}

#[inline(never)]
fn send_pages(mut scratch: &mut Scratch, first_page: u64, pages: u64) {
    let Scratch { record, budget, .. } = &mut *scratch;
    let header = &mut record.header;
    budget.first_page = first_page;
    if header.time.wrapping_sub(budget.period_start) > PERIOD_NANOS {
        budget.period_start = header.time;
        budget.pages_used = 0;
    }
    // The last quarter of the ring is kept for samples: a cut stack is better than a lost one.
    let queued = queued_bytes() + pages * PAGE;
    // Whoever asks for every allocation wants each one's stack, whatever that costs.
    let is_spent = budget.pages_used > PAGES_PER_PERIOD && config!(heap_interval) != 1;
    if is_spent || queued > u64::from(config!(ring_bytes)) / 4 * 3 {
        header.rest = rest::RATIONED;
        return;
    }
    budget.pages_used += pages;
    // SAFETY: the callback takes the context as the type that it has here.
    unsafe { bpf_loop(pages as u32, send_page as *mut c_void, (&raw mut scratch).cast(), 0) };
}

/// Returns 1 to end the loop.
extern "C" fn send_page(index: u64, scratch: &mut &mut Scratch) -> u64 {
    let address = scratch.budget.first_page.wrapping_add(index * PAGE);
    let header = &mut scratch.record.header;
    let Some(mut entry) = RING.reserve::<StackPage>(0) else {
        header.rest = rest::RATIONED;
        return 1;
    };
    let page = entry.as_mut_ptr();
    // SAFETY: every field of the reserved record is written, and the helper checks the address.
    let failed = unsafe {
        (*page).kind = kind::STACK_PAGE;
        (*page).cpu = header.cpu;
        (*page).time = header.time;
        (*page).address = address;
        bpf_probe_read_user((&raw mut (*page).bytes).cast(), PAGE as u32, address as *const _)
    };
    if failed == 0 {
        entry.submit(BPF_RB_NO_WAKEUP.into());
    } else {
        entry.discard(BPF_RB_NO_WAKEUP.into());
    }
    0
}
