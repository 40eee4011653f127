//! Walks the `zend_execute_data` frames of PHP 8.

use super::script::{Description, Frames, Next, Progress, Text, Thread, detail, take, words};
use super::{Memory, mix, part};

const FRAME_WORDS: usize = 7;
/// A user function has all that is needed in this many words, and an internal one in three.
const FUNCTION_WORDS: usize = 23;
const INSTRUCTION_BYTES: u64 = 32;
const INSTRUCTION_LINE: u16 = 24;
const CLASS_NAME: u16 = 8;
const STRING_HASH: u16 = 8;
const STRING_TEXT: u64 = 24;
const GENERATOR_FRAME: u16 = 56;
/// The generator that this one delegates to.
const GENERATOR_PARENT: u16 = 152;
const IS_OBJECT: u8 = 8;
/// `ZEND_CALL_TOP`: the frame was called from C.
const IS_TOP: u64 = 1 << 17;
const IS_CLOSURE: u64 = 1 << (32 + 22);

/// Values of a function's first byte.
mod kind {
    pub const INTERNAL: u8 = 1;
    pub const USER: u8 = 2;
    pub const EVAL: u8 = 4;
}

shared! {
    /// The byte offsets in a `zend_op_array` that differ between versions.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Layout {
        pub instruction_count: u16,
        pub instructions: u16,
        pub file: u16,
        pub first_line: u16,
    }
}

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Interpreter {
        /// The address of `EG(current_execute_data)`.
        pub current_frame: u64,
        pub layout: Layout,
    }
}

shared! {
    pub struct PhpFrames {
        interpreter: Interpreter,
        next_frame: u64,
        /// The next generator in a chain of `yield from`, or 0.
        generator: u64,
        /// The frame of the generator that runs, with which that chain ends.
        running: u64,
        /// Until the first frame is passed, a place that may be newer than the one that it has saved.
        register: u64,
        is_past_first: u64,
        owes_anchor: u64,
        instruction: u64,
        flags: u64,
        /// The last frame's file and class, each with its name's hash. Its caller may share them.
        file: [u64; 2],
        class: [u64; 2],
        frame: [u64; 8],
        function: [u64; 32],
    }
}

impl PhpFrames {
    #[inline(always)]
    fn field(&self, offset: u16) -> u64 {
        self.function[usize::from(offset) / 8 % 32] >> (offset % 8 * 8)
    }

    #[inline(always)]
    fn is_own_instruction(&self, address: u64) -> bool {
        let layout = &self.interpreter.layout;
        let bytes = u64::from(self.field(layout.instruction_count) as u32) * INSTRUCTION_BYTES;
        address.wrapping_sub(self.field(layout.instructions)) < bytes
    }

    /// PHP has hashed nearly every name, so one read tells it from any that had its address before.
    #[inline(always)]
    fn fingerprint(&mut self, function: u64, memory: &mut impl Memory) -> u64 {
        let [_, name, class, ..] = self.function;
        if class != self.class[0] {
            let name = memory.field(class, CLASS_NAME);
            self.class = [class, if class == 0 { 1 } else { memory.field(name, STRING_HASH) }];
        }
        let name = if name == 0 { 1 } else { memory.field(name, STRING_HASH) };
        if name == 0 || self.class[1] == 0 {
            return 0;
        }
        let hash = [function, name, self.class[1], self.flags].iter().fold(0, mix);
        if self.flags & u64::from(detail::IS_NATIVE) != 0 {
            return hash;
        }
        let layout = self.interpreter.layout;
        let file = self.field(layout.file);
        if file != self.file[0] {
            self.file = [file, memory.field(file, STRING_HASH)];
        }
        let shape = [self.field(layout.first_line), self.field(layout.instruction_count) << 32];
        let place = [self.file[1], self.instruction, shape[0], shape[1]];
        if self.file[1] == 0 { 0 } else { place.iter().fold(hash, mix) }
    }
}

impl Frames for PhpFrames {
    type Interpreter = Interpreter;

    #[inline(always)]
    fn interpreter(&mut self) -> &mut Interpreter {
        &mut self.interpreter
    }

    #[inline(always)]
    fn begin(&mut self, thread: &Thread, memory: &mut impl Memory) -> bool {
        self.next_frame = memory.field(self.interpreter.current_frame, 0);
        (self.generator, self.register, self.owes_anchor) = (0, thread.r15, 0);
        (self.file, self.class, self.is_past_first) = ([0, 0], [0, 1], 0);
        self.next_frame != 0
    }

    #[inline(always)]
    fn next(&mut self, memory: &mut impl Memory) -> Next {
        if take(&mut self.owes_anchor) {
            return Next::END_OF_RUN;
        }
        let generator = self.generator;
        let address = match generator {
            0 => self.next_frame,
            _ => memory.field(generator, GENERATOR_FRAME),
        };
        if address | generator == 0 {
            return Next::End;
        } else if generator != 0 {
            let is_last = address == self.running || address == 0;
            self.generator = if is_last { 0 } else { memory.field(generator, GENERATOR_PARENT) };
            if is_last {
                return Next::Skip;
            }
        }
        if !memory.read_from_stack(address, &mut self.frame, FRAME_WORDS) {
            return Next::Unreadable;
        }
        let [instruction, _, _, function, this, call_flags, previous, _] = self.frame;
        self.flags = detail::IS_DELEGATING.into();
        if generator == 0 {
            (self.next_frame, self.flags) = (previous, 0);
        }
        if function == 0 {
            self.generator = if call_flags as u8 == IS_OBJECT { this } else { 0 };
            return Next::Skip;
        }
        if generator == 0 {
            self.running = address;
        }
        let is_first = core::mem::replace(&mut self.is_past_first, 1) == 0;
        if !(memory.read(function, &mut self.function[..FUNCTION_WORDS])
            || memory.read(function, &mut self.function[..3])
                && self.function[0] as u8 == kind::INTERNAL)
        {
            self.owes_anchor = call_flags & IS_TOP;
            return Next::Unread(function);
        }
        match self.function[0] as u8 {
            // A fiber's stack begins with such a frame. Those beyond are whoever's resumed it last.
            kind::INTERNAL if self.function[1] | call_flags == 0 => return Next::End,
            kind::INTERNAL if self.function[1] == 0 => return Next::Skip,
            kind::INTERNAL => self.flags |= u64::from(detail::IS_NATIVE),
            kind::USER | kind::EVAL => {
                self.owes_anchor = call_flags & IS_TOP & u64::from(generator == 0).wrapping_neg();
                let register = core::mem::take(&mut self.register);
                self.instruction =
                    if self.is_own_instruction(register) { register } else { instruction };
            }
            // The code of a file is freed just before its frame is left.
            _ if is_first => return Next::Skip,
            _ => return Next::Unreadable,
        }
        Next::Frame(self.fingerprint(function, memory))
    }

    #[inline(always)]
    fn describe(&mut self, into: &mut Description, memory: &mut impl Memory) -> Option<Progress> {
        let text = |string: u64| Text::until_nul(string.wrapping_add(STRING_TEXT));
        let [flags, name, class, ..] = self.function;
        into.detail = self.flags as u32;
        if name != 0 {
            into.texts[part::NAME] = text(name);
        }
        if class != 0 {
            let [name] = words(class.wrapping_add(CLASS_NAME.into()), memory)?;
            into.texts[part::SCOPE] = text(name);
        }
        if into.detail & detail::IS_NATIVE != 0 {
            return Some(Progress::Done);
        }
        let layout = &self.interpreter.layout;
        into.texts[part::FILE] = text(self.field(layout.file));
        into.position = self.field(layout.first_line) as u32;
        into.detail |= into.position << detail::FLAG_BITS;
        into.detail |= (flags / IS_CLOSURE % 2) as u32 * detail::IS_CLOSURE;
        if self.is_own_instruction(self.instruction) {
            into.position = memory.field(self.instruction, INSTRUCTION_LINE) as u32;
        }
        Some(Progress::Done)
    }
}
