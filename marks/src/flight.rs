//! The program's own view of its latest marks, for example to print after a slow request.
//!
//! ```
//! rprof_marks::set_enabled(true);
//! rprof_marks::instant("timeout");
//! let marks = rprof_marks::flight::read_thread();
//! assert_eq!(marks[0].name, b"timeout");
//! ```
//!
//! Reading takes nothing away, and resetting hides nothing from a recorder.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::runtime::{process, thread};
use crate::wire::layout::{RING_WORDS, RingEntry};
pub use crate::wire::record::Op as Kind;
use crate::wire::ring::{block_start, copy_from, read_mapped};
use crate::wire::{Decoder, Item};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mark {
    /// `CLOCK_MONOTONIC` nanoseconds.
    pub time: u64,
    pub tid: u32,
    /// Rises each time that marks go on. Pair begins with ends only within one.
    pub generation: u32,
    /// Never [`Kind::Context`].
    pub kind: Kind,
    /// A begin's [`crate::Flags`].
    pub flags: u8,
    /// Also a tag's key, a line of the log or a property's path.
    pub name: Vec<u8>,
    /// A tag's text.
    pub text: Vec<u8>,
    /// A tag's integer, a link, a task, or the bits of a property's `f64`.
    pub number: u64,
}

/// This thread's marks, oldest first.
pub fn read_thread() -> Vec<Mark> {
    let Some((slot, tid)) = thread::own_ring() else { return Vec::new() };
    let mut marks = read_ring(slot).unwrap_or_default();
    marks.retain(|mark| mark.tid == tid);
    marks
}

/// The marks of all threads, also those that have exited, oldest first.
pub fn read_all() -> Vec<Mark> {
    let mut marks: Vec<Mark> = (0..entries().len()).filter_map(read_ring).flatten().collect();
    marks.sort_by_key(|mark| mark.time);
    marks
}

pub fn reset_thread() {
    thread::own_ring().and_then(|(slot, _)| entries().get(slot)).into_iter().for_each(reset);
}

pub fn reset_all() {
    entries().iter().for_each(reset);
}

fn entries() -> &'static [RingEntry] {
    process::shared().map_or(&[], |shared| &shared.directory[..process::rings_used(shared)])
}

fn reset(entry: &RingEntry) {
    entry.floor.fetch_max(entry.head.load(Acquire), Relaxed);
}

fn read_ring(slot: usize) -> Option<Vec<Mark>> {
    let (entry, words) = (entries().get(slot)?, process::ring(slot)?);
    let floor = entry.floor.load(Relaxed);
    let read = |index, into: &mut [u8]| read_mapped(words, index, into);
    let excerpt = copy_from(&entry.head, block_start(floor), RING_WORDS, read);

    let (mut decoder, mut marks, mut context) = (Decoder::default(), Vec::new(), [0; _]);
    decoder.turn_to(&excerpt);
    while let Some(item) = decoder.next(&excerpt) {
        match item {
            Item::Record(_, record) if record.op == Kind::Context => context = record.operands,
            Item::Record(time, record) if decoder.position() > floor => marks.push(Mark {
                time,
                tid: context[0] as u32,
                generation: context[1] as u32,
                kind: record.op,
                flags: record.flags,
                name: record.name.into(),
                text: record.value.into(),
                number: record.operands[0],
            }),
            _ => {}
        }
    }
    Some(marks)
}
