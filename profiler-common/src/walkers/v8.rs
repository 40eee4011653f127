//! Says which function each of V8's frames runs. They lie on the native stack and keep frame pointers,
//! so the native walk has only to look into them as it passes.
//!
//! The collector moves functions, so each is also given a number that it keeps for life: one made of
//! its script's id and its own place in that script. It moves compiled code too, so a frame also has
//! a [`fingerprint`] of the instructions that it was running.

use core::ops::Range;

use super::{Memory, mix};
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
/// Compiled code is fingerprinted in blocks of this size.
pub const BLOCK_BYTES: u64 = 32;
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

const CLOSURE_BITS: u32 = 4;

/// What is kept from one frame of a walk to the next. Its function is often of the same script, or
/// is one that the walk has passed already.
#[derive(Default)]
#[repr(C)]
pub struct Walker {
    fields: [u64; SHARED_WORDS],
    /// Counts the walks, as the collector may have moved anything between two.
    walk: u64,
    /// The address of the last script, and the word with its id.
    script: u64,
    script_id: u64,
    /// The last block of code that was fingerprinted.
    block: u64,
    fingerprint: u64,
    /// A direct-mapped cache.
    closures: [Closure; 1 << CLOSURE_BITS],
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Closure {
    address: u64,
    walk: u64,
    shared: u64,
    /// Its function's bytecode or baseline code.
    data: u64,
    id: u64,
}

/// Tells a block of code from other code that has had its address. It is never 0.
///
/// All functions begin alike, so it covers the block before too, which there is the code's header.
#[inline(always)]
pub fn fingerprint(two_blocks: &[u64; 8]) -> u8 {
    ((two_blocks.iter().fold(0, mix) >> 56) as u8).max(1)
}

impl Walker {
    #[inline(always)]
    pub fn begin(&mut self) {
        (self.walk, self.script, self.block) = (self.walk.wrapping_add(1), 0, 0);
    }

    /// The [`fingerprint`] of the code at an address, or 0 if it cannot be read.
    #[inline(always)]
    pub fn fingerprint_at(&mut self, address: u64, memory: &mut impl Memory) -> u8 {
        let block = address & !(BLOCK_BYTES - 1);
        if block != self.block {
            let is_read = memory.read(block.wrapping_sub(BLOCK_BYTES), &mut self.fields);
            self.fingerprint = if is_read { fingerprint(&self.fields).into() } else { 0 };
            self.block = block;
        }
        self.fingerprint as u8
    }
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

    #[inline(always)]
    fn closure(
        &self,
        address: u64,
        walker: &mut Walker,
        heap: &mut impl Memory,
    ) -> Option<Closure> {
        let (slot, walk) = ((mix(0, &address) >> (64 - CLOSURE_BITS)) as usize, walker.walk);
        if (walker.closures[slot].address, walker.closures[slot].walk) != (address, walk) {
            let shared = object(heap.field(address, self.shared))?;
            let id = self.identify(shared, walker, heap)?.into();
            let data = Self::word(&walker.fields, self.bytecode_word);
            walker.closures[slot] = Closure { address, walk, shared, data, id };
        }
        Some(walker.closures[slot])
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
        let mut slot = slots(cursor, stack)?;
        object(slot(CONTEXT)?)?;
        let closure = object(slot(FUNCTION)?).filter(|&it| it != 0)?;
        let Closure { shared, data: own, id, .. } = self.closure(closure, walker, heap)?;

        let bytecode = slot(BYTECODE).unwrap_or(0);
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
        Some(ManagedFrame {
            code,
            check: id as u32,
            kind: managed::SCRIPT,
            ..ManagedFrame::default()
        })
    }

    /// For a copy of a stack. Its closure is read late, when another may have taken that address.
    ///
    /// The frame has an offset only if it holds the bytecode of the function that was found, and
    /// it has no code if none was.
    pub fn describe_copy(
        &self,
        cursor: &Cursor,
        stack: &mut impl StackMemory,
        heap: &mut impl Memory,
    ) -> Option<ManagedFrame> {
        let (found, kind) =
            (self.describe(cursor, &mut Walker::default(), stack, heap), managed::COPIED_SCRIPT);
        let mut slot = slots(cursor, stack)?;
        let Some(ManagedFrame { mut code, check, .. }) = found else {
            let is_pointer = |it: u64| it % 8 == 1 && (4096..1 << ADDRESS_BITS).contains(&it);
            let runs_function =
                [CONTEXT, FUNCTION].iter().all(|&it| slot(it).is_some_and(is_pointer));
            return runs_function.then_some(ManagedFrame { kind, ..ManagedFrame::default() });
        };
        // A frame of baseline code has the bytecode, and no offset in it.
        if code >> ADDRESS_BITS == 0
            && let Some(bytecode) = slot(BYTECODE).filter(|&it| object(it).is_some())
            && let Some(own) = object(heap.field(code, 8 * self.bytecode_word))
            && (object(bytecode) == Some(own) || bytecode == heap.field(own, self.code_data))
        {
            code |= 1 << ADDRESS_BITS;
        }
        Some(ManagedFrame { code, check, kind, ..ManagedFrame::default() })
    }
}

/// Reads the frame at the frame pointer, by offset.
#[inline(always)]
fn slots(cursor: &Cursor, stack: &mut impl StackMemory) -> Option<impl FnMut(i64) -> Option<u64>> {
    let bp = cursor.get(BP)?;
    // What lies below the stack pointer is left over from earlier calls.
    let height = bp.wrapping_sub(cursor.stack_pointer()).cast_signed();
    Some(move |offset: i64| {
        stack.read(bp.wrapping_add_signed(offset)).filter(|_| -offset <= height)
    })
}

/// The return address of code that has no frame of its own at the moment, if the cursor is in such code.
#[inline(always)]
pub fn top_of_stack(cursor: &Cursor, stack: &mut impl StackMemory) -> Option<u64> {
    let (sp, bp) = (cursor.stack_pointer(), cursor.get(BP)?);
    stack.read(sp).filter(|&it| it != bp).or_else(|| stack.read(sp.wrapping_add(8)))
}
