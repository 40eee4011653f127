//! Reads the records of one ring, whatever its bytes are, and notices those that are missing.

use super::layout::BLOCK_WORDS;
use super::record::{Op, Record};
use super::ring::{Excerpt, block_start};

#[derive(Debug, Default)]
pub struct Decoder {
    position: u64,
    /// Of the next record.
    sequence: u64,
    /// Whether the last context holds at `position`.
    has_context: bool,
}

#[derive(Debug)]
pub enum Item<'a> {
    /// The number of records that are missing here.
    Gap(u64),
    /// With its time.
    Record(u64, Record<'a>),
}

impl Decoder {
    pub fn position(&self) -> u64 {
        self.position
    }

    /// How many records have been passed, the missing ones included.
    pub fn sequence(&self) -> u64 {
        self.sequence
    }

    /// Call this before reading each excerpt.
    pub fn turn_to(&mut self, excerpt: &Excerpt) {
        self.has_context &= excerpt.start == self.position;
        self.position = excerpt.start;
    }

    /// The next item, which stays the next until [`Decoder::pass`].
    #[inline]
    pub fn peek<'a>(&mut self, excerpt: &'a Excerpt) -> Option<Item<'a>> {
        while self.position < excerpt.end() {
            let bytes = &excerpt.bytes[8 * (self.position - excerpt.start) as usize..];
            match Record::decode(bytes) {
                Some((time, record)) if record.op == Op::Context => {
                    return Some(match record.operands[2] {
                        sequence if sequence == self.sequence => Item::Record(time, record),
                        // Only a scribble makes it go back, and that has cost something.
                        sequence => Item::Gap(sequence.checked_sub(self.sequence).unwrap_or(1)),
                    });
                }
                Some((time, record)) if self.has_context => {
                    return Some(Item::Record(time, record));
                }
                _ => {
                    self.position = block_start(self.position) + BLOCK_WORDS;
                    self.has_context = false;
                }
            }
        }
        None
    }

    #[inline]
    pub fn pass(&mut self, item: &Item, excerpt: &Excerpt) {
        match item {
            Item::Gap(_) => {
                let bytes = &excerpt.bytes[8 * (self.position - excerpt.start) as usize..];
                self.sequence = Record::decode(bytes).map_or(0, |(_, context)| context.operands[2]);
            }
            Item::Record(_, record) => {
                self.position += record.words() as u64;
                self.sequence = self.sequence.wrapping_add(u64::from(record.op != Op::Context));
                self.has_context = true;
            }
        }
    }

    pub fn next<'a>(&mut self, excerpt: &'a Excerpt) -> Option<Item<'a>> {
        self.peek(excerpt).inspect(|item| self.pass(item, excerpt))
    }
}
