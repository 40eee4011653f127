//! Reads the arguments of a USDT probe or a function.

use core::ffi::c_void;

use aya_ebpf::helpers::generated::{bpf_copy_from_user, bpf_loop, bpf_probe_read_kernel};
use profiler_common::arch::word;
use profiler_common::probes::{Argument, MAX_ARGUMENTS, Site, form};

use super::{PROBE_ARGUMENTS, Thread, text};
use crate::registers::Registers;

/// The lowest and highest addresses at which a program can have anything.
const POINTERS: core::ops::Range<u64> = 1 << 16..1 << 48;
/// A literal lies this near its code. Further off, a guess must not make the kernel fetch a page.
const NEAR: u64 = 64 << 20;

struct Reading<'a> {
    thread: &'a mut Thread,
    list: &'a [Argument; MAX_ARGUMENTS],
}

#[inline(always)]
pub fn read(thread: &mut Thread, site: &Site, registers: &Registers) {
    let Some(list) = PROBE_ARGUMENTS.get(site.detail) else { return };
    let (into, from) = (thread.registers.as_mut_ptr().cast(), (&raw const *registers).cast());
    let mut reading = Reading { thread, list };
    // SAFETY: the buffer is larger than the registers. The callback takes the context as the type
    // that it has here.
    unsafe {
        bpf_probe_read_kernel(into, size_of::<Registers>() as u32, from);
        bpf_loop(MAX_ARGUMENTS as u32, read_one as *mut c_void, (&raw mut reading).cast(), 0);
    }
}

extern "C" fn read_one(position: u64, Reading { thread, list }: &mut Reading) -> u64 {
    let Some(argument) = list.get(position as usize) else { return 1 };
    if argument.form == 0 {
        return 0;
    }
    let register = |word: u8| thread.registers[usize::from(word) % 64];
    let mut value = register(argument.base)
        .wrapping_add(register(argument.index) << (argument.scale % 4))
        .wrapping_add_signed(argument.offset);
    let unused = u32::from(argument.unused_bits) % 64;
    if argument.form & form::IN_MEMORY != 0 {
        let (address, bytes) = (core::mem::take(&mut value), 8 - unused / 8);
        // SAFETY: the buffer has at least that size, and the helper checks the address.
        if unsafe { bpf_copy_from_user((&raw mut value).cast(), bytes, address as *const _) } != 0 {
            return 0;
        }
    }
    value = match argument.form & form::SIGNED {
        0 => value << unused >> unused,
        _ => ((value << unused).cast_signed() >> unused).cast_unsigned(),
    };
    let Some(place) = thread.record.arguments.get_mut(position as usize) else { return 1 };
    *place = value;
    thread.record.hit.arguments |= 1 << position;

    if argument.form & (form::TEXT | form::MAYBE_TEXT) != 0 && POINTERS.contains(&value) {
        let pc = thread.registers[word::PC];
        let may_fault = argument.form & form::TEXT != 0 || value.abs_diff(pc) < NEAR;
        text::send(thread, position, value, may_fault);
    }
    0
}
