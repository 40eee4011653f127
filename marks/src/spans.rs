//! Spans that nest on one thread.

use std::marker::PhantomData;
use std::ops::BitOr;

use crate::runtime::switch::may_be_on;
use crate::runtime::thread::{emit, write};
use crate::wire::record::{Op, Record};

/// Remotery's flags, with its numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(u8);

impl Flags {
    pub const NONE: Self = Self(0);
    /// Remotery's viewer merges it with its siblings of the same name.
    pub const AGGREGATE: Self = Self(1);
    /// Directly inside a span of the same name, it counts as another call of that span.
    pub const RECURSIVE: Self = Self(2);
    /// It is outermost. Spans that are still open on the thread end here, as unfinished.
    pub const ROOT: Self = Self(4);
    /// Remotery's viewer gets the tree so far when it ends.
    pub const SEND_ON_CLOSE: Self = Self(8);

    /// Unknown bits are ignored.
    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self(bits as u8 & 15)
    }

    pub const fn bits(self) -> u32 {
        self.0 as u32
    }

    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Flags {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[inline(never)]
fn write_begin(name: &[u8], flags: Flags) {
    begin_unchecked(name, flags);
}

#[inline(never)]
fn write_end() {
    end_unchecked();
}

/// For the C header, which has made the check itself.
#[doc(hidden)]
#[inline(always)]
pub fn begin_unchecked(name: &[u8], flags: Flags) {
    write(Record::new(Op::Begin, name).with_flags(flags.0));
}

#[doc(hidden)]
#[inline(always)]
pub fn end_unchecked() {
    write(Record::new(Op::End, &[]));
}

/// Opens a span inside those that are open on this thread.
#[inline(always)]
pub fn begin(name: impl AsRef<[u8]>) {
    begin_with(name, Flags::NONE);
}

#[inline(always)]
pub fn begin_with(name: impl AsRef<[u8]>, flags: Flags) {
    if may_be_on() {
        write_begin(name.as_ref(), flags);
    }
}

/// Closes the innermost span.
#[inline(always)]
pub fn end() {
    if may_be_on() {
        write_end();
    }
}

/// Closes the innermost span, which gets this name if its begin was not recorded.
#[inline(always)]
pub fn end_named(name: impl AsRef<[u8]>) {
    if may_be_on() {
        emit(&Record::new(Op::End, name.as_ref()));
    }
}

/// Ends its span when dropped. Across an `await`, use an [`crate::AsyncSpan`].
#[must_use = "the span ends when this is dropped"]
#[derive(Debug)]
pub struct Span {
    has_begun: bool,
    stays_on_thread: PhantomData<*const ()>,
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if self.has_begun {
            write_end();
        }
    }
}

#[inline(always)]
pub fn span(name: impl AsRef<[u8]>) -> Span {
    span_with(name, Flags::NONE)
}

#[inline(always)]
pub fn span_with(name: impl AsRef<[u8]>, flags: Flags) -> Span {
    let has_begun = crate::is_on();
    if has_begun {
        write_begin(name.as_ref(), flags);
    }
    Span { has_begun, stays_on_thread: PhantomData }
}

/// A span until the end of the block: `span!("parse")` or `span!(name, Flags::AGGREGATE)`. The name
/// is evaluated only while marks are on.
#[macro_export]
macro_rules! span {
    ($name:expr) => {
        $crate::span!($name, $crate::Flags::NONE)
    };
    ($name:expr, $flags:expr) => {
        let _span = if $crate::is_on() { Some($crate::span_with($name, $flags)) } else { None };
    };
}
