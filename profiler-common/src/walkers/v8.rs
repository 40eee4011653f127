//! Says which function each of V8's frames runs. They lie on the native stack and keep frame pointers,
//! so the native walk has only to look into them as it passes.
//!
//! The collector moves functions, so each is also given a number that it keeps for life: one made of
//! its script's id and its own place in that script.

use core::ops::Range;

use super::Memory;
use crate::records::{ManagedFrame, managed};
use crate::unwind::register::BP;
use crate::unwind::{Cursor, StackMemory};

/// Offsets from the frame pointer. A frame that runs no function has an even number for its context.
const CONTEXT: i64 = -8;
const FUNCTION: i64 = -16;
const BYTECODE: i64 = -32;
const BYTECODE_OFFSET: i64 = -40;
/// The registers in which the interpreter keeps those last two.
const R9: u8 = 9;
const R12: u8 = 12;
/// Enough of a `SharedFunctionInfo` for all that is read of it.
pub const SHARED_WORDS: usize = 8;
/// A frame's code has the offset of its bytecode above this many bits of its function's address.
pub const ADDRESS_BITS: u32 = 48;
/// The offsets that count from the start of the bytecode's header, and fit there.
const OFFSETS: Range<u64> = 32..1 << (64 - ADDRESS_BITS);

shared! {
    /// Offsets in V8's objects. Those in a `SharedFunctionInfo` are in words.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Layout {
        /// From a closure to its `SharedFunctionInfo`.
        pub shared: u16,
        pub bytecode_word: u16,
        pub script_word: u16,
        /// The word whose high half is the function's place in its script.
        pub place_word: u16,
        pub script_id: u16,
        /// Baseline code takes the bytecode's place in a function, and leads to it by this field.
        pub code_data: u16,
    }
}

/// What is kept from one frame of a walk to the next, whose function is often of the same script.
#[derive(Default)]
#[repr(C)]
pub struct Walker {
    fields: [u64; SHARED_WORDS],
    /// The address of the last script, which must be 0 as a walk begins, and the word with its id.
    pub script: u64,
    script_id: u64,
}

/// The address of the object that a tagged pointer leads to. `None` for a small integer.
#[inline(always)]
pub fn object(tagged: u64) -> Option<u64> {
    (tagged & 1 == 1).then_some(tagged & !3)
}

impl Layout {
    #[inline(always)]
    fn word(fields: &[u64; SHARED_WORDS], at: u16) -> u64 {
        fields[usize::from(at) % SHARED_WORDS]
    }

    /// Reads a `SharedFunctionInfo` into `walker`, and returns its function's number.
    #[inline(always)]
    pub fn identify(
        &self,
        shared: u64,
        walker: &mut Walker,
        memory: &mut impl Memory,
    ) -> Option<u32> {
        memory.read(shared, &mut walker.fields).then_some(())?;
        let script = object(Self::word(&walker.fields, self.script_word))?;
        if walker.script != script {
            (walker.script, walker.script_id) = (script, memory.field(script, self.script_id));
        }
        let place = Self::word(&walker.fields, self.place_word);
        let [script, place] = [walker.script_id, place].map(|it| (it >> 32) as u32);
        Some(script.wrapping_mul(0x9e37_79b1).wrapping_add(place))
    }

    /// `None` if the frame at the frame pointer runs no function.
    #[inline(always)]
    pub fn describe(
        &self,
        cursor: &Cursor,
        walker: &mut Walker,
        stack: &mut impl StackMemory,
        heap: &mut impl Memory,
    ) -> Option<ManagedFrame> {
        let bp = cursor.get(BP)?;
        // What lies below the stack pointer is left over from earlier calls.
        let height = bp.wrapping_sub(cursor.stack_pointer()).cast_signed();
        let mut slot =
            |offset: i64| stack.read(bp.wrapping_add_signed(offset)).filter(|_| -offset <= height);
        object(slot(CONTEXT)?)?;
        let shared = object(heap.field(object(slot(FUNCTION)?)?, self.shared))?;
        let check = self.identify(shared, walker, heap)?;

        let (own, bytecode) =
            (Self::word(&walker.fields, self.bytecode_word), slot(BYTECODE).unwrap_or(0));
        let stored = slot(BYTECODE_OFFSET).filter(|&it| it as u32 == 0).map(|it| it >> 32);
        let mut offset = 0;
        if let Some((stored, data)) = stored.zip(object(own))
            && object(bytecode).is_some()
            && (bytecode == own || bytecode == heap.field(data, self.code_data))
        {
            let is_running = cursor.is_interrupted() && cursor.get(R12) == Some(bytecode);
            // What it calls is free to use the register, and has the offset stored first.
            let running = cursor.get(R9).filter(|it| is_running && OFFSETS.contains(it));
            // 1 says only that the frame has the function's bytecode.
            offset = running.or(Some(stored).filter(|it| OFFSETS.contains(it))).unwrap_or(1);
        }
        let code = shared | offset << ADDRESS_BITS;
        Some(ManagedFrame { code, check, kind: managed::SCRIPT, ..ManagedFrame::default() })
    }
}

/// The return address of code that has no frame of its own at the moment, if the cursor is in such code.
#[inline(always)]
pub fn top_of_stack(cursor: &Cursor, stack: &mut impl StackMemory) -> Option<u64> {
    let (sp, bp) = (cursor.stack_pointer(), cursor.get(BP)?);
    stack.read(sp).filter(|&it| it != bp).or_else(|| stack.read(sp.wrapping_add(8)))
}
