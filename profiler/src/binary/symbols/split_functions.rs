//! Tells a function that GCC split and put together again from one that calls itself.
//!
//! GCC splits the slow path off a function so as to inline the rest, and often inlines that part
//! back later. DWARF then shows the function inlined in itself, called from where it is declared.
//! blazesym does not say where that is, but it is before all of the function's code, whereas a
//! recursive call comes after some of it: the test that ends the recursion.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use rustc_hash::FxHashMap;

/// A test and its jump take at least this many bytes.
const STEP_BYTES: u64 = 4;
/// The most addresses that are looked up to judge one call. Larger functions get larger steps.
const MAX_LOOKUPS: u64 = 1024;
/// An optimiser gives some instructions the line of another function, further up in the file.
const MAX_LINES_BEFORE: u32 = 30;

/// A line and a column.
type Position = (u32, u32);

/// A function at an address, and where it is in its source. In all but the innermost function,
/// that is the call of the next one.
pub struct Level<'a> {
    pub name: Cow<'a, str>,
    pub file: Option<PathBuf>,
    /// The line and the column are each 0 if unknown.
    pub line: u32,
    pub column: u32,
}

/// Remembers which calls in one file GCC made up.
#[derive(Default)]
pub struct SplitFunctions {
    /// Whether a call is the compiler's, by the start of the code around it and its position.
    verdicts: FxHashMap<(u64, Position), bool>,
}

impl SplitFunctions {
    /// Takes the calls that GCC made up out of `levels`, which are outermost first. `extent` is the
    /// code around them, and `look_up` finds the levels at an address in there.
    pub fn join<'a>(
        &mut self,
        levels: &mut Vec<Level>,
        extent: &Range<u64>,
        mut look_up: impl FnMut(u64) -> Vec<Level<'a>>,
    ) {
        let mut is_made_up = |call: &Level, callee: &Level| {
            let (inside, at) = (position_in(call, callee)?, position_in(call, call)?);
            let judge = || is_before_all_code(call, at, extent, &mut look_up);
            Some(
                !precedes(inside, at)
                    && *self.verdicts.entry((extent.start, at)).or_insert_with(judge),
            )
        };
        let mut at = 0;
        while let [call, callee, ..] = &levels[at..] {
            match is_made_up(call, callee) {
                Some(true) => drop(levels.remove(at)),
                _ => at += 1,
            }
        }
    }
}

/// Where `other` is, if it is in the same function and file as `function`.
fn position_in(function: &Level, other: &Level) -> Option<Position> {
    let [own_file, other_file] = [function, other].map(|it| it.file.as_ref()?.file_name());
    let is_same = is_same_function(&function.name, &other.name) && own_file == other_file;
    (is_same && other.line > 0).then_some((other.line, other.column))
}

/// The copies of a constructor or destructor differ in the digit after its `C` or `D`.
fn is_same_function(one: &str, other: &str) -> bool {
    let (one, other) = (one.as_bytes(), other.as_bytes());
    let Some(at) = one.iter().zip(other).position(|(a, b)| a != b) else { return one == other };
    one.starts_with(b"_Z")
        && matches!(one[..=at], [.., b'C' | b'D', b'0'..=b'5'])
        && one[at + 1..] == other[at + 1..]
        && matches!(one[at + 1..], [b'E' | b'I', ..])
}

/// Whether code at `position` shows that the call `at` is inside its function's body.
fn precedes(position: Position, at: Position) -> bool {
    position < at && at.0 - position.0 <= MAX_LINES_BEFORE
}

/// Whether the call comes before all of its function's code. It does not if all that code is at one
/// position, as in a function that a macro defines.
fn is_before_all_code<'a>(
    call: &Level,
    at: Position,
    extent: &Range<u64>,
    look_up: impl FnMut(u64) -> Vec<Level<'a>>,
) -> bool {
    let step = extent.end.saturating_sub(extent.start).div_ceil(MAX_LOOKUPS).max(STEP_BYTES);
    let mut has_code_after = false;
    for levels in extent.clone().step_by(step as usize).map(look_up) {
        for position in levels.iter().filter_map(|it| position_in(call, it)) {
            if precedes(position, at) {
                return false;
            }
            has_code_after |= position > at;
        }
    }
    has_code_after
}
