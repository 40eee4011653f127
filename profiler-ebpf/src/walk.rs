//! Walks the user stack of the current task.

use core::ffi::c_void;
use core::hint::black_box;

use aya_ebpf::helpers::generated::bpf_loop;
use profiler_common::records::{MAX_INTERPRETER_FRAMES, MAX_KERNEL_FRAMES, MAX_USER_FRAMES};
use profiler_common::unwind::{Outcome, Tables, rule_flag, step};
use profiler_common::walkers::{HOTSPOT, V8};

use crate::maps::{PROCESSES, SEGMENTS, TABLES};
use crate::scratch::{CACHE_BITS, CachedRule, Scratch};
use crate::task::Task;
use crate::walkers::{choose_side_walk, hotspot, is_loaded, managed, v8};

struct Walk<'a> {
    scratch: &'a mut Scratch,
    tables: &'a Tables,
}

/// Appends the user frames to the record, starting from its cursor, and sets its outcome.
#[inline(always)]
pub fn walk_user_stack(task: Task, scratch: &mut Scratch) {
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
    scratch.window.forget();
    if is_loaded(HOTSPOT) {
        hotspot::begin(scratch);
    }
    choose_side_walk(task, scratch);
    // This is 1 with a side walk. A branch would have the verifier go through the loop twice.
    let has_side_walk =
        black_box(u32::from(scratch.record.header.side_walker).wrapping_neg()) >> 31;
    let most =
        MAX_USER_FRAMES as u32 + has_side_walk * (MAX_INTERPRETER_FRAMES - MAX_USER_FRAMES) as u32;

    let mut walk = Walk { scratch, tables };
    // SAFETY: the callback takes the context as the type that it has here.
    unsafe { bpf_loop(most, visit_frame as *mut c_void, (&raw mut walk).cast(), 0) };

    if scratch.process.generation != 0 && scratch.process.epoch != epoch() {
        scratch.record.header.outcome = Outcome::TablesCleared as u32;
    }
}

/// Returns 1 to end the loop.
extern "C" fn visit_frame(depth: u64, walk: &mut Walk) -> u64 {
    let Scratch { record, cache, process, stack_pointers, hotspot, .. } = &mut *walk.scratch;
    let header = &mut record.header;
    let address = header.cursor.address();
    let depth = depth as usize % MAX_INTERPRETER_FRAMES;
    record.frames[usize::from(header.kernel_frames) % (MAX_KERNEL_FRAMES + 1) + depth] = address;
    header.user_frames = depth as u16 + 1;
    stack_pointers[depth] = header.cursor.stack_pointer();

    if is_loaded(HOTSPOT) && hotspot.walker.jvm.has(address) {
        return visit_java(depth, walk.scratch);
    }

    let generation = u64::from(process.generation);
    let hash = (address ^ generation).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS);
    let cached = &mut cache.0[hash as usize];
    if cached.address != address || cached.generation != generation {
        let mappings = (process.first_word, process.mapping_count);
        let found =
            walk.tables.rule_for_address(|it| SEGMENTS.get_value(it, &0), mappings, address);
        let Some(rule) = found else {
            header.outcome = Outcome::RuleNotInstalled as u32;
            return 1;
        };
        *cached = CachedRule { address, generation, rule };
    }

    if is_loaded(V8) && cached.rule.has(rule_flag::GUESSED) {
        v8::note_frame(walk.scratch);
    }
    let Scratch { record, window, cache, pending_returns, .. } = &mut *walk.scratch;
    let header = &mut record.header;
    match step(&mut header.cursor, &cache.0[hash as usize].rule, window) {
        Ok(()) => {
            pending_returns.restore(&mut header.cursor);
            0
        }
        Err(outcome) => {
            header.outcome = outcome as u32;
            1
        }
    }
}

#[inline(always)]
fn visit_java(depth: usize, scratch: &mut Scratch) -> u64 {
    if !hotspot::leave_frame(scratch) {
        scratch.record.header.outcome = Outcome::RuleNotInstalled as u32;
        return 1;
    }
    let (record, walker) = (&mut scratch.record, &scratch.hotspot.walker);
    let first = usize::from(record.header.kernel_frames) % (MAX_KERNEL_FRAMES + 1);
    record.frames[first + depth] = walker.address;
    managed::push(record, walker.frame, depth);
    0
}
