//! What the side walks of Ruby, PHP and Perl share.
//!
//! A frame's names are several pointers away, and may be freed before user space could read them.
//! So the walk itself finds them, and a frame's identity is their hash. That is too slow for every
//! frame of every sample, so a cache maps a cheap fingerprint of a frame to its word.

use super::{Memory, Step, mix, part, word};
use crate::records::SampleHeader;

/// The most steps that describing one frame may take.
pub const MAX_DESCRIBING_STEPS: u32 = 1024;
const TEXT_WORDS: usize = 128;
/// A longer name or path is cut.
pub const LONGEST_TEXT: u64 = 8 * TEXT_WORDS as u64 - 1;
const CACHE_BITS: u32 = 9;
/// A fingerprint holds for about 130 ms, which limits the harm if one ever outlives its frame's code.
const FRESH_NANOS_BITS: u32 = 27;

/// The bits of [`Description::detail`].
pub mod detail {
    /// The function is written in C, and has no file.
    pub const IS_NATIVE: u32 = 1;
    /// Ruby's method belongs to the class itself, and not to its instances.
    pub const IS_SINGLETON: u32 = 2;
    /// PHP's generator is in a `yield from`. A walk has a series of these outermost first.
    pub const IS_DELEGATING: u32 = 4;
    /// The function has no name of its own.
    pub const IS_CLOSURE: u32 = 8;
    /// The function's first line is above these bits, if it is known.
    pub const FLAG_BITS: u32 = 8;
}

/// What a walk knows of its thread.
#[derive(Clone, Copy)]
pub struct Thread {
    pub image: u64,
    pub time: u64,
    pub pointer: u64,
    /// Where it was interrupted, and the registers in which interpreters keep their places.
    pub pc: u64,
    pub r12: u64,
    pub r13: u64,
    pub r15: u64,
}

impl Thread {
    #[inline(always)]
    pub fn of(sample: &SampleHeader, pointer: u64, pc: u64) -> Self {
        // The native walk leaves these as they were.
        let [.., r12, r13, _, r15] = sample.cursor.registers;
        Self { image: sample.image, time: sample.time, pointer, pc, r12, r13, r15 }
    }
}

/// The kernel cannot read a page that the process has not touched since it was forked, if that is
/// shared or a file's. An anchor with these bits follows the frame, and has user space read its text.
pub mod unread {
    pub const FLAG: u64 = 1 << 61;
    pub const ADDRESS_BITS: u32 = 47;
    /// The text's most bytes come above its address, and then which part it is.
    pub const PART_SHIFT: u32 = ADDRESS_BITS + 10;
}

shared! {
    /// Text that ends at a NUL, or else after so many bytes.
    #[derive(Clone, Copy, Default)]
    pub struct Text {
        pub address: u64,
        pub bytes: u64,
    }
}

impl Text {
    #[inline(always)]
    pub fn until_nul(address: u64) -> Self {
        Self { address, bytes: LONGEST_TEXT }
    }

    #[inline(always)]
    fn unread(self, part: u64) -> u64 {
        let place = (self.bytes & LONGEST_TEXT) << unread::ADDRESS_BITS
            | (self.address % (1 << unread::ADDRESS_BITS));
        word::ANCHOR | unread::FLAG | part << unread::PART_SHIFT | place
    }

    /// The part and the text of an [`unread`] anchor.
    pub fn of_unread(word: u64) -> (usize, Self) {
        let text = Self {
            address: word % (1 << unread::ADDRESS_BITS),
            bytes: word >> unread::ADDRESS_BITS & LONGEST_TEXT,
        };
        ((word >> unread::PART_SHIFT & 3) as usize % part::COUNT, text)
    }
}

shared! {
    #[derive(Clone, Copy, Default)]
    pub struct Description {
        /// By [`part`]. A frame need not have them all.
        pub texts: [Text; part::COUNT],
        pub detail: u32,
        /// The line, or for a C method of Ruby's the low bits of its function's address.
        pub position: u32,
    }
}

pub enum Next {
    /// A frame, with a number that changes whenever its description would. 0 says that there is none.
    Frame(u64),
    /// A frame whose function is at this address, which cannot be read until user space has done so.
    Unread(u64),
    /// A word that is no frame.
    Anchor(u64),
    Skip,
    End,
    Unreadable,
}

impl Next {
    /// The frames since the last such anchor are run by one call of the interpreter's loop.
    pub const END_OF_RUN: Self = Self::Anchor(word::ANCHOR | word::ENDS_RUN);
}

pub enum Progress {
    More,
    Done,
}

/// One interpreter's frames. It holds only integers, so that the kernel can keep it in a map.
pub trait Frames {
    /// Where a process's interpreter is, and how it is laid out.
    type Interpreter: Copy;

    fn interpreter(&mut self) -> &mut Self::Interpreter;

    /// Returns whether the thread has frames.
    fn begin(&mut self, thread: &Thread, memory: &mut impl Memory) -> bool;

    fn next(&mut self, memory: &mut impl Memory) -> Next;

    /// Takes one step in describing the last frame. `None` if that is not as it should be.
    fn describe(&mut self, into: &mut Description, memory: &mut impl Memory) -> Option<Progress>;
}

pub trait TextMemory: Memory {
    /// Copies the text, and returns its length. `into` has room for a NUL after it.
    fn read_text(&mut self, text: Text, into: &mut TextBuffer) -> Option<u64>;

    /// The kernel runs this in `bpf_loop`, so the verifier need not unroll it.
    #[inline(always)]
    fn describe<F: Frames>(&mut self, walker: &mut Walker<F>) {
        (0..MAX_DESCRIBING_STEPS).all(|_| walker.take_describing_step(self));
    }
}

pub type TextBuffer = [u64; TEXT_WORDS];

mod stage {
    pub const FINDING: u64 = 0;
    pub const HASHING: u64 = 1;
    pub const DONE: u64 = 2;
}

#[repr(C)]
#[cfg_attr(feature = "user", derive(zerocopy::FromZeros))]
pub struct Walker<F> {
    pub frames: F,
    pub description: Description,
    hash: u64,
    seed: u64,
    stage: u64,
    next_text: u64,
    /// How many words of the last text are still to be hashed.
    words_left: u64,
    /// The [`unread`] anchors that are to follow the last frame, and how many they are.
    unread: [u64; 4],
    unread_count: u64,
    text: TextBuffer,
    /// A direct-mapped cache, of fingerprints and words.
    cache: [[u64; 2]; 1 << CACHE_BITS],
}

impl<F: Frames> Walker<F> {
    /// Returns whether the thread has frames.
    #[inline(always)]
    pub fn begin(&mut self, thread: &Thread, memory: &mut impl Memory) -> bool {
        self.seed = mix(mix(0, &thread.image), &(thread.time >> FRESH_NANOS_BITS));
        self.unread_count = 0;
        self.frames.begin(thread, memory)
    }

    #[inline(always)]
    pub fn identity(&self) -> u64 {
        self.hash >> (word::POSITION_BITS + 1)
    }

    #[inline(always)]
    pub fn step(&mut self, memory: &mut impl TextMemory) -> Step {
        if self.unread_count != 0 {
            self.unread_count -= 1;
            return Step::Word(self.unread[self.unread_count as usize % 4]);
        }
        let key = match self.frames.next(memory) {
            Next::Unread(address) => {
                (self.unread[0], self.unread_count) = (Text { address, bytes: 1 }.unread(0), 1);
                return Step::Word(word::UNKNOWN);
            }
            Next::Frame(0) => 0,
            Next::Frame(fingerprint) => mix(self.seed, &fingerprint) | 1,
            Next::Anchor(word) => return Step::Word(word),
            Next::Skip => return Step::Skip,
            Next::End => return Step::End,
            Next::Unreadable => return Step::Unreadable,
        };
        let slot = (key >> (64 - CACHE_BITS)) as usize;
        if key != 0 && self.cache[slot][0] == key {
            return Step::Word(self.cache[slot][1]);
        }
        (self.description, self.stage) = (Description::default(), stage::FINDING);
        memory.describe(self);
        if self.stage != stage::DONE {
            return Step::Word(word::UNKNOWN);
        }
        let position = u64::min(self.description.position.into(), word::NO_POSITION);
        let word = self.identity() << word::POSITION_BITS | position;
        self.cache[slot] = [if self.unread_count == 0 { key } else { 0 }, word];
        Step::NewCode(word)
    }

    /// Returns whether to go on.
    #[inline(always)]
    pub fn take_describing_step(&mut self, memory: &mut impl TextMemory) -> bool {
        if self.stage == stage::FINDING {
            let progress = self.frames.describe(&mut self.description, memory);
            if matches!(progress, Some(Progress::Done)) {
                (self.stage, self.next_text, self.words_left) = (stage::HASHING, 0, 0);
                self.hash = mix(1, &self.description.detail.into());
            }
            return progress.is_some();
        } else if self.words_left != 0 {
            self.words_left -= 1;
            self.hash = mix(self.hash, &self.text[self.words_left as usize % TEXT_WORDS]);
            return true;
        }
        let Some(text) = self.description.texts.get_mut(self.next_text as usize) else {
            self.stage = stage::DONE;
            return false;
        };
        self.next_text += 1;
        if text.bytes != 0 {
            let bytes = memory.read_text(*text, &mut self.text).unwrap_or_else(|| {
                self.unread[self.unread_count as usize % 4] = text.unread(self.next_text - 1);
                self.unread_count += 1;
                0
            });
            // What follows the text in its last word is left from an earlier one.
            self.text[bytes as usize / 8 % TEXT_WORDS] &= (1 << (bytes % 8 * 8)) - 1;
            (text.bytes, self.words_left) = (bytes, bytes / 8 + 1);
        }
        self.hash = mix(self.hash, &text.bytes);
        true
    }
}

/// Reads `N` words, or gives `None`.
#[inline(always)]
pub fn words<const N: usize>(address: u64, memory: &mut impl Memory) -> Option<[u64; N]> {
    let mut words = [0; N];
    memory.read(address, &mut words).then_some(words)
}

/// Returns whether the flag was set, and clears it.
#[inline(always)]
pub fn take(flag: &mut u64) -> bool {
    core::mem::take(flag) != 0
}
