//! Reads the user stack a piece at a time.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::unwind::StackMemory;
use profiler_common::walkers::BUFFER_WORDS;

const WINDOW_BYTES: usize = 2048;

/// The aligned piece of the stack that was last read. One helper call serves many frames.
#[repr(C)]
pub struct StackWindow {
    address: u64,
    /// The piece's words, and spare ones after them so that [`Self::copy`] can read past its end.
    words: [u64; WINDOW_BYTES / 8 + BUFFER_WORDS],
}

impl StackWindow {
    /// This address is unaligned, so it matches no window.
    const EMPTY: u64 = 1;

    /// Discards what was read, which belongs to an earlier sample.
    #[inline(always)]
    pub fn forget(&mut self) {
        self.address = Self::EMPTY;
    }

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
