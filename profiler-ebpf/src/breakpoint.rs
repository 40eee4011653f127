//! Finds where a thread really is while the kernel handles a uprobe for it.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::arch::IS_ARM;
use profiler_common::probes::{RECENT_BREAKPOINTS, breakpoint_entry};

use crate::field::field;
use crate::maps::config;
use crate::registers::Registers;

const INT3: u8 = 0xcc;
const LONGEST_INSTRUCTION: u64 = 15;

#[map]
static BREAKPOINTS: Array<u64> = Array::with_max_entries(RECENT_BREAKPOINTS, 0);

#[inline(always)]
pub fn remember(registers: &Registers) {
    let (slot, entry) = breakpoint_entry(registers.pc(), registers.stack_pointer());
    // SAFETY: map values outlive the program. Not writing keeps the line shared between CPUs.
    unsafe {
        if let Some(known) = BREAKPOINTS.get_ptr_mut(slot).filter(|&known| *known != entry) {
            *known = entry;
        }
    }
}

/// Returns the pc that the thread would have without the uprobe. `state` is its `uprobe_task`.
#[inline(never)]
pub fn true_pc(state: u64, pc: u64, stack_pointer: u64) -> u64 {
    // An instruction that is single-stepped runs from a copy.
    let into_copy = pc.wrapping_sub(field(state, config!(layout.uprobe_copy_address)));
    if into_copy <= LONGEST_INSTRUCTION {
        return field::<u64>(state, config!(layout.uprobe_address)).wrapping_add(into_copy);
    }
    // x86's trap leaves the pc after the breakpoint, until the kernel puts it back.
    let (before, mut byte) = (pc.wrapping_sub(1), 0_u8);
    let (slot, entry) = breakpoint_entry(before, stack_pointer);
    if !IS_ARM && BREAKPOINTS.get(slot) == Some(&entry) {
        // SAFETY: the buffer has the given size, and the helper checks the address.
        unsafe { bpf_probe_read_user((&raw mut byte).cast(), 1, before as *const _) };
    }
    if byte == INT3 { before } else { pc }
}
