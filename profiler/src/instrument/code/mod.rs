//! Reads a function's instructions, to find where a breakpoint is safe, exact and cheap.

mod arm;
mod ifunc;
mod x86;

use std::ops::Range;

use profiler_common::arch::IS_ARM;
use rustc_hash::FxHashSet;

pub use self::ifunc::implementations;
use crate::binary::a64;
use crate::binary::elf::Image;

const MAX_FUNCTION_BYTES: u64 = 8 << 20;
/// Go checks for room on the stack within this many instructions.
const GO_CHECK_LENGTH: usize = 8;
/// The instruction that a USDT probe is while it is off.
pub const NOP: &[u8] = if IS_ARM { &a64::NOP.to_le_bytes() } else { &[0x90] };
/// How many bytes a call puts on the stack.
pub const CALL_BYTES: u64 = if IS_ARM { 0 } else { 8 };

/// An instruction that can take a breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Breakable {
    pub address: u64,
    /// The bytes by which the stack has grown on the way there.
    pub pushed: u64,
    /// Whether the kernel emulates the instruction. It single-steps others, at ten times the cost.
    pub is_emulated: bool,
}

/// What must be the same at an entry's probe as at the function's first instruction.
#[derive(Clone, Copy, Default)]
pub struct Unchanged {
    pub arguments: bool,
    pub stack_pointer: bool,
}

pub trait Body {
    /// A place that every call passes, once unless the function has [`Body::repeats`].
    fn entry(&self, unchanged: Unchanged) -> Option<Breakable>;
    /// Like [`Body::entry`], but after the check from which a Go function starts again once its
    /// stack has grown.
    fn entry_after_stack_check(&self) -> Option<Breakable>;
    /// The branches of a loop that begins at the very start, and the ways into `own_parts`, each with
    /// its condition. `None` if one cannot be probed.
    fn repeats(&self, own_parts: &[u64]) -> Option<Vec<(Breakable, u32)>>;
    fn exits(&self) -> Vec<Breakable>;
    /// Whether a call can end without passing one of the [`Body::exits`], as a tail call does.
    fn may_jump_out(&self) -> bool;
    /// The addresses outside the function that it calls or jumps to directly.
    fn callees(&self) -> Vec<u64>;
    /// Where the function jumps to at once, if it is only a stub.
    fn forwards_to(&self) -> Option<u64>;
    /// The place at which this function has control again after the call that ends at `address`.
    fn after_call(&self, address: u64) -> Option<Breakable>;
}

/// Decodes a function. `parts` are its main range, and then its cold ones.
pub fn read(image: &Image, parts: Vec<Range<u64>>) -> Box<dyn Body + '_> {
    if IS_ARM {
        Box::new(arm::Function::read(image, parts))
    } else {
        Box::new(x86::Function::read(image, parts))
    }
}

/// For a function that only goes on through a table, the offset in that table. Only on x86-64.
pub fn table_offset(image: &Image, function: &Range<u64>) -> Option<u64> {
    if IS_ARM { None } else { x86::table_offset(image, function) }
}

/// The return addresses of what look like direct calls of `functions`, each with its callee.
pub fn direct_calls(image: &Image, functions: &FxHashSet<u64>) -> Vec<(u64, u64)> {
    let find = if IS_ARM { arm::calls_in } else { x86::calls_in };
    let segments = image.code_segments().filter(|_| !functions.is_empty());
    segments.flat_map(|it| find(image, it.addresses(), functions)).collect()
}
