//! Walks the contexts of Perl 5.
//!
//! Each stack of contexts has a chain of those that are subs and evals. A context has the statement
//! that entered it, so a frame's place is in the context before it. C code that calls Perl often
//! starts a new stack.

use super::script::{Description, Frames, Next, Progress, Text, Thread, detail, take, words};
use super::thread_local::ThreadLocal;
use super::{Memory, mix, part};

const CONTEXT_WORDS: usize = 12;
/// A statement's `op_ppaddr`, line, package, file and sequence number are in these words.
const STATEMENT_WORDS: usize = 8;
const SUB_CV: u16 = 72;
/// `PERLSI_SORT`.
const SORT_STACK: u64 = 3;
const SVT_PVCV: u8 = 13;
const SVT_PVGV: u8 = 9;
/// `CVf_NAMED`: the sub has its name itself, and no glob.
const HAS_NO_GLOB: u64 = 0x8000;
const IS_ANONYMOUS: u64 = 0x80;
/// `SVf_OOK`: the hash has the extra fields in which a package keeps its name.
const HAS_EXTRAS: u64 = 0x200_0000;
const GLOB_NAME: u64 = 32;
const KEY_TEXT: u64 = 8;

mod context {
    pub const SUB: u64 = 9;
    pub const EVAL: u64 = 11;
}

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Interpreter {
        /// The thread's `PerlInterpreter`, if the build has threads.
        pub current: ThreadLocal,
        /// Where `PL_curcop` and `PL_curstackinfo` are: in that, or else in the process.
        pub statement: u64,
        pub stack: u64,
        pub context_bytes: u32,
        pub has_threads: u16,
        /// Before 5.36 a package's extra fields follow its buckets, and since then its body.
        pub has_extras_in_body: u16,
    }
}

mod stage {
    pub const PLACE: u64 = 0;
    pub const NAME: u64 = 1;
    pub const PACKAGE: u64 = 2;
}

shared! {
    pub struct PerlFrames {
        interpreter: Interpreter,
        next_stack: u64,
        contexts: u64,
        /// The next context's index, or negative at the end of its stack.
        index: i64,
        /// The statement that the next frame is at.
        next_statement: u64,
        is_past_first: u64,
        owes_anchor: u64,
        /// A block that `sort` compares with has its own call of the loop, but no frame.
        is_in_sort_block: u64,
        /// The last frame's sub, or 0 for the top level of a file or an `eval`.
        sub: u64,
        package: u64,
        stage: u64,
        statement: [u64; STATEMENT_WORDS],
        context: [u64; CONTEXT_WORDS],
    }
}

impl PerlFrames {
    #[inline(always)]
    fn context_at(&self, index: i64) -> u64 {
        let bytes = (index as u64).wrapping_mul(self.interpreter.context_bytes.into());
        self.contexts.wrapping_add(bytes)
    }

    /// Every block of code that is compiled has sequence numbers of its own, whatever its address.
    #[inline(always)]
    fn frame(&mut self, sub: u64, caller: u64, memory: &mut impl Memory) -> Next {
        let address = core::mem::replace(&mut self.next_statement, caller);
        (self.sub, self.stage) = (sub, stage::PLACE);
        if !memory.read(address, &mut self.statement) {
            return Next::Unreadable;
        }
        let [_, _, handler, _, line, _, file, sequence] = self.statement;
        // `PL_compiling` is no statement, but the place that the parser has come to.
        Next::Frame(if handler == 0 {
            0
        } else {
            [sub, address, line, file, sequence].iter().fold(0, mix)
        })
    }

    #[inline(always)]
    fn next_context(&mut self, memory: &mut impl Memory) -> Next {
        let (index, address) = (self.index, self.context_at(self.index));
        if !memory.read_from_stack(address, &mut self.context, CONTEXT_WORDS) {
            return Next::Unreadable;
        }
        let [kind, _, caller, _, _, _, return_to, previous, _, sub, _, evaluated] = self.context;
        self.index = (previous as i32).into();
        let sub = match kind & 15 {
            _ if self.index >= index => return Next::Unreadable,
            context::SUB => sub,
            context::EVAL if evaluated != 0 => 0,
            // An `eval` block, or a format.
            _ => return Next::Skip,
        };
        // C code has no operation to return to.
        self.owes_anchor = (return_to == 0).into();
        self.is_in_sort_block &= u64::from(index != 0);
        let is_first = core::mem::replace(&mut self.is_past_first, 1) == 0;
        // Until its first statement, a call is its caller's, and its context may be half filled.
        if is_first
            && caller == self.next_statement
            && (self.index < 0 || memory.field(self.context_at(self.index), SUB_CV) != sub)
        {
            return Next::Skip;
        }
        self.frame(sub, caller, memory)
    }

    #[inline(always)]
    fn describe_place(&mut self, into: &mut Description, memory: &mut impl Memory) -> Option<()> {
        let [_, _, _, _, line, _, file, _] = self.statement;
        into.position = (line >> 32) as u32;
        into.texts[part::FILE] = Text::until_nul(match self.interpreter.has_threads {
            // The file is a glob, whose name is the path after `_<`.
            0 => glob_name(file, memory)?[0].wrapping_add(KEY_TEXT + 2),
            _ => file,
        });
        Some(())
    }

    #[inline(always)]
    fn describe_name(&mut self, into: &mut Description, memory: &mut impl Memory) -> Option<()> {
        let [body, flags] = words(self.sub, memory)?;
        ((flags >> 32) as u8 == SVT_PVCV).then_some(())?;
        memory.read(body, &mut self.context).then_some(())?;
        let [_, _, _, _, package, start, _, glob, _, _, _, flags] = self.context;
        let [name, package] = match flags >> 32 & HAS_NO_GLOB {
            0 => glob_name(glob, memory)?,
            _ => [glob, package],
        };
        (into.texts[part::NAME], self.package) =
            (Text::until_nul(name.wrapping_add(KEY_TEXT)), package);
        if flags >> 32 & IS_ANONYMOUS != 0 {
            let first_line = (memory.field(start, 32) >> 32) as u32;
            into.detail = detail::IS_CLOSURE | first_line << detail::FLAG_BITS;
        }
        Some(())
    }

    /// `None` for a package that has been deleted.
    #[inline(always)]
    fn package_name(&self, memory: &mut impl Memory) -> Option<Text> {
        let [body, flags, buckets] = words(self.package, memory)?;
        (flags >> 32 & HAS_EXTRAS != 0).then_some(())?;
        let extras = match self.interpreter.has_extras_in_body {
            0 => buckets.wrapping_add(memory.field(body, 24).wrapping_add(1).wrapping_mul(8)),
            _ => body.wrapping_add(32),
        };
        let [name, _, _, name_count] = words(extras, memory)?;
        let name = if name_count >> 32 == 0 { name } else { memory.field(name, 0) };
        (name != 0).then(|| Text::until_nul(name.wrapping_add(KEY_TEXT)))
    }
}

/// Returns a glob's name and package.
#[inline(always)]
fn glob_name(glob: u64, memory: &mut impl Memory) -> Option<[u64; 2]> {
    let [body, flags] = words(glob, memory)?;
    ((flags >> 32) as u8 == SVT_PVGV).then_some(())?;
    words(body.wrapping_add(GLOB_NAME), memory)
}

impl Frames for PerlFrames {
    type Interpreter = Interpreter;

    #[inline(always)]
    fn interpreter(&mut self) -> &mut Interpreter {
        &mut self.interpreter
    }

    #[inline(always)]
    fn begin(&mut self, thread: &Thread, memory: &mut impl Memory) -> bool {
        let Interpreter { current, statement, stack, has_threads, .. } = &self.interpreter;
        let base = if *has_threads == 0 { 0 } else { current.read(thread.pointer, memory) };
        self.next_statement = memory.field(base.wrapping_add(*statement), 0);
        self.next_stack = memory.field(base.wrapping_add(*stack), 0);
        (self.index, self.is_past_first, self.owes_anchor, self.is_in_sort_block) = (-1, 0, 0, 0);
        self.next_stack != 0 && self.next_statement != 0
    }

    #[inline(always)]
    fn next(&mut self, memory: &mut impl Memory) -> Next {
        if take(&mut self.owes_anchor) {
            Next::END_OF_RUN
        } else if self.index >= 0 {
            self.next_context(memory)
        } else if take(&mut self.is_in_sort_block) {
            Next::END_OF_RUN
        } else if self.next_stack != 0 {
            let Some([_, contexts, previous, _, _, last]) = words(self.next_stack, memory) else {
                return Next::Unreadable;
            };
            (self.contexts, self.next_stack, self.index) =
                (contexts, previous, (last as i32).into());
            self.is_in_sort_block = (last >> 32 == SORT_STACK).into();
            Next::Skip
        } else if self.next_statement != 0 {
            self.owes_anchor = 1;
            self.frame(0, 0, memory)
        } else {
            Next::End
        }
    }

    #[inline(always)]
    fn describe(&mut self, into: &mut Description, memory: &mut impl Memory) -> Option<Progress> {
        match self.stage {
            stage::PLACE => self.describe_place(into, memory)?,
            stage::NAME if self.sub != 0 => self.describe_name(into, memory)?,
            stage::PACKAGE => {
                into.texts[part::SCOPE] = self.package_name(memory).unwrap_or_default()
            }
            _ => return Some(Progress::Done),
        }
        self.stage += 1;
        Some(Progress::More)
    }
}
