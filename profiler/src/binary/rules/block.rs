//! Compiles the rules for one block of a file, from whichever source covers each address.

use std::ops::Range;

use profiler_common::unwind::{BLOCK_BYTES, Rule};

use super::{cfi, uncovered};
use crate::binary::elf::{Fde, Image, Region};

/// The most segments that are compiled for one block, as each may cover the whole of it again.
const MAX_SEGMENTS: usize = 8;

/// Collects the rows of a block, given rules by address in rising order.
pub struct Rows {
    /// Rules by offset in the block. The offsets rise strictly, from 0.
    pub rows: Vec<(u16, Rule)>,
    /// How many instructions were read for want of unwind information.
    pub decoded: usize,
    /// The part of a segment that lies in the block.
    pub addresses: Range<u64>,
    offset_of_start: u64,
}

impl Rows {
    /// `rule` holds from `address` until the next one.
    pub fn push(&mut self, address: u64, rule: Rule) {
        if address >= self.addresses.end {
            return;
        }
        let offset = (self.offset_of_start + address.saturating_sub(self.addresses.start)) as u16;
        // Damaged entries can overlap, and the later one wins.
        while self.rows.pop_if(|(last, _)| *last >= offset).is_some() {}
        if self.rows.last().is_none_or(|(_, last)| *last != rule) {
            self.rows.push((offset, rule));
        }
    }
}

pub fn compile(image: Option<&Image>, number: u64) -> Rows {
    let block = number * BLOCK_BYTES..(number + 1) * BLOCK_BYTES;
    let mut rows =
        Rows { rows: vec![(0, Rule::UNUSABLE)], decoded: 0, addresses: 0..0, offset_of_start: 0 };
    let Some(image) = image else { return rows };
    let in_block = |it: &Region| it.offsets.start.max(block.start)..it.offsets.end.min(block.end);
    for segment in image.code_segments().filter(|it| !in_block(it).is_empty()).take(MAX_SEGMENTS) {
        let offsets = in_block(segment);
        let address = segment.address + (offsets.start - segment.offsets.start);
        rows.offset_of_start = offsets.start - block.start;
        rows.addresses = Region { offsets, address }.addresses();
        compile_segment(image, segment.addresses(), &mut rows);
    }
    rows
}

/// The rule at an offset in a generated function, whose table is the first in `eh_frame`.
pub fn rule_in_generated(eh_frame: &[u8], offset: u64) -> Option<Rule> {
    let fde = Fde::first_in(eh_frame)?;
    let address =
        fde.addresses.start.checked_add(offset).filter(|it| fde.addresses.contains(it))?;
    let mut rows =
        Rows { rows: Vec::new(), decoded: 0, addresses: address..address + 1, offset_of_start: 0 };
    cfi::push_rules(&fde, &mut cfi::Context::new(), &mut rows);
    rows.rows.pop().map(|it| it.1).filter(|&it| it != Rule::UNUSABLE)
}

fn compile_segment(image: &Image, segment: Range<u64>, rows: &mut Rows) {
    let mut context = cfi::Context::new();
    let mut covered_to = segment.start;
    let is_in_plt = |address| image.plt_sections.iter().any(|s| s.addresses().contains(&address));
    for fde in image.fdes_from(rows.addresses.start) {
        // Go's entries do not say where it changes stacks.
        let is_go = image.go().is_some_and(|go| go.text.contains(&fde.addresses.start));
        if is_go || is_in_plt(fde.addresses.start) {
            continue;
        }
        if fde.addresses.start > rows.addresses.start {
            uncovered::push_rules(image, covered_to..fde.addresses.start.min(segment.end), rows);
        }
        if fde.addresses.start >= rows.addresses.end {
            return;
        }
        if image.entry == Some(fde.addresses.start) {
            rows.push(fde.addresses.start, Rule::ROOT);
        } else {
            cfi::push_rules(&fde, &mut context, rows);
        }
        covered_to = fde.addresses.end.max(segment.start);
    }
    uncovered::push_rules(image, covered_to..segment.end, rows);
}
