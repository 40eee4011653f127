//! Text and numbers that describe one instance of a span.

use crate::runtime::switch::may_be_on;
use crate::runtime::thread::emit;
use crate::wire::record::{Op, Record, tag_for};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TagValue<'a> {
    Text(&'a [u8]),
    Integer(i64),
}

impl<'a> From<&'a str> for TagValue<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.as_bytes())
    }
}

impl<'a> From<&'a String> for TagValue<'a> {
    fn from(text: &'a String) -> Self {
        Self::Text(text.as_bytes())
    }
}

macro_rules! from_integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for TagValue<'_> {
            /// Values above `i64::MAX` wrap.
            fn from(number: $integer) -> Self {
                Self::Integer(number as i64)
            }
        }
    )*};
}
from_integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

/// Tags the innermost open span. An empty key is no key.
#[inline(always)]
pub fn tag<'a>(key: impl AsRef<[u8]>, value: impl Into<TagValue<'a>>) {
    if may_be_on() {
        write_tag(tag_for::INNERMOST_SPAN, 0, key.as_ref(), value.into());
    }
}

pub(crate) fn write_tag(owner: u8, task: u64, key: &[u8], value: TagValue) {
    let (record, number) = match value {
        TagValue::Text(text) => (Record::new(Op::TextTag, key).with_value(text), 0),
        TagValue::Integer(number) => (Record::new(Op::IntegerTag, key), number as u64),
    };
    emit(&record.with_flags(owner).with_operands([number, task]));
}
