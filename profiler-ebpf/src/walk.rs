//! Walks the user stack of the current task.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::{bpf_loop, bpf_probe_read_user};
use profiler_common::python::BUFFER_WORDS;
use profiler_common::records::{MAX_KERNEL_FRAMES, MAX_USER_FRAMES};
use profiler_common::unwind::{Outcome, Rule, StackMemory, Tables, step};

use crate::maps::{PROCESSES, Scratch, TABLES};

const WINDOW_BYTES: usize = 2048;
const CACHE_BITS: u32 = 11;

/// The aligned piece of the stack that was last read. One helper call serves many frames.
#[repr(C)]
pub struct StackWindow {
    address: u64,
    /// With slack for [`Self::copy`].
    words: [u64; WINDOW_BYTES / 8 + BUFFER_WORDS],
}

impl StackWindow {
    /// Unaligned, so it matches no window.
    const EMPTY: u64 = 1;

    /// Moves to the piece that holds `address`. Returns whether it could be read.
    #[inline(always)]
    fn cover(&mut self, address: u64) -> bool {
        let start = address & !(WINDOW_BYTES as u64 - 1);
        if start != self.address {
            let into = self.words.as_mut_ptr().cast();
            // SAFETY: the buffer has the given size, and the helper checks the address.
            if unsafe { bpf_probe_read_user(into, WINDOW_BYTES as u32, start as *const _) } != 0 {
                self.address = Self::EMPTY;
                return false;
            }
            self.address = start;
        }
        true
    }

    /// Returns false if the first `words` are unreadable or in two pieces. It fills all the room,
    /// because a fixed length needs no loop or helper call.
    #[inline(always)]
    pub fn copy<const ROOM: usize>(
        &mut self,
        address: u64,
        into: &mut [u64; ROOM],
        words: usize,
    ) -> bool {
        let first = address as usize % WINDOW_BYTES / 8;
        let is_covered =
            address & 7 == 0 && first + words <= WINDOW_BYTES / 8 && self.cover(address);
        if is_covered {
            for (to, from) in into.iter_mut().zip(&self.words[first..first + ROOM]) {
                // SAFETY: it is a reference. Volatile, or this becomes a copy of single bytes.
                *to = unsafe { core::ptr::read_volatile(from) };
            }
        }
        is_covered
    }
}

impl StackMemory for StackWindow {
    #[inline(always)]
    fn read(&mut self, address: u64) -> Option<u64> {
        (address & 7 == 0 && self.cover(address))
            .then(|| self.words[address as usize % WINDOW_BYTES / 8])
    }
}

#[repr(C)]
struct CachedRule {
    address: u64,
    generation: u64,
    rule: Rule,
}

/// Direct-mapped. A generation is never used twice, so entries need no invalidation.
#[repr(C)]
pub struct RuleCache([CachedRule; 1 << CACHE_BITS]);

struct Walk<'a> {
    scratch: &'a mut Scratch,
    tables: &'a Tables,
}

/// Appends the user frames to the record, starting from its cursor, and sets its outcome.
#[inline(always)]
pub fn walk_user_stack(scratch: &mut Scratch) {
    let Some(tables) = TABLES.get(0) else { return };
    // SAFETY: a field of a map value. Volatile, because user space writes it.
    let epoch = || unsafe { core::ptr::read_volatile(&raw const tables.epoch) };

    let header = &mut scratch.record.header;
    // SAFETY: the entry is copied at once; the map does not free it while a program runs.
    scratch.process = match unsafe { PROCESSES.get(header.task.pid) } {
        Some(entry) if entry.image == header.image && entry.epoch == epoch() => *entry,
        _ => Default::default(),
    };
    header.generation = scratch.process.generation;
    header.outcome = Outcome::TooDeep as u32;
    scratch.window.address = StackWindow::EMPTY;

    let mut walk = Walk { scratch, tables };
    // SAFETY: the callback takes the context as the type that it has here.
    unsafe {
        bpf_loop(MAX_USER_FRAMES as u32, visit_frame as *mut c_void, (&raw mut walk).cast(), 0)
    };

    if scratch.process.generation != 0 && scratch.process.epoch != epoch() {
        scratch.record.header.outcome = Outcome::TablesCleared as u32;
    }
}

/// Returns 1 to end the loop.
extern "C" fn visit_frame(depth: u64, walk: &mut Walk) -> u64 {
    let Scratch { record, window, cache, process, python, .. } = &mut *walk.scratch;
    let header = &mut record.header;
    let address = header.cursor.address();
    let depth = depth as usize % MAX_USER_FRAMES;
    record.frames[usize::from(header.kernel_frames) % (MAX_KERNEL_FRAMES + 1) + depth] = address;
    header.user_frames = depth as u16 + 1;
    python.stack_pointers[depth] = header.cursor.stack_pointer();

    let generation = u64::from(process.generation);
    let hash = (address ^ generation).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS);
    let cached = &mut cache.0[hash as usize];
    if cached.address != address || cached.generation != generation {
        let found =
            walk.tables.rule_for_address(process.first_word, process.mapping_count, address);
        let Some(rule) = found else {
            header.outcome = Outcome::RuleNotInstalled as u32;
            return 1;
        };
        *cached = CachedRule { address, generation, rule };
    }

    match step(&mut header.cursor, &cached.rule, window) {
        Ok(()) => 0,
        Err(outcome) => {
            header.outcome = outcome as u32;
            1
        }
    }
}
