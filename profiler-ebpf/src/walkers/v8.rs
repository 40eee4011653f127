//! Notes the functions of V8's frames, as the native walk passes them.

use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use profiler_common::walkers::v8::{Layout, top_of_stack};

use super::managed;
use super::memory::Heap;
use crate::scratch::Scratch;

#[map]
static WALK_V8: HashMap<u32, Layout> = HashMap::with_max_entries(4096, 0);

/// For a frame that is left by its frame pointer.
#[inline(never)]
pub fn note_frame(scratch: &mut Scratch) {
    let Scratch { record, window, v8, .. } = scratch;
    let header = &mut record.header;
    if v8.time != header.time {
        // SAFETY: the map does not free an entry while a program runs.
        let layout = unsafe { WALK_V8.get(header.task.pid) };
        (v8.time, v8.is_known) = (header.time, layout.is_some().into());
        v8.walker.begin();
        layout.inspect(|&&it| v8.layout = it);
    }
    if v8.is_known == 0 {
        return;
    }
    let (depth, address) =
        (usize::from(header.user_frames).wrapping_sub(1), header.cursor.address());
    if depth == 0 {
        header.top_of_stack = top_of_stack(&header.cursor, window).unwrap_or(0);
        let call = v8.walker.fingerprint_at(header.top_of_stack.wrapping_sub(1), &mut Heap);
        header.fingerprints = [v8.walker.fingerprint_at(address, &mut Heap).into(), call.into()];
    }
    let Some(mut frame) = v8.layout.describe(&header.cursor, &mut v8.walker, window, &mut Heap)
    else {
        return;
    };
    frame.detail = v8.walker.fingerprint_at(address, &mut Heap);
    managed::push(record, frame, depth);
}
