//! Finds the blob of HotSpot's code cache that holds an address.

use super::Jvm;
use crate::walkers::Memory;

/// A heap's map has a byte for each segment, which says how far back to go towards its block's start.
const FREE_SEGMENT: u64 = 0xff;
/// Each goes back up to 254 segments, so this is enough for a blob of some hundreds of kilobytes.
const MAX_HOPS: usize = 12;
/// Room for a block's header and the largest header of a blob.
pub const HEADER_WORDS: usize = 56;

shared! {
    /// Where the fields of a compiled method are, in bytes from the start of its block.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Layout {
        /// Where the blob itself starts. Its offsets count from there.
        pub blob: u16,
        pub is_used: u16,
        pub header_bytes: u16,
        /// What that field holds in a compiled method, and in no other blob.
        pub method_header_bytes: u16,
        pub code_start: u16,
        pub code_end: u16,
        /// Before Java 23 those two are pointers, and from then on offsets.
        pub has_pointers: u16,
        pub frame_words: u16,
        pub frame_complete: u16,
        pub stubs: u16,
        pub original_pc: u16,
        pub compile_id: u16,
    }
}

/// A compiled method or a stub.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Blob {
    pub block: u64,
    pub code_start: u64,
    pub code_end: u64,
    /// Before this address the frame is still being built.
    pub frame_complete: u64,
    /// A method's own code ends here. Its handlers, and its ways into the interpreter, follow.
    pub stubs: u64,
    /// With the return address. It is 0 in stubs that do not say.
    pub frame_bytes: u32,
    /// Where in its frame a method that was deoptimised keeps its true return address.
    pub original_pc: u32,
    /// No two methods of a JVM have the same. It is 0 for a stub.
    pub compile_id: u32,
    pub is_method: u32,
}

/// The start of the block around `address`, if the heap's map has one.
#[inline(always)]
pub fn block_around(jvm: &Jvm, address: u64, memory: &mut impl Memory) -> Option<u64> {
    let heap = jvm.heaps.iter().find(|it| (it.start..it.end).contains(&address))?;
    let mut segment = (address - heap.start) >> (jvm.segment_bits % 16);
    for _ in 0..MAX_HOPS {
        let (place, mut word) = (heap.map.wrapping_add(segment), [0]);
        if !memory.read(place & !7, &mut word) {
            return None;
        }
        match word[0] >> (8 * (place & 7)) & 0xff {
            0 => return Some(heap.start.wrapping_add(segment << (jvm.segment_bits % 16))),
            FREE_SEGMENT => return None,
            back => segment = segment.wrapping_sub(back),
        }
    }
    None
}

/// The bytes from `offset` on. No field of a header lies across two of its words.
#[inline(always)]
pub fn field(header: &[u64; HEADER_WORDS], offset: u16) -> u64 {
    // Without `black_box`, the compiler drops the bound that the verifier needs.
    let word = core::hint::black_box(usize::from(offset) / 8).min(HEADER_WORDS - 1);
    header[word] >> (8 * (offset % 8))
}

impl Blob {
    /// Returns whether the block is in use, and its code holds `address`.
    #[inline(always)]
    pub fn load(
        &mut self,
        (block, address): (u64, u64),
        header: &[u64; HEADER_WORDS],
        layout: &Layout,
    ) -> bool {
        let (blob, int) = (block.wrapping_add(layout.blob.into()), |at| field(header, at) as u32);
        let place = |at| match layout.has_pointers {
            0 => blob.wrapping_add(int(at).into()),
            _ => field(header, at),
        };
        (self.block, self.code_start, self.code_end) =
            (block, place(layout.code_start), place(layout.code_end));
        // It is -1 for a frame that is never complete, and has 16 bits in newer releases.
        let complete = int(layout.frame_complete) as i16;
        self.frame_complete = self.code_start.wrapping_add(complete as u32 as u64);
        self.frame_bytes = (int(layout.frame_words) as i32).max(0).cast_unsigned().wrapping_mul(8);
        self.is_method = (int(layout.header_bytes) as u16 == layout.method_header_bytes).into();
        self.stubs = blob.wrapping_add(int(layout.stubs).into());
        self.original_pc = int(layout.original_pc);
        self.compile_id = int(layout.compile_id) & self.is_method.wrapping_neg();
        int(layout.is_used) as u8 == 1 && (self.code_start..self.code_end).contains(&address)
    }
}
