//! The walkers of runtimes. The frames of HotSpot and V8 are on the native stack, so their walkers are
//! part of the native walk. An interpreter that keeps its frames beside that stack has a side walk.
//!
//! A walker reads a thread's frames through [`Memory`], so the same code runs in the kernel, on a
//! blocked thread from user space, and on saved memory in tests. A side walk gives a [`word`] for each frame,
//! and anchors that say which native frame runs them.

pub mod hotspot;
pub mod perl;
pub mod php;
pub mod python;
pub mod ruby;
pub mod script;
pub mod thread_local;
pub mod v8;

/// Each walker has a bit, by which the loader can leave it out.
pub const PYTHON: u32 = 1;
pub const HOTSPOT: u32 = 2;
pub const V8: u32 = 4;
pub const RUBY: u32 = 8;
pub const PHP: u32 = 16;
pub const PERL: u32 = 32;
pub const ALL: [(u32, &str); 6] = [
    (PYTHON, "Python"),
    (HOTSPOT, "HotSpot"),
    (V8, "V8"),
    (RUBY, "Ruby"),
    (PHP, "PHP"),
    (PERL, "Perl"),
];

/// The state of every side walk. The kernel keeps one for each CPU.
#[repr(C)]
pub struct Walkers {
    pub python_interpreter: python::Interpreter,
    pub python: python::Walker,
    pub ruby: script::Walker<ruby::RubyFrames>,
    pub php: script::Walker<php::PhpFrames>,
    pub perl: script::Walker<perl::PerlFrames>,
}

/// The most frames and anchors in one walk.
pub const MAX_WORDS: usize = 3072;
/// The most steps in one walk, since not every step gives a word.
pub const MAX_STEPS: u32 = 4 * MAX_WORDS as u32;
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
/// The most words that a walker reads from the stack at once.
pub const BUFFER_WORDS: usize = 16;
const SENT_CODE_SLOTS: usize = 1 << 16;

/// A walk gives words, innermost first. A frame's word has its code's identity above its position.
pub mod word {
    /// Marks an anchor, whose low bits are an address in the evaluation loop's C frame, or 0.
    pub const ANCHOR: u64 = 1 << 63;
    /// The anchor ends a run of frames.
    pub const ENDS_RUN: u64 = 1 << 62;
    pub const POSITION_BITS: u32 = 16;
    /// A position is 0 before the first instruction, and this if it is out of reach.
    pub const NO_POSITION: u64 = (1 << POSITION_BITS) - 1;
    /// A frame that could not be described.
    pub const UNKNOWN: u64 = 0;
}

/// The objects that describe a code object.
pub mod part {
    pub const NAME: usize = 0;
    pub const FILE: usize = 1;
    /// The third part is Python's table of lines, or the others' class or package.
    pub const LINES: usize = 2;
    pub const SCOPE: usize = 2;
    pub const COUNT: usize = 3;
    /// A [`super::PartHeader`] is followed by room for either this many bytes or [`LONGEST`].
    pub const SHORT: usize = 512;
    pub const LONGEST: usize = 16384;
}

shared! {
    /// The bytes of a [`part`] follow. All three parts come before any sample that needs them.
    #[derive(Clone, Copy, Debug)]
    pub struct PartHeader {
        pub kind: u32,
        pub part: u32,
        pub identity: u64,
        /// Python's first line, or the others' [`script::detail`].
        pub detail: u32,
        pub bytes: u32,
    }
}

shared! {
    /// A direct-mapped cache of the identities of the code objects that have been described.
    pub struct SentCodes {
        pub identities: [u64; SENT_CODE_SLOTS],
    }
}

impl SentCodes {
    #[inline(always)]
    pub fn slot(&mut self, identity: u64) -> &mut u64 {
        &mut self.identities[identity as usize % SENT_CODE_SLOTS]
    }
}

pub trait Memory: Sized {
    /// Fills `into` from `address`, and returns whether all of it could be read.
    fn read(&mut self, address: u64, into: &mut [u64]) -> bool;

    /// Reads memory whose neighbours are likely to be read next. Past the first `words`, anything
    /// may be written to `into`.
    #[inline(always)]
    fn read_from_stack<const ROOM: usize>(
        &mut self,
        address: u64,
        into: &mut [u64; ROOM],
        words: usize,
    ) -> bool {
        self.read(address, &mut into[..words])
    }

    /// Returns the word at `offset` in `object`, or 0 if it cannot be read.
    #[inline(always)]
    fn field(&mut self, object: u64, offset: u16) -> u64 {
        let mut value = [0];
        if self.read(object.wrapping_add(offset.into()), &mut value) { value[0] } else { 0 }
    }
}

pub enum Step {
    Word(u64),
    /// A frame whose code is not that of the frame before it.
    NewCode(u64),
    /// Something that stands for nothing has been passed.
    Skip,
    End,
    Unreadable,
}

#[inline(always)]
fn mix(hash: u64, word: &u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(MULTIPLIER)
}
