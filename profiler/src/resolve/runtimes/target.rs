//! Reads numbers and strings from a process. Every read may fail, or give what the process has
//! just scribbled there.

use std::cell::RefCell;

use profiler_common::walkers::Memory;
use rustc_hash::FxHashMap;
use zerocopy::{FromBytes, IntoBytes};

use crate::resolve::host::TargetMemory;

const PAGE_BYTES: usize = 4096;
const MAX_PAGES: usize = 256;

/// It keeps the pages that it has read until [`Target::forget`], as neighbours are read together.
pub struct Target {
    memory: Box<dyn TargetMemory>,
    pages: RefCell<FxHashMap<u64, Option<Box<[u8]>>>>,
}

impl Target {
    pub fn new(memory: Box<dyn TargetMemory>) -> Self {
        Self { memory, pages: RefCell::default() }
    }

    pub fn forget(&self) {
        self.pages.borrow_mut().clear();
    }

    pub fn fill(&self, mut address: u64, mut into: &mut [u8]) -> Option<()> {
        let mut pages = self.pages.borrow_mut();
        while !into.is_empty() {
            if pages.len() >= MAX_PAGES {
                pages.clear();
            }
            let offset = address as usize % PAGE_BYTES;
            let page = pages.entry(address - offset as u64).or_insert_with_key(|&start| {
                let mut page = Box::from(vec![0; PAGE_BYTES]);
                self.memory.fill(start, &mut page).then_some(page)
            });
            let piece = into.split_off_mut(..into.len().min(PAGE_BYTES - offset))?;
            piece.copy_from_slice(&page.as_ref()?[offset..][..piece.len()]);
            address = address.checked_add(piece.len() as u64)?;
        }
        Some(())
    }

    pub fn get<T: FromBytes + IntoBytes>(&self, base: u64, offset: u64) -> Option<T> {
        let mut value = T::new_zeroed();
        self.fill(base.checked_add(offset)?, value.as_mut_bytes()).map(|()| value)
    }

    /// As [`Self::get`], from the process as it is now.
    pub fn get_now<T: FromBytes + IntoBytes>(&self, address: u64) -> Option<T> {
        let mut value = T::new_zeroed();
        self.memory.fill(address, value.as_mut_bytes()).then_some(value)
    }

    pub fn word(&self, base: u64, offset: u64) -> Option<u64> {
        self.get(base, offset)
    }

    /// `None` for null.
    pub fn pointer(&self, base: u64, offset: u64) -> Option<u64> {
        self.word(base, offset).filter(|&it| it != 0)
    }

    /// `None` if there are more than `most`.
    pub fn list<T: FromBytes + IntoBytes>(
        &self,
        address: u64,
        count: u64,
        most: u64,
    ) -> Option<Vec<T>> {
        let mut items =
            Vec::from_iter((0..(count <= most).then_some(count)?).map(|_| T::new_zeroed()));
        self.fill(address, items.as_mut_bytes()).map(|()| items)
    }

    /// The C string that a pointer at this place leads to, or its first 200 bytes.
    pub fn c_string(&self, base: u64, offset: u64) -> Option<String> {
        let start = self.pointer(base, offset)?;
        let bytes = (0..200).map_while(|at| self.get::<u8>(start, at).filter(|&it| it != 0));
        Some(crate::text::from_bytes(&Vec::from_iter(bytes)))
    }
}

impl Memory for &Target {
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool {
        self.fill(address, into.as_mut_bytes()).is_some()
    }
}
