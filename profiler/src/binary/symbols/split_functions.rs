//! Tells a function that GCC split and put together again from one that calls itself.
//!
//! GCC splits the slow path off a function so as to inline the rest, and often inlines that part
//! back later. DWARF then shows the function inlined in itself, called from where it is declared.
//! blazesym does not say where that is, but it is before all of the function's code, whereas a
//! recursive call comes after some of it: the test that ends the recursion.

use std::ops::Range;

use blazesym::symbolize::{CodeInfo, Sym};
use rustc_hash::FxHashMap;

/// A test and its jump take at least this many bytes.
const STEP_BYTES: u64 = 4;
/// The most addresses that are looked up to judge one call. Larger functions get larger steps.
const MAX_LOOKUPS: u64 = 1024;
/// An optimiser gives some instructions the line of another function, further up in the file.
const MAX_LINES_BEFORE: u32 = 30;

/// A line and a column.
type Position = (u32, u16);

/// A function at an address, and where it is in its source. In all but the innermost function,
/// that is the call of the next one.
pub type Level<'a> = (&'a str, Option<&'a CodeInfo<'a>>);

/// Of one file.
#[derive(Default)]
pub struct SplitFunctions {
    /// Whether a call is the compiler's, by the start of the code around it and its position.
    verdicts: FxHashMap<(u64, Position), bool>,
}

impl SplitFunctions {
    /// The functions of `symbol`, outermost first, without the calls that GCC made up. `extent` is
    /// the code around it, and `look_up` finds the symbol at an address in there.
    pub fn levels<'a, 'b>(
        &mut self,
        symbol: &'a Sym<'a>,
        extent: Option<&Range<u64>>,
        look_up: impl Fn(u64) -> Option<Sym<'b>>,
    ) -> impl Iterator<Item = Level<'a>> {
        let callees = levels(symbol).skip(1).map(Some).chain([None]);
        let mut is_made_up = move |call: Level, callee: Level| {
            let (extent, at) = (extent?, position_in(call, call)?);
            let inside = position_in(call, callee)?;
            let judge = || is_before_all_code(call, at, extent, &look_up);
            let verdict = self.verdicts.entry((extent.start, at));
            Some(!precedes(inside, at) && *verdict.or_insert_with(judge))
        };
        levels(symbol).zip(callees).filter_map(move |(level, callee)| {
            (callee.and_then(|it| is_made_up(level, it)) != Some(true)).then_some(level)
        })
    }
}

fn levels<'a>(symbol: &'a Sym<'a>) -> impl Iterator<Item = Level<'a>> {
    let inlined = symbol.inlined.iter().filter(|it| !it.name.is_empty());
    std::iter::once((&*symbol.name, symbol.code_info.as_deref()))
        .chain(inlined.map(|it| (&*it.name, it.code_info.as_ref())))
}

/// Where `other` is, if it is in the same function and file as `function`.
fn position_in(function: Level, other: Level) -> Option<Position> {
    let (own, place) = (function.1?, other.1?);
    let is_same = own.file == place.file && is_same_function(function.0, other.0);
    Some((place.line.filter(|&it| it > 0 && is_same)?, place.column.unwrap_or(0)))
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

/// Not if all of the function is at one position, as one that a macro defines is.
fn is_before_all_code<'a>(
    call: Level,
    at: Position,
    extent: &Range<u64>,
    look_up: impl Fn(u64) -> Option<Sym<'a>>,
) -> bool {
    let step = extent.end.saturating_sub(extent.start).div_ceil(MAX_LOOKUPS).max(STEP_BYTES);
    let mut has_code_after = false;
    for symbol in extent.clone().step_by(step as usize).filter_map(look_up) {
        for position in levels(&symbol).filter_map(|it| position_in(call, it)) {
            if precedes(position, at) {
                return false;
            }
            has_code_after |= position > at;
        }
    }
    has_code_after
}
