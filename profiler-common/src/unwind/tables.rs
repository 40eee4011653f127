//! The rules of every file and the mappings of every process, in arrays that user space maps.
//!
//! Words come in segments, so that they take memory only as they are needed. Each item below lies
//! within one segment. User space only appends, and links a new item in last, so the kernel reads
//! without locks:
//!
//! ```text
//! mapping list   MAPPING_WORDS words for each mapping, sorted by address
//! directory      for each BLOCK_BYTES of a file: where its block starts, or 0 if not built yet
//! block          a count, then that many rows sorted by offset, the first at offset 0
//! ```

use super::Rule;

pub const SEGMENT_WORDS: usize = 1 << 20;
pub const MAX_SEGMENTS: u32 = 4;
pub const RULE_COUNT: usize = 1 << 16;
const BLOCK_BITS: u32 = 14;
pub const BLOCK_BYTES: u64 = 1 << BLOCK_BITS;
const MAPPING_BITS: u32 = 12;
pub const MAX_MAPPINGS: usize = 1 << MAPPING_BITS;
pub const MAPPING_WORDS: usize = 7;

/// Values of [`TableMapping::directory`] for mappings that have none.
pub mod directory {
    /// The mapping's file could not be opened.
    pub const UNREADABLE: u32 = 0;
    pub const FIRST_REAL: u32 = 1;
    /// The mapping holds generated code. The low bits are the number of the one rule for all of it.
    pub const GENERATED: u32 = 1 << 31;
}

shared! {
    pub struct Tables {
        /// Each distinct rule is stored here once, and rows refer to it by index.
        pub rules: [Rule; RULE_COUNT],
        /// User space raises this number before it clears the tables.
        pub epoch: u32,
        pub padding: u32,
    }
}

shared! {
    pub struct Segment {
        pub words: [u32; SEGMENT_WORDS],
    }
}

/// From `offset` in a block until the next row, rule number `rule` applies.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub offset: u16,
    pub rule: u16,
}

impl Row {
    pub fn to_word(self) -> u32 {
        u32::from(self.offset) << 16 | u32::from(self.rule)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct TableMapping {
    pub start: u64,
    pub end: u64,
    /// The offset of `start` in the file.
    pub file_offset: u64,
    pub directory: u32,
}

impl TableMapping {
    pub fn to_words(self) -> [u32; MAPPING_WORDS] {
        let [start, end, offset] =
            [self.start, self.end, self.file_offset].map(|wide| [wide as u32, (wide >> 32) as u32]);
        [start[0], start[1], end[0], end[1], offset[0], offset[1], self.directory]
    }
}

impl Tables {
    /// The rule for `address` in the process whose mapping list starts at `first_word`.
    /// `segment` looks a segment up by its number.
    #[inline(always)]
    pub fn rule_for_address<'a>(
        &self,
        segment: impl Fn(u32) -> Option<&'a Segment>,
        (first_word, count): (u32, u32),
        address: u64,
    ) -> Option<Rule> {
        let list = segment(first_word / SEGMENT_WORDS as u32)?;
        let word_of = |index: u64| u64::from(first_word) + index * MAPPING_WORDS as u64;
        let index = last_at_most::<MAPPING_BITS>(count, address, |i| list.wide(word_of(i)));
        let at = word_of(index);
        let start = list.wide(at);
        if count == 0 || address < start || address >= list.wide(at + 2) {
            return None;
        }
        let file_offset = (address - start).wrapping_add(list.wide(at + 4));
        self.rule_in_file(segment, list.word(at + 6), file_offset)
    }

    /// The rule at `file_offset`, which must lie within what `directory` covers.
    #[inline(always)]
    pub fn rule_in_file<'a>(
        &self,
        segment: impl Fn(u32) -> Option<&'a Segment>,
        directory: u32,
        file_offset: u64,
    ) -> Option<Rule> {
        match directory {
            directory::UNREADABLE => return Some(Rule::UNUSABLE),
            directory::GENERATED.. => return Some(self.rules[directory as usize % RULE_COUNT]),
            _ => {}
        }
        let link = u64::from(directory) + (file_offset >> BLOCK_BITS);
        let block = segment(directory / SEGMENT_WORDS as u32)?.word(link);
        if block == 0 {
            return None;
        }
        let rows = segment(block / SEGMENT_WORDS as u32)?;
        let row = |index: u64| rows.word(u64::from(block) + 1 + index);
        let (count, offset) = (rows.word(block.into()), file_offset % BLOCK_BYTES);
        let index = last_at_most::<BLOCK_BITS>(count, offset, |i| (row(i) >> 16).into());
        Some(self.rules[row(index) as usize % RULE_COUNT])
    }
}

impl Segment {
    /// `index` counts from the start of the first segment.
    #[inline(always)]
    fn word(&self, index: u64) -> u32 {
        self.words[index as usize % SEGMENT_WORDS]
    }

    #[inline(always)]
    fn wide(&self, index: u64) -> u64 {
        u64::from(self.word(index)) | u64::from(self.word(index + 1)) << 32
    }
}

/// The last index below `count <= 2^BITS` whose key is at most `wanted`, or 0. Keys are below 2^63.
///
/// It has no branches, because the verifier would explore every path of a textbook search.
#[inline(always)]
fn last_at_most<const BITS: u32>(count: u32, wanted: u64, key: impl Fn(u64) -> u64) -> u64 {
    let (mut first, mut length) = (0, u64::from(count));
    for _ in 0..BITS {
        let half = length / 2;
        // Without `black_box`, the compiler turns the mask back into a branch.
        let too_high = core::hint::black_box(wanted.wrapping_sub(key(first + half)) >> 63);
        first += half & too_high.wrapping_sub(1);
        length -= half;
    }
    first
}

#[cfg(test)]
mod tests {
    use super::last_at_most;

    #[test]
    fn the_search_agrees_with_a_scan_at_every_length() {
        for count in 1..=32_u32 {
            for wanted in 0..100 {
                let expected = (0..u64::from(count)).rfind(|i| i * 3 + 2 <= wanted).unwrap_or(0);
                assert_eq!(last_at_most::<5>(count, wanted, |i| i * 3 + 2), expected);
            }
        }
    }
}
