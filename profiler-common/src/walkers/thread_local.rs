//! Finds a thread's copy of a variable, from outside the thread. It is for x86-64.

use super::Memory;

/// How a variable is reached. "At `address`" is in the process's memory.
pub mod model {
    /// There is only one copy, at `address`.
    pub const GLOBAL: u32 = 0;
    /// The copy is `offset` from the thread pointer.
    pub const FIXED: u32 = 1;
    /// The loader has put the distance from the thread pointer at `address`.
    pub const RELOCATED: u32 = 2;
    /// At `address` are a library's number and an offset. Each thread has a vector of the libraries'
    /// blocks, with two words for each in glibc and one in musl.
    pub const GLIBC_MODULE: u32 = 3;
    pub const MUSL_MODULE: u32 = 4;
    /// At `address` is a key for `pthread_getspecific`.
    pub const GLIBC_KEY: u32 = 5;
    pub const MUSL_KEY: u32 = 6;
}

/// Offsets from the thread pointer.
const VECTOR_OF_BLOCKS: u16 = 8;
const GLIBC_FIRST_VALUE: u64 = 0x318;
const MUSL_VALUES: u16 = 0x80;
/// glibc keeps the values of later keys elsewhere.
const GLIBC_FIRST_KEYS: u64 = 32;

shared! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ThreadLocal {
        pub address: u64,
        /// This is added to what the [`model`] leads to.
        pub offset: i32,
        pub model: u32,
    }
}

impl ThreadLocal {
    /// Returns the variable's value, or 0 if the thread has no copy.
    #[inline(always)]
    pub fn read(&self, thread_pointer: u64, memory: &mut impl Memory) -> u64 {
        let first = memory.field(self.address, 0);
        let key = u64::from(first as u32);
        let place = match self.model {
            model::GLOBAL => return first,
            model::FIXED => thread_pointer,
            model::RELOCATED => thread_pointer.wrapping_add(first),
            model::GLIBC_KEY if key >= GLIBC_FIRST_KEYS => return 0,
            model::GLIBC_KEY => thread_pointer.wrapping_add(GLIBC_FIRST_VALUE + 16 * key),
            model::MUSL_KEY => memory.field(thread_pointer, MUSL_VALUES).wrapping_add(8 * key),
            model => {
                let stride = if model == model::GLIBC_MODULE { 16 } else { 8 };
                let blocks = memory.field(thread_pointer, VECTOR_OF_BLOCKS);
                let block = memory.field(blocks.wrapping_add(stride * key), 0);
                block.wrapping_add(memory.field(self.address, 8))
            }
        };
        memory.field(place.wrapping_add_signed(self.offset.into()), 0)
    }
}
