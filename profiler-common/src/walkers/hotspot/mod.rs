//! Steps through the frames of HotSpot on x86-64, which lie on the native stack.
//!
//! A method that has called another is easy: its frame has the size that its header says, or it is
//! the interpreter's and has a frame pointer. Any other place may be in a prologue, or in a stub that
//! has pushed who knows what. Only decoding the instructions tells, which the kernel cannot do. So
//! it goes by a step that user space has worked out before, or else by a guess that user space checks.

mod code_cache;
mod step;

pub use self::code_cache::{Blob, HEADER_WORDS, Layout, block_around, field};
pub use self::step::{Place, Step};
use crate::records::{ManagedFrame, managed};
use crate::unwind::register::{BP, BX, SP};
use crate::unwind::{Cursor, StackMemory};

const AX: u8 = 0;
/// The bytecode pointer, or while a method is being entered, its caller's stack pointer.
const R13: u8 = 13;
/// Offsets from the interpreter's frame pointer, and the size of what every such frame has below it.
const METHOD: i32 = -24;
const BYTECODE: i32 = -64;
const FIXED_BYTES: u64 = 72;
/// No method has more bytecode than this, nor is likely to have more bytes of variables.
const NEAR: u64 = 1 << 16;
const MAX_FRAME_BYTES: u64 = 1 << 24;

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct CodeHeap {
        pub start: u64,
        pub end: u64,
        /// The address of its map of segments.
        pub map: u64,
    }
}

shared! {
    /// What a walk must know of one JVM.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Jvm {
        /// The whole code cache.
        pub start: u64,
        pub end: u64,
        pub heaps: [CodeHeap; 3],
        pub interpreter_start: u64,
        pub interpreter_end: u64,
        /// The part of the interpreter through which methods are entered.
        pub entries_start: u64,
        pub entries_end: u64,
        /// The address of its count of unloaded classes, or 0.
        pub unloaded_classes: u64,
        /// A number that no other JVM of the recording has.
        pub id: u32,
        pub segment_bits: u32,
        pub layout: Layout,
    }
}

impl Jvm {
    #[inline(always)]
    pub fn has(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    /// What an exact step is kept under.
    #[inline(always)]
    pub fn key(&self, address: u64, compile_id: u32) -> u64 {
        let code = u64::from(self.id) << 32 | u64::from(compile_id);
        code.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ address
    }
}

/// The frame that a walk has reached.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Walker {
    pub jvm: Jvm,
    pub blob: Blob,
    pub step: Step,
    pub frame: ManagedFrame,
    /// The frame's address. It differs from the cursor's in a method that was deoptimised.
    pub address: u64,
}

impl Walker {
    #[inline(always)]
    pub fn is_interpreted(&self, address: u64) -> bool {
        (self.jvm.interpreter_start..self.jvm.interpreter_end).contains(&address)
    }

    /// Describes a frame of the interpreter.
    #[inline(always)]
    pub fn enter_interpreted(
        &mut self,
        cursor: &Cursor,
        stack: &mut impl StackMemory,
    ) -> Option<()> {
        let (address, sp) = (cursor.address(), cursor.stack_pointer());
        (self.address, self.step) = (address, Step::INTERPRETED);
        self.frame = ManagedFrame { kind: managed::INTERPRETED, ..ManagedFrame::default() };
        if cursor.is_interrupted() {
            self.frame.kind = managed::INTERPRETING;
            let is_entry = (self.jvm.entries_start..self.jvm.entries_end).contains(&address);
            if is_entry && let Some(method) = cursor.get(BX) {
                let (bp, callers_sp) = (cursor.get(BP)?, cursor.get(R13)?);
                let is_early = callers_sp.wrapping_sub(sp) < NEAR;
                if is_early {
                    self.step.sp = Place::at(R13, 0);
                }
                if is_early && !(sp..callers_sp).contains(&bp) {
                    // The return address waits in a register while the variables are pushed.
                    let is_on_top = self.jvm.has(stack.read(sp)?);
                    self.step.pc = if is_on_top { Step::BARE.pc } else { Place::at(AX, 0) };
                    self.step.bp = Step::BARE.bp;
                }
                if is_early || bp.wrapping_sub(sp) < FIXED_BYTES {
                    self.frame.code = method;
                    return Some(());
                }
            }
        }
        self.frame.code = Place::saved_at(BP, METHOD).value(cursor, stack)?;
        let saved = Place::saved_at(BP, BYTECODE).value(cursor, stack)?;
        // The frame's copy is brought up to date only for a call.
        let is_current = |it: &u64| cursor.is_interrupted() && it.abs_diff(saved) < NEAR;
        self.frame.check = cursor.get(R13).filter(is_current).unwrap_or(saved) as u32;
        Some(())
    }

    /// Describes a frame of [`Self::blob`]. Returns whether its step is certain.
    #[inline(always)]
    pub fn enter_blob(&mut self, cursor: &Cursor, stack: &mut impl StackMemory) -> Option<bool> {
        let (blob, is_method) = (&self.blob, self.blob.is_method != 0);
        (self.address, self.step) = (cursor.address(), Step::of_frame(blob.frame_bytes));
        let kind = match (is_method, cursor.is_interrupted()) {
            (false, _) => managed::STUB,
            (true, false) => managed::COMPILED,
            (true, true) => managed::RUNNING,
        };
        self.frame = ManagedFrame {
            code: blob.block,
            check: blob.compile_id,
            kind,
            ..ManagedFrame::default()
        };
        // Deoptimising a frame makes it return to a handler, which is among the method's stubs.
        let is_deoptimised =
            is_method && !cursor.is_interrupted() && cursor.address() + 1 >= blob.stubs;
        if is_deoptimised {
            let original =
                Place::saved_at(SP, blob.original_pc.cast_signed()).value(cursor, stack)?;
            self.address = Some(original.wrapping_sub(1))
                .filter(|it| (blob.code_start..blob.stubs).contains(it))?;
        }
        Some(is_deoptimised || is_method && cursor.has_managed_callee())
    }

    /// Guesses the step of a compiled method from the bytes that start one before the cursor.
    #[inline(always)]
    pub fn guess(&mut self, cursor: &Cursor, bytes: u64) -> Option<()> {
        const PUSH_BP: u8 = 0x55;
        let (address, blob) = (cursor.address(), &self.blob);
        if blob.is_method == 0 || blob.frame_bytes == 0 || address >= blob.stubs {
            return None;
        }
        if cursor.is_interrupted() {
            let is_in_prologue = address < blob.frame_complete;
            self.step = match (is_in_prologue, bytes.to_le_bytes()) {
                // `sub rsp`, and `pop rbp`.
                (true, [PUSH_BP, 0x48, 0x81 | 0x83, 0xec, ..]) | (false, [_, 0x5d, ..]) => {
                    Step::of_frame(16)
                }
                // `push rbp`, the store that tests for room on the stack, and `sub rsp`.
                (
                    true,
                    [_, PUSH_BP, ..] | [_, 0x89, 0x84, 0x24, ..] | [_, 0x48, 0x81 | 0x83, 0xec, ..],
                ) => Step::BARE,
                (true, _) => return None,
                // `ret`, and the two instructions of the poll before it.
                (
                    false,
                    [_, 0xc3, ..]
                    | [_, 0x49, 0x3b, 0x67 | 0xa7, ..]
                    | [_, 0x0f, 0x87, _, _, _, _, 0xc3],
                ) => Step::BARE,
                (false, _) => self.step,
            };
        }
        self.frame.detail = u8::try_from(self.step.sp.offset / 8).unwrap_or(u8::MAX);
        Some(())
    }

    /// Moves the cursor to the caller, unless that makes no sense.
    #[inline(always)]
    pub fn leave(&self, cursor: &mut Cursor, stack: &mut impl StackMemory) -> Option<()> {
        let (sp, pc) = (self.step.sp.value(cursor, stack)?, self.step.pc.value(cursor, stack)?);
        // Java is called only through stubs, which native code may call.
        let is_stub = self.frame.kind == managed::STUB;
        if sp.wrapping_sub(cursor.stack_pointer()) > MAX_FRAME_BYTES
            || !is_stub && !self.jvm.has(pc)
        {
            return None;
        }
        let bp = self.step.bp.value(cursor, stack);
        cursor.known &= Cursor::HAS_GUESSED;
        cursor.set(SP, Some(sp));
        cursor.set(BP, bp);
        cursor.returning_to(pc);
        cursor.known |= if is_stub { 0 } else { Cursor::HAS_MANAGED_CALLEE };
        Some(())
    }
}
