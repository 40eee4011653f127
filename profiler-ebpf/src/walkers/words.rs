//! Runs a walker to its end, and sends a description of each piece of code the first time it is met.

use core::ffi::c_void;
use core::hint::black_box;

use aya_ebpf::bindings::BPF_RB_NO_WAKEUP;
use aya_ebpf::helpers::generated::{bpf_loop, bpf_probe_read_kernel, bpf_probe_read_user};
use profiler_common::records::{MAX_INTERPRETER_FRAMES, MAX_KERNEL_FRAMES, PAGE_BYTES, kind};
use profiler_common::unwind::Outcome;
use profiler_common::walkers::{MAX_STEPS, MAX_WORDS, PartHeader, Step, Walkers, part};

use super::memory::UserMemory;
use crate::maps::{RING, SENT_CODES, config, queued_bytes};
use crate::scratch::Scratch;

/// A walker that has found its thread.
pub trait Walk {
    fn of(walkers: &mut Walkers) -> &mut Self;
    fn step(&mut self, memory: &mut UserMemory) -> Step;
    /// The identity and [`PartHeader::detail`] of the last frame's code.
    fn code(&self) -> (u64, u32);
    /// Where a [`part`] of that code is, and a number of bytes that surely holds it.
    fn part(&self, part: usize, memory: &mut UserMemory) -> (u64, u64);
}

/// Calls `body` up to `times` times, or until it returns 1.
#[inline(always)]
pub fn repeat(
    times: u32,
    body: extern "C" fn(u64, &mut &mut Scratch) -> u64,
    mut scratch: &mut Scratch,
) {
    // SAFETY: the callback takes the context as the type that it has here.
    unsafe { bpf_loop(times, body as *mut c_void, (&raw mut scratch).cast(), 0) };
}

/// Appends the native frames' stack pointers and then the walk's words, and sets its outcome.
#[inline(always)]
pub fn add_words<W: Walk>(scratch: &mut Scratch) {
    let Scratch { record, stack_pointers, .. } = &mut *scratch;
    let user_frames = usize::from(record.header.user_frames) % (2 * MAX_INTERPRETER_FRAMES);
    let bytes = 8 * user_frames.min(MAX_INTERPRETER_FRAMES) as u32;
    let kernel_frames = usize::from(record.header.kernel_frames) % (MAX_KERNEL_FRAMES + 1);
    let into = (&raw mut record.frames[kernel_frames + user_frames]).cast();
    // SAFETY: the record has room for them after the most frames that there can be.
    unsafe { bpf_probe_read_kernel(into, bytes, stack_pointers.as_ptr().cast()) };
    record.header.side_outcome = Outcome::TooDeep as u32;
    repeat(MAX_STEPS, add_word::<W>, scratch);
}

extern "C" fn add_word<W: Walk>(_: u64, scratch: &mut &mut Scratch) -> u64 {
    let word = match W::of(&mut scratch.walkers).step(&mut UserMemory(&mut scratch.window)) {
        Step::Word(word) => word,
        Step::NewCode(word) => {
            describe_code::<W>(scratch);
            word
        }
        Step::Skip => return 0,
        ended => {
            let is_whole = matches!(ended, Step::End);
            let outcome = if is_whole { Outcome::Whole } else { Outcome::UnreadableStack };
            scratch.record.header.side_outcome = outcome as u32;
            return 1;
        }
    };
    let header = &mut scratch.record.header;
    let index = usize::from(header.side_words);
    header.side_words += 1;
    let native = usize::from(header.kernel_frames) + 2 * usize::from(header.user_frames);
    let place = (native + index) % scratch.record.frames.len();
    scratch.record.frames[place] = word;
    (index + 1 >= MAX_WORDS).into()
}

#[inline(always)]
fn describe_code<W: Walk>(scratch: &mut Scratch) {
    let identity = W::of(&mut scratch.walkers).code().0;
    // SAFETY: map values outlive the program, and a word cannot be torn.
    let Some(slot) = SENT_CODES.get_ptr_mut(0).map(|sent| unsafe { (*sent).slot(identity) }) else {
        return;
    };
    if *slot != identity && queued_bytes() < u64::from(config!(ring_bytes)) / 4 * 3 {
        scratch.parts_sent = 0;
        repeat(part::COUNT as u32, send_part::<W>, scratch);
        if scratch.parts_sent == part::COUNT as u64 {
            *slot = identity;
        }
    }
}

#[repr(C)]
struct PartRecord<const BYTES: usize> {
    header: PartHeader,
    bytes: [u8; BYTES],
}

extern "C" fn send_part<W: Walk>(index: u64, scratch: &mut &mut Scratch) -> u64 {
    let walker = W::of(&mut scratch.walkers);
    let memory = &mut UserMemory(&mut scratch.window);
    let (address, bytes) = walker.part((index as usize).min(part::COUNT - 1), memory);
    let is_sent = if bytes < part::SHORT as u64 {
        send_object::<{ part::SHORT }>(walker, index, address, bytes)
    } else {
        send_object::<{ part::LONGEST }>(
            walker,
            index,
            address,
            bytes.min(part::LONGEST as u64 - 1),
        )
    };
    scratch.parts_sent += u64::from(is_sent);
    (!is_sent).into()
}

#[inline(always)]
fn send_object<const ROOM: usize>(walker: &impl Walk, part: u64, address: u64, bytes: u64) -> bool {
    let Some(mut entry) = RING.reserve::<PartRecord<ROOM>>(0) else { return false };
    let record = entry.as_mut_ptr();
    let copy = |bytes: u64| {
        let bytes = (black_box(bytes) % ROOM as u64) as u32;
        let (kind, part, (identity, detail)) = (kind::CODE_PART, part as u32, walker.code());
        // SAFETY: the reserved record has that much room, and the helper checks the address.
        unsafe {
            (*record).header = PartHeader { kind, part, identity, detail, bytes };
            bpf_probe_read_user((&raw mut (*record).bytes).cast(), bytes, address as *const _) == 0
        }
    };
    // The size is generous, and may reach into a page that is not there.
    let to_last_page =
        (address.wrapping_add(bytes) & !(PAGE_BYTES as u64 - 1)).wrapping_sub(address);
    if copy(bytes) || (to_last_page < bytes && copy(to_last_page)) {
        entry.submit(BPF_RB_NO_WAKEUP.into());
        return true;
    }
    entry.discard(BPF_RB_NO_WAKEUP.into());
    false
}
