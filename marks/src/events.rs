//! Marks that are one moment.

use crate::runtime::switch::may_be_on;
use crate::runtime::thread::emit;
use crate::runtime::{process, thread};
use crate::tags::{TagValue, write_tag};
use crate::wire::record::{MAX_TEXT_BYTES, Op, Record, cut, tag_for};

#[inline(always)]
pub fn instant(name: impl AsRef<[u8]>) {
    if may_be_on() {
        emit(&Record::new(Op::Instant, name.as_ref()));
    }
}

#[inline(always)]
pub fn tagged_instant<'a>(
    name: impl AsRef<[u8]>,
    key: impl AsRef<[u8]>,
    value: impl Into<TagValue<'a>>,
) {
    if may_be_on() {
        write_tag(tag_for::NEXT_INSTANT, 0, key.as_ref(), value.into());
        emit(&Record::new(Op::Instant, name.as_ref()));
    }
}

/// Ends the process's current frame of this name, and begins the next.
#[inline(always)]
pub fn frame(name: impl AsRef<[u8]>) {
    if may_be_on() {
        emit(&Record::new(Op::Frame, name.as_ref()));
    }
}

/// Records each line of `text`, a long one in pieces.
#[inline(always)]
pub fn log(text: impl AsRef<[u8]>) {
    if may_be_on() {
        write_lines(text.as_ref());
    }
}

fn write_lines(text: &[u8]) {
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let mut rest = line.strip_suffix(b"\n").unwrap_or(line);
        loop {
            let piece = cut(rest, MAX_TEXT_BYTES);
            emit(&Record::new(Op::Log, piece));
            rest = &rest[piece.len()..];
            if rest.is_empty() {
                break;
            }
        }
    }
}

/// Names this thread in profiles, in up to 64 bytes. A recorder that attaches later learns the
/// name at the thread's next mark. The kernel's name for the thread stays as it is.
pub fn set_thread_name(name: impl AsRef<[u8]>) {
    thread::set_name(name.as_ref());
}

/// Joins the span that hands work over to the spans that take it up. The number means the same in
/// another process, and 0 links nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Link(pub u64);

/// Starts a link at the innermost open span.
#[inline(always)]
pub fn link_out() -> Link {
    if !crate::is_on() {
        return Link(0);
    }
    let id = process::new_id();
    emit(&Record::new(Op::LinkOut, &[]).with_operands([id]));
    Link(id)
}

/// Ends a link at the innermost open span. One link may come in at many.
#[inline(always)]
pub fn link_in(link: Link) {
    if link.0 != 0 && may_be_on() {
        emit(&Record::new(Op::LinkIn, &[]).with_operands([link.0]));
    }
}
