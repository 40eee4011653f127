//! Takes the native walk through the frames of the current process's JVM.

use aya_ebpf::macros::map;
use aya_ebpf::maps::{HashMap, LruHashMap};
use profiler_common::records::{ManagedFrame, managed};
use profiler_common::walkers::Memory;
use profiler_common::walkers::hotspot::{Jvm, Step, block_around};

use super::memory::Heap;
use crate::scratch::Scratch;
use crate::walker_state::{HotSpotState, RETURN_BITS, Return};

/// A return address is looked up again after about 8 ms. For code to be freed it must first be on
/// no stack, and then a collection must pass; and new code would need a call in the very same place.
const FRESH_NANOS_BITS: u32 = 23;

#[map]
static WALK_HOTSPOT: HashMap<u32, Jvm> = HashMap::with_max_entries(1024, 0);

/// The steps that user space has worked out, by [`Jvm::key`].
#[map]
static WALK_HOTSPOT_STEPS: LruHashMap<u64, Step> = LruHashMap::with_max_entries(8192, 0);

#[inline(never)]
pub fn begin(scratch: &mut Scratch) {
    let (header, jvm) = (&mut scratch.record.header, &mut scratch.hotspot.walker.jvm);
    // SAFETY: the entry is copied at once; the map does not free it while a program runs.
    let Some(found) = (unsafe { WALK_HOTSPOT.get(header.task.pid) }) else { return jvm.end = 0 };
    *jvm = *found;
    let mut count = [0];
    if Heap.read(jvm.unloaded_classes, &mut count) {
        header.runtime_epoch = (count[0] as u32).wrapping_add(1);
    }
}

/// Describes the cursor's frame in the walker, and moves on. Returns false if user space must.
#[inline(never)]
pub fn leave_frame(scratch: &mut Scratch) -> bool {
    let Scratch { record, window, hotspot, .. } = &mut *scratch;
    let cursor = &record.header.cursor;
    let is_known = match hotspot.walker.is_interpreted(cursor.address()) {
        true => hotspot.walker.enter_interpreted(cursor, window).is_some(),
        false => enter_compiled(scratch),
    };
    let Scratch { record, window, hotspot, .. } = scratch;
    is_known && hotspot.walker.leave(&mut record.header.cursor, window).is_some()
}

#[inline(always)]
fn enter_compiled(scratch: &mut Scratch) -> bool {
    let Scratch { record, window, hotspot: HotSpotState { walker, header, returns }, .. } = scratch;
    let (cursor, address) = (&record.header.cursor, record.header.cursor.address());
    let key = walker.jvm.key(address, (record.header.time >> FRESH_NANOS_BITS) as u32);
    let known =
        &mut returns[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RETURN_BITS)) as usize];
    if known.key == key && cursor.has_managed_callee() {
        (walker.address, walker.step) = (address, Step::of_frame(known.frame_bytes));
        let (code, check, kind) = (known.block, known.compile_id, managed::COMPILED);
        walker.frame = ManagedFrame { code, check, kind, ..ManagedFrame::default() };
        return true;
    }

    let Some(block) = block_around(&walker.jvm, address, &mut Heap) else { return false };
    if !Heap.read(block, header) || !walker.blob.load((block, address), header, &walker.jvm.layout)
    {
        return false;
    }
    let Some(is_certain) = walker.enter_blob(cursor, window) else { return false };
    let (compile_id, frame_bytes) = (walker.blob.compile_id, walker.blob.frame_bytes);
    if is_certain {
        if walker.address == address {
            *known = Return { key, block, compile_id, frame_bytes };
        }
        return true;
    }
    // SAFETY: the entry is copied at once; the map does not free it while a program runs.
    if let Some(step) = unsafe { WALK_HOTSPOT_STEPS.get(walker.jvm.key(address, compile_id)) } {
        walker.step = *step;
        return true;
    }
    let mut bytes = [0];
    Heap.read(address.wrapping_sub(1), &mut bytes) && walker.guess(cursor, bytes[0]).is_some()
}
