//! Ends the stack of an allocation at the caller of the allocator.

use std::ops::Range;

use object::{Object, ObjectSymbol};
use rustc_hash::FxHashMap;

use crate::binary::{CodeFile, FileKey};
use crate::model::FileOffset;
use crate::resolve::unwind::{UserFrame, UserStack};

/// The library that is preloaded into a command.
pub const LIBRARY: &str = "librprof_heap.so";
const MAX_FILES: usize = 4096;

#[derive(Default)]
pub struct AllocatorFrames {
    /// Where each file has the forms of `operator new`.
    operators: FxHashMap<FileKey, Vec<Range<FileOffset>>>,
}

impl AllocatorFrames {
    pub fn trim(&mut self, stack: &mut UserStack) {
        // Comparing paths by their parts would take a third of the resolver's time.
        let is_ours = |it: &UserFrame| {
            it.file.as_ref().is_some_and(|file| {
                file.path.as_os_str().as_encoded_bytes().ends_with(LIBRARY.as_bytes())
            })
        };
        let count = match stack.frames.first().is_some_and(is_ours) {
            true => stack.frames.iter().rposition(is_ours).map_or(0, |depth| depth + 1),
            // A probe's stack starts in whatever called `malloc`.
            false => stack.frames.iter().take_while(|it| self.is_in_new(it)).count(),
        };
        stack.frames.drain(..count);
    }

    fn is_in_new(&mut self, frame: &UserFrame) -> bool {
        let Some(file) = &frame.file else { return false };
        if self.operators.len() >= MAX_FILES {
            self.operators.clear();
        }
        let operators = self
            .operators
            .entry(file.key)
            .or_insert_with(|| operators_in(file).unwrap_or_default());
        operators.iter().any(|it| it.contains(&frame.offset))
    }
}

fn operators_in(file: &CodeFile) -> Option<Vec<Range<FileOffset>>> {
    let (image, elf) = (file.image()?, file.image()?.elf()?);
    let is_new = |name: &[u8]| name.starts_with(b"_Znwm") || name.starts_with(b"_Znam");
    let symbols = elf
        .dynamic_symbols()
        .chain(elf.symbols())
        .filter(|it| it.is_definition() && it.name_bytes().is_ok_and(is_new));
    let range = |start: FileOffset, size: u64| start..FileOffset(start.0.saturating_add(size));
    Some(symbols.filter_map(|it| Some(range(image.offset_of(it.address())?, it.size()))).collect())
}
