//! The order of writes and reads in a ring, which has one writer that never waits for a reader.
//!
//! Positions count words from the first one ever written. No record crosses the end of a block.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::layout::{BLOCK_WORDS, RING_WORDS};
use super::sync::{AtomicU64, fence};

pub type Words = [AtomicU64; RING_WORDS as usize];

#[derive(Clone, Copy)]
pub struct Writer<'a> {
    words: &'a Words,
    head: &'a AtomicU64,
    position: u64,
    block_end: u64,
}

impl<'a> Writer<'a> {
    /// Carries on from the ring's last writer.
    pub fn new(words: &'a Words, head: &'a AtomicU64) -> Self {
        let position = head.load(Acquire) % (1 << 62);
        Self { words, head, position, block_end: position.next_multiple_of(BLOCK_WORDS) }
    }

    #[inline(always)]
    pub fn has_room(&self, words: usize) -> bool {
        self.position + words as u64 <= self.block_end
    }

    pub fn begin_block(&mut self) {
        if self.has_room(1) {
            self.put(0);
        }
        self.position = self.block_end;
        self.block_end += BLOCK_WORDS;
        self.publish();
        // A reader that sees any word of the new block then also sees that the head is in it.
        fence(Release);
    }

    #[inline(always)]
    pub fn put(&mut self, word: u64) {
        self.words[(self.position % RING_WORDS) as usize].store(word, Relaxed);
        self.position += 1;
    }

    /// Takes the position of a copy of itself that has stayed in the same block.
    #[inline(always)]
    pub fn catch_up(&mut self, copy: &Self) {
        self.position = copy.position;
    }

    #[inline(always)]
    pub fn publish(&self) {
        self.head.store(self.position, Release);
    }
}

/// Whole records, as they were written.
#[derive(Debug, Default)]
pub struct Excerpt {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Excerpt {
    pub fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64 / 8
    }
}

pub fn block_start(position: u64) -> u64 {
    position - position % BLOCK_WORDS
}

/// Copies what has been written from `position` on. If some of that is overwritten, or there is
/// more than about `limit` words, the excerpt starts later, at a block. `read` fills a buffer from
/// an index into the ring.
pub fn copy_from(
    head: &AtomicU64,
    position: u64,
    limit: u64,
    mut read: impl FnMut(u64, &mut [u8]),
) -> Excerpt {
    let load_head = |order| head.load(order) % (1 << 62);
    let oldest = |head: u64, size: u64| (block_start(head) + BLOCK_WORDS).saturating_sub(size);
    let end = load_head(Acquire);
    let size = limit.next_multiple_of(BLOCK_WORDS).clamp(BLOCK_WORDS, RING_WORDS);
    // A head that goes back has been scribbled on.
    let start = if end < position { block_start(end) } else { position.max(oldest(end, size)) };

    let mut bytes = vec![0; 8 * (end - start) as usize];
    let before_wrap = (RING_WORDS - start % RING_WORDS).min(end - start);
    let (first, second) = bytes.split_at_mut(8 * before_wrap as usize);
    read(start % RING_WORDS, first);
    read(0, second);

    fence(Acquire);
    let intact = oldest(load_head(Relaxed), RING_WORDS).max(start);
    bytes.drain(..8 * (intact.min(end) - start) as usize);
    Excerpt { start: intact, bytes }
}

/// A `read` for [`copy_from`], where the ring is mapped.
pub fn read_mapped(words: &Words, index: u64, into: &mut [u8]) {
    for (bytes, word) in into.as_chunks_mut().0.iter_mut().zip(&words[index as usize..]) {
        *bytes = word.load(Relaxed).to_le_bytes();
    }
}
