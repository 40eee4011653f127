//! Walks the frames of a CPython thread. The kernel does so for a thread that runs or blocks, and
//! user space for one that was already blocked.

use core::hint::black_box;

use super::{BUFFER_WORDS, MULTIPLIER, Memory, Step, mix, part, word};
use crate::arch::IS_ARM;

/// The most steps that a search for a thread's state may take.
pub const MAX_SEARCH_STEPS: u32 = 16384;
/// From the first line to the line table, a code object holds what tells it from any other.
const CODE_WORDS: usize = 11;
/// The `owner` of a frame that the interpreter keeps on the C stack is this or more.
const OWNED_BY_C: u8 = 3;
/// Before 3.12, a string has four words before its ASCII text: length, hash, state and a pointer.
const ASCII_HEADER_WORDS: usize = 4;
const STRING_STATE: usize = 2;
const IS_ASCII: u64 = 1 << 6;
const TEXT_WORDS: usize = 256;

/// How a version shows which frames one call of its evaluation loop runs.
pub mod grouping {
    /// Up to 3.10, each frame has a call of its own. In 3.10 that call has a `CFrame` on the stack.
    pub const EVERY_FRAME: u16 = 0;
    /// In 3.11, a flag marks the first frame of a call, and the call has a `CFrame`.
    pub const FLAG: u16 = 1;
    /// From 3.12, each call puts a frame of its own on the C stack.
    pub const ENTRY_FRAME: u16 = 2;
}

shared! {
    /// Byte offsets of CPython's fields.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Layout {
        pub grouping: u16,
        pub runtime_interpreters: u16,
        pub interpreter_next: u16,
        pub interpreter_threads: u16,
        pub thread_next: u16,
        pub thread_id: u16,
        /// This and the next are each 0 where the thread state has no such field.
        pub thread_frame: u16,
        pub thread_c_frame: u16,
        pub c_frame_current: u16,
        pub c_frame_previous: u16,
        pub frame_previous: u16,
        pub frame_code: u16,
        pub frame_instruction: u16,
        /// The offset of a frame's `is_entry` or `owner`, whichever the version has.
        pub frame_entry: u16,
        /// How many words of a frame must be read to get the four fields above.
        pub frame_words: u16,
        pub code_first_line: u16,
        /// The offset of each [`part`] in a code object.
        pub code_parts: [u16; part::COUNT],
        /// This is 0 where a frame holds the index of its instruction, and not its address.
        pub code_instructions: u16,
        /// The offset of the length in a string or a bytes object.
        pub object_length: u16,
        pub string_state: u16,
        /// How many bits of the state come before the width of a character.
        pub string_kind_shift: u16,
        pub ascii_text: u16,
        pub other_text: u16,
        pub bytes_data: u16,
        /// In a free-threaded 3.14 each thread runs its own copy of a code's instructions. A frame
        /// has the index of its copy, and a code has the array of them. Elsewhere both are 0.
        pub frame_copy: u16,
        pub code_copies: u16,
    }
}

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Interpreter {
        /// The address of `_PyRuntime`.
        pub runtime: u64,
        pub layout: Layout,
    }
}

/// A string that is being hashed.
#[repr(C)]
pub struct Text {
    hash: u64,
    words: [u64; TEXT_WORDS],
}

impl Default for Text {
    fn default() -> Self {
        Self { hash: 0, words: [0; TEXT_WORDS] }
    }
}

impl Text {
    #[inline(always)]
    pub fn mix_word(&mut self, index: usize) {
        self.hash = mix(self.hash, &self.words[index % TEXT_WORDS]);
    }
}

/// The walker's loops. The kernel runs them in `bpf_loop`, so the verifier need not unroll them.
pub trait Loops: Memory {
    #[inline(always)]
    fn hash_strings(&mut self, walker: &mut Walker, count: u64) {
        (0..count).for_each(|index| walker.hash_nth_string(index, self));
    }

    #[inline(always)]
    fn mix_words(&mut self, text: &mut Text, count: usize) {
        (0..count).for_each(|index| text.mix_word(index));
    }
}

/// The state of one walk. It holds only integers, so that the kernel can keep it in a map.
#[repr(C)]
#[derive(Default)]
pub struct Walker {
    pub layout: Layout,
    /// The identity of the last frame's code.
    pub identity: u64,
    /// The last thread state that was found to be this thread's, with frames or without; or 0.
    pub thread: u64,
    /// How many steps the search for the thread's state has taken.
    pub steps: u64,
    next_thread: u64,
    next_interpreter: u64,
    thread_pointer: u64,
    image: u64,
    frame: u64,
    c_frame: u64,
    owes_anchor: u64,
    code: u64,
    code_words: [u64; BUFFER_WORDS],
    buffer: [u64; BUFFER_WORDS],
    /// The last code's file name, which its neighbours on the stack are likely to share.
    file: u64,
    /// The hashes of the code's name and file, indexed by [`part`].
    string_hashes: [u64; 2],
    first_string: u64,
    text: Text,
}

impl Walker {
    #[inline(always)]
    pub fn begin(&mut self, interpreter: &Interpreter, image: u64, thread_pointer: u64) {
        (self.layout, self.image, self.thread_pointer) =
            (interpreter.layout, image, thread_pointer);
        (self.frame, self.owes_anchor, self.code, self.file, self.thread) = (0, 0, 0, 0, 0);
    }

    #[inline(always)]
    pub fn begin_search(&mut self, runtime: u64, memory: &mut impl Memory) {
        (self.next_thread, self.steps) = (0, 0);
        self.next_interpreter = memory.field(runtime, self.layout.runtime_interpreters);
    }

    #[inline(always)]
    pub fn has_tried_all(&self) -> bool {
        self.next_thread | self.next_interpreter == 0
    }

    /// Tries the next thread state. Returns whether to go on.
    #[inline(always)]
    pub fn search(&mut self, memory: &mut impl Memory) -> bool {
        let (thread, interpreter) = (self.next_thread, self.next_interpreter);
        self.steps += 1;
        if thread != 0 {
            self.next_thread = memory.field(thread, self.layout.thread_next);
            return !self.enter(thread, memory);
        } else if interpreter != 0 {
            self.next_thread = memory.field(interpreter, self.layout.interpreter_threads);
            self.next_interpreter = memory.field(interpreter, self.layout.interpreter_next);
        }
        interpreter != 0
    }

    /// Starts the walk at `thread`. Returns whether that state is this thread's and has frames.
    #[inline(always)]
    pub fn enter(&mut self, thread: u64, memory: &mut impl Memory) -> bool {
        let layout = &self.layout;
        let is_this_threads = match self.thread_pointer {
            // On Arm a main thread's pointer is 0 until its first switch. Its state is listed last.
            0 => IS_ARM && memory.field(thread, layout.thread_next) == 0,
            pointer => is_thread_at(pointer, memory.field(thread, layout.thread_id)),
        };
        if !is_this_threads {
            return false;
        }
        let c_frame = match layout.thread_c_frame {
            0 => 0,
            offset => memory.field(thread, offset),
        };
        self.frame = match layout.thread_frame {
            0 => memory.field(c_frame, layout.c_frame_current),
            offset => memory.field(thread, offset),
        };
        self.c_frame = if layout.grouping == grouping::ENTRY_FRAME { 0 } else { c_frame };
        self.thread = thread;
        self.has_frames()
    }

    #[inline(always)]
    pub fn has_frames(&self) -> bool {
        self.frame != 0
    }

    #[inline(always)]
    pub fn step(&mut self, memory: &mut impl Loops) -> Step {
        let (frame, owes_anchor) = (self.frame, self.owes_anchor != 0);
        if owes_anchor || frame == 0 {
            self.owes_anchor = 0;
            return match self.next_c_frame(memory) {
                anchor if owes_anchor => Step::Word(word::ANCHOR | word::ENDS_RUN | anchor),
                0 => Step::End,
                anchor => Step::Word(word::ANCHOR | anchor),
            };
        }
        let layout = &self.layout;
        let words = usize::from(layout.frame_words) % BUFFER_WORDS;
        // From 3.11 a thread's frames lie side by side.
        let is_read = match layout.grouping {
            grouping::EVERY_FRAME => memory.read(frame, &mut self.buffer[..words]),
            _ => memory.read_from_stack(frame, &mut self.buffer, words),
        };
        if !is_read {
            return Step::Unreadable;
        }
        self.frame = at(&self.buffer, layout.frame_previous);
        let entry = at(&self.buffer, layout.frame_entry) as u8;
        match layout.grouping {
            grouping::EVERY_FRAME => self.owes_anchor = 1,
            grouping::FLAG => self.owes_anchor = entry.into(),
            _ if entry >= OWNED_BY_C => return Step::Word(word::ANCHOR | word::ENDS_RUN | frame),
            _ => {}
        }
        // From 3.14 the low bits are a tag.
        let code = at(&self.buffer, layout.frame_code) & !3;
        let instruction = at(&self.buffer, layout.frame_instruction);
        let position = match layout.code_instructions {
            0 => (instruction as u32).wrapping_add(1).into(),
            _ => instruction.wrapping_sub(self.first_instruction(code, memory)).wrapping_add(2) / 2,
        };
        let position = u64::min(position, word::NO_POSITION);
        if code == self.code && code != 0 {
            Step::Word(self.identity << word::POSITION_BITS | position)
        } else if self.identify(code, memory) {
            Step::NewCode(self.identity << word::POSITION_BITS | position)
        } else {
            Step::Unreadable
        }
    }

    /// Returns the address of the first instruction of the code that the buffered frame runs.
    #[inline(always)]
    fn first_instruction(&self, code: u64, memory: &mut impl Memory) -> u64 {
        let layout = &self.layout;
        if layout.code_copies == 0 {
            return code.wrapping_add(layout.code_instructions.into());
        }
        let index = u64::from(at(&self.buffer, layout.frame_copy) as u32);
        let copies = memory.field(code, layout.code_copies);
        // The array starts with its length.
        memory.field(copies.wrapping_add(8 * index), 8)
    }

    /// Takes the next `CFrame`, or 0 at the root, whose `previous` cannot be trusted.
    #[inline(always)]
    fn next_c_frame(&mut self, memory: &mut impl Memory) -> u64 {
        const THREAD_STATE_BYTES: u64 = 512;
        let here = self.c_frame;
        if here == 0 || here.wrapping_sub(self.thread) < THREAD_STATE_BYTES {
            return 0;
        }
        let (mut previous, field) = ([0], here.wrapping_add(self.layout.c_frame_previous.into()));
        self.c_frame =
            if memory.read_from_stack(field, &mut previous, 1) { previous[0] } else { 0 };
        here % word::ENDS_RUN
    }

    /// Hashes `code` into an identity. Its address would not do, as a freed address is soon reused.
    #[inline(always)]
    fn identify(&mut self, code: u64, memory: &mut impl Loops) -> bool {
        let start = code.wrapping_add((self.layout.code_first_line & !7).into());
        if !memory.read(start, &mut self.code_words[..CODE_WORDS]) {
            return false;
        }
        // Addresses and small counts need less stirring than text, and this runs for every frame.
        let add = |hash: u64, word: &u64| hash.wrapping_add(*word).wrapping_mul(MULTIPLIER);
        let mut hash = self.code_words[..CODE_WORDS].iter().fold(mix(self.image, &code), add);
        // Before 3.12 those words hold no serial number, and strings' addresses are reused too.
        if self.layout.grouping != grouping::ENTRY_FRAME {
            self.hash_strings(memory);
            hash = self.string_hashes.iter().fold(hash, mix);
        }
        (self.code, self.identity) = (code, hash >> (word::POSITION_BITS + 1));
        true
    }

    /// Hashes the code's name and file. A short name, or the last frame's file, needs no loop.
    #[inline(always)]
    fn hash_strings(&mut self, memory: &mut impl Loops) {
        const SHORT_WORDS: usize = 4;
        let (name, file) = (self.part_address(part::NAME), self.part_address(part::FILE));
        let words = &mut self.buffer[..ASCII_HEADER_WORDS + SHORT_WORDS];
        if !memory.read(name.wrapping_add(self.layout.object_length.into()), words) {
            words[STRING_STATE] = 0;
        }
        let length = words[0];
        self.string_hashes[part::NAME] =
            (0..).zip(&words[ASCII_HEADER_WORDS..]).fold(0, |hash, (index, text)| {
                // The mask is all ones inside the text. A branch would double the verifier's work.
                let mask = black_box(u64::wrapping_sub(8 * index, length) as i64 >> 63);
                mix(hash, &(text & mask as u64))
            });
        // Each of these is 1 or 0.
        let is_long = (8 * SHORT_WORDS as u64).wrapping_sub(length) >> 63;
        let needs_name = is_long | ((!words[STRING_STATE] & IS_ASCII) / IS_ASCII);
        let needs_file = black_box((file ^ self.file).wrapping_neg()) >> 63;
        (self.file, self.first_string) = (file, 1 - needs_name);
        memory.hash_strings(self, needs_name + needs_file);
    }

    /// Hashes one of the strings that [`Loops::hash_strings`] was asked for.
    #[inline(always)]
    pub fn hash_nth_string(&mut self, index: u64, memory: &mut impl Loops) {
        let part = self.first_string.wrapping_add(index) as usize % 2;
        let hash = self.hash_string(self.part_address(part), memory);
        self.string_hashes[part] = hash;
    }

    /// Hashes the length and text of a string from before 3.12. Returns 0 if it cannot be read.
    #[inline(always)]
    fn hash_string(&mut self, string: u64, memory: &mut impl Loops) -> u64 {
        const USUAL_WORDS: u64 = 20;
        let (start, text) = (string.wrapping_add(self.layout.object_length.into()), &mut self.text);
        // The next page may not be there, unless the string reaches into it.
        let to_next_page = (4096 - start % 4096) / 8;
        let guess = least(to_next_page, USUAL_WORDS);
        let guess = guess + ASCII_HEADER_WORDS as u64 - least(guess, ASCII_HEADER_WORDS as u64);
        if !memory.read(start, &mut text.words[..guess as usize % TEXT_WORDS]) {
            return 0;
        }
        let (length, state) = (text.words[0], text.words[STRING_STATE]);
        // Outside ASCII the header has three more words.
        let header = ASCII_HEADER_WORDS as u64 + 3 * ((!state & IS_ASCII) / IS_ASCII);
        let bytes = length.wrapping_mul(state >> 2 & 7).wrapping_add(8 * header);
        let words = least(bytes / 8 + 1, TEXT_WORDS as u64 - 1) as usize % TEXT_WORDS;
        if words as u64 > guess && !memory.read(start, &mut text.words[..words]) {
            return 0;
        }
        // The bytes after the text and the rest of the header can change, so they are not hashed.
        text.words[black_box(words.wrapping_sub(1)) % TEXT_WORDS] &= (1 << (bytes % 8 * 8)) - 1;
        (text.words[1], text.words[2], text.words[3], text.hash) = (0, 0, 0, 0);
        memory.mix_words(text, words);
        text.hash
    }

    #[inline(always)]
    fn code_field(&self, offset: u16) -> u64 {
        at(&self.code_words, offset.wrapping_sub(self.layout.code_first_line & !7))
    }

    #[inline(always)]
    fn part_address(&self, part: usize) -> u64 {
        self.code_field(self.layout.code_parts[part % part::COUNT])
    }

    #[inline(always)]
    pub fn first_line(&self) -> u32 {
        self.code_field(self.layout.code_first_line) as u32
    }

    /// Where a part of the last code is, and a number of bytes that surely holds it.
    #[inline(always)]
    pub fn part(&self, part: usize, memory: &mut impl Memory) -> (u64, u64) {
        const LONGEST_HEADER: u64 = 96;
        let address = self.part_address(part);
        let length = u64::from(memory.field(address, self.layout.object_length) as u32);
        (address, LONGEST_HEADER + if part == part::LINES { length } else { 4 * length })
    }
}

/// A `pthread_t` is at the thread pointer, or just below it.
#[inline(always)]
pub fn is_thread_at(thread_pointer: u64, pthread: u64) -> bool {
    thread_pointer.wrapping_sub(pthread) < 4096
}

/// Returns the smaller number, without a branch for the verifier to follow.
#[inline(always)]
fn least(a: u64, b: u64) -> u64 {
    let excess = a.wrapping_sub(b);
    b.wrapping_add(excess & black_box(excess as i64 >> 63) as u64)
}

/// The bytes from `offset` to the end of its word.
#[inline(always)]
fn at(words: &[u64; BUFFER_WORDS], offset: u16) -> u64 {
    words[usize::from(offset) / 8 % BUFFER_WORDS] >> (offset % 8 * 8)
}
