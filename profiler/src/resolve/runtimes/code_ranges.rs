//! What a runtime has said of its code, by address. Later code takes the place of all that it touches.

use std::collections::BTreeMap;
use std::ops::Range;

/// Once the entries take this much memory, new code goes unnamed.
const MAX_BYTES: usize = 128 << 20;
const ENTRY_BYTES: usize = 64;

pub struct CodeRanges<T> {
    /// Each entry's end, the memory that it takes and its value, by its start.
    entries: BTreeMap<u64, (u64, usize, T)>,
    bytes: usize,
}

impl<T> Default for CodeRanges<T> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), bytes: 0 }
    }
}

impl<T> CodeRanges<T> {
    /// `bytes` is the memory that `value` points to.
    pub fn insert(&mut self, addresses: Range<u64>, value: T, bytes: usize) {
        while let Some((&start, &(end, ..))) = self.entries.range(..addresses.end).next_back()
            && end > addresses.start
        {
            self.remove(start);
        }
        if !self.is_full() {
            self.bytes += ENTRY_BYTES + bytes;
            self.entries.insert(addresses.start, (addresses.end, bytes, value));
        }
    }

    pub fn remove(&mut self, start: u64) -> Option<(T, usize)> {
        let (_, bytes, value) = self.entries.remove(&start)?;
        self.bytes -= ENTRY_BYTES + bytes;
        Some((value, bytes))
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES
    }

    /// The entry around an address, and the address's offset in it.
    pub fn at(&self, address: u64) -> Option<(&T, u64)> {
        let (start, (end, _, value)) = self.entries.range(..=address).next_back()?;
        (address < *end).then_some((value, address - start))
    }
}
