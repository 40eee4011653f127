//! Keeps the managed frames of a walk, and puts them at the end of its record.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use profiler_common::records::{MAX_USER_FRAMES, ManagedFrame};

use crate::scratch::{MANAGED_WORD, SampleRecord};

#[inline(always)]
pub fn push(record: &mut SampleRecord, frame: ManagedFrame, depth: usize) {
    let count = record.header.managed_frames as usize % MAX_USER_FRAMES;
    record.header.managed_frames = count as u32 + 1;
    let place = (&raw mut record.frames[MANAGED_WORD + 2 * count]).cast::<ManagedFrame>();
    // SAFETY: a frame is two words, for which there is room.
    unsafe { place.write(ManagedFrame { depth: depth as u16, ..frame }) };
}

/// `words` is how many the record has without them. Returns how many it has with them.
#[inline(always)]
pub fn append(record: &mut SampleRecord, words: usize) -> usize {
    let added = 2 * (record.header.managed_frames as usize).min(MAX_USER_FRAMES);
    if added != 0 {
        let into = (&raw mut record.frames[words.min(MANAGED_WORD - 2 * MAX_USER_FRAMES)]).cast();
        let from = (&raw const record.frames[MANAGED_WORD]).cast();
        // SAFETY: both places have room for the most that there can be, and do not overlap.
        unsafe { bpf_probe_read_kernel(into, 8 * added as u32, from) };
    }
    words + added
}
