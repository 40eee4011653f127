//! The executable mappings of one process.
//!
//! The kernel reports no unmapping, so a mapping stays until another takes its place. That is
//! harmless, because nothing runs in an unmapped range. `remapping` finds what else goes unreported.

use std::ops::Range;
use std::sync::Arc;

use profiler_common::unwind::Rule;

use crate::binary::CodeFile;
use crate::model::{FileOffset, Nanos};

/// Code that replaced other code is kept from the kernel this long. A program that keeps swapping
/// libraries is then unwound in user space, which always knows which one was there.
const QUARANTINE: Nanos = Nanos::from_millis(2000);

#[derive(Clone, Debug)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    /// The offset of `start` in the file.
    pub file_offset: u64,
    /// The mapped file, or `None` for generated code.
    pub file: Option<Arc<CodeFile>>,
    /// A sample from before this time saw something else here.
    pub since: Nanos,
    /// `/proc` no longer listed it at this time, so a later sample saw something else here.
    pub gone_at: Option<Nanos>,
    /// The process has copied the file's code into memory of its own.
    pub is_copy: bool,
    pub(super) publishable_from: Nanos,
    /// The first generation of the kernel's list that held this mapping. Every later one does too.
    pub generation: Option<u32>,
}

impl Mapping {
    pub fn new(
        range: Range<u64>,
        file_offset: u64,
        file: Option<Arc<CodeFile>>,
        since: Nanos,
    ) -> Self {
        let (start, end) = (range.start, range.end);
        Self {
            start,
            end,
            file_offset,
            file,
            since,
            gone_at: None,
            is_copy: false,
            publishable_from: Nanos(0),
            generation: None,
        }
    }

    pub fn offset_of(&self, address: u64) -> FileOffset {
        FileOffset(self.file_offset.wrapping_add(address.wrapping_sub(self.start)))
    }

    pub fn address_at(&self, FileOffset(offset): FileOffset) -> Option<u64> {
        let distance = offset.checked_sub(self.file_offset)?;
        self.start.checked_add(distance).filter(|&address| address < self.end)
    }

    pub fn is_publishable(&self, time: Nanos) -> bool {
        self.publishable_from <= time
    }

    pub fn shows_same_code(&self, other: &Self) -> bool {
        match (&self.file, &other.file) {
            (Some(mine), Some(theirs)) => {
                Arc::ptr_eq(mine, theirs) && self.offset_of(other.start).0 == other.file_offset
            }
            (mine, theirs) => mine.is_none() && theirs.is_none(),
        }
    }

    pub fn slice(&self, start: u64, end: u64) -> Option<Self> {
        let (start, end) = (start.max(self.start), end.min(self.end));
        (start < end).then(|| Self {
            start,
            end,
            file_offset: self.offset_of(start).0,
            ..self.clone()
        })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Change {
    /// The kernel's list has other code where the new mapping is.
    pub kernel_is_outdated: bool,
    /// Other code was there before.
    pub replaced_code: bool,
}

#[derive(Clone, Debug, Default)]
pub struct AddressSpace {
    /// The mappings are sorted by address, and do not overlap.
    mappings: Vec<Mapping>,
    /// Only user space has those rules, so the kernel is not told of such code, and hands its stacks over.
    pub generated_code_has_rules: bool,
    /// The rule that the kernel is told for generated code, if that is not to use the frame pointer.
    pub jit_rule: Option<Rule>,
}

impl AddressSpace {
    pub fn rule_for_generated(&self) -> Rule {
        self.jit_rule.unwrap_or(Rule::FRAME_POINTER)
    }

    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.start <= address)
    }

    pub fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    pub fn mappings_mut(&mut self) -> &mut [Mapping] {
        &mut self.mappings
    }

    /// Returns a copy for a forked child, of which the kernel has been told nothing.
    pub fn forked(&self, time: Nanos) -> Self {
        let inherit = |old: &Mapping| Mapping { since: time, generation: None, ..old.clone() };
        Self { mappings: self.mappings.iter().map(inherit).collect(), ..Self::default() }
    }

    fn indices_of(&self, range: &Range<u64>) -> Range<usize> {
        let first = self.mappings.partition_point(|mapping| mapping.end <= range.start);
        first..self.mappings.partition_point(|mapping| mapping.start < range.end).max(first)
    }

    pub fn has_copied_code(&self) -> bool {
        self.mappings.iter().any(|it| it.is_copy)
    }

    pub fn overlapping(&self, range: &Range<u64>) -> &[Mapping] {
        &self.mappings[self.indices_of(range)]
    }

    pub fn insert(&mut self, mut new: Mapping) -> Change {
        let indices = self.indices_of(&(new.start..new.end));
        let overlapped = &self.mappings[indices.clone()];

        let replaced = || overlapped.iter().filter(|old| !old.shows_same_code(&new));
        let change = Change {
            kernel_is_outdated: replaced().any(|old| old.generation.is_some()),
            replaced_code: replaced().next().is_some(),
        };
        if change.replaced_code {
            new.publishable_from = new.since + QUARANTINE;
        }

        // What only changed its protection stays as it is, so that earlier walks remain valid.
        let mut pieces = Vec::new();
        let mut filled_to = new.start;
        for old in overlapped {
            if old.shows_same_code(&new) {
                pieces.extend(new.slice(filled_to, old.start));
                let (since, is_copy) = (old.since.min(new.since), new.is_copy);
                pieces.push(Mapping { since, is_copy, gone_at: None, ..old.clone() });
                filled_to = old.end;
            } else {
                pieces.extend(old.slice(0, new.start));
                pieces.extend(old.slice(new.end, u64::MAX));
            }
        }
        pieces.extend(new.slice(filled_to, new.end));
        pieces.sort_by_key(|piece| piece.start);
        self.mappings.splice(indices, pieces);
        change
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn files() -> [Option<Arc<CodeFile>>; 3] {
        let file = |name: &str| Some(Arc::new(CodeFile::unreadable(name.as_ref())));
        [None, file("a"), file("b")]
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn every_address_shows_the_last_mapping_over_it(
            maps in prop::collection::vec((0..24_u64, 1..12_u64, 0..3_u64, 0..3_usize), 1..16)
        ) {
            let files = files();
            let mut space = AddressSpace::default();
            let mut truth = [None; 36];
            for (start, length, shift, file) in maps {
                let range = start..start + length;
                space.insert(Mapping::new(range.clone(), start + shift, files[file].clone(), Nanos(0)));
                for address in range {
                    truth[address as usize] = Some((file, address + shift));
                }
            }
            for (address, expected) in (0..).zip(truth) {
                let found = space.find(address).map(|mapping| {
                    mapping.file.as_ref().map(|file| (Arc::as_ptr(file), mapping.offset_of(address).0))
                });
                let expected = expected
                    .map(|(file, offset)| files[file].as_ref().map(|file| (Arc::as_ptr(file), offset)));
                prop_assert_eq!(found, expected);
            }
        }
    }

    #[test]
    fn only_other_code_outdates_the_kernels_list() {
        let [_, a, b] = files();
        let mut space = AddressSpace::default();
        space.insert(Mapping::new(0..8, 0, a.clone(), Nanos(1)));
        space.mappings_mut()[0].generation = Some(1);
        assert!(!space.insert(Mapping::new(2..4, 2, a, Nanos(2))).kernel_is_outdated);
        assert_eq!(space.find(3).unwrap().generation, Some(1));

        assert!(space.insert(Mapping::new(2..4, 2, b, Nanos(3))).kernel_is_outdated);
        let swapped = space.find(3).unwrap();
        assert!(swapped.generation.is_none() && !swapped.is_publishable(Nanos(4)));
    }
}
