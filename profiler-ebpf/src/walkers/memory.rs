//! The current process's memory, as walkers read it.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::walkers::Memory;

use crate::window::StackWindow;

pub struct UserMemory<'a>(pub &'a mut StackWindow);

/// Reads memory that is not on a stack, and so bypasses the window.
pub struct Heap;

impl Memory for Heap {
    #[inline(always)]
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        let bytes = size_of_val(into) as u32;
        // SAFETY: the buffer has the given size, and the helper checks the address.
        unsafe { bpf_probe_read_user(into.as_mut_ptr().cast(), bytes, address as *const _) == 0 }
    }
}

impl Memory for UserMemory<'_> {
    #[inline(always)]
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        Heap.read(address, into)
    }

    #[inline(always)]
    fn read_from_stack<const ROOM: usize>(
        &mut self,
        address: u64,
        into: &mut [u64; ROOM],
        words: usize,
    ) -> bool {
        self.0.copy(address, into, words) || self.read(address, &mut into[..words])
    }
}
