//! The records of a jitdump, as Linux's `jitdump-specification.txt` has them.
//!
//! A process writes the file as it likes, so no count in it sizes an allocation.

use std::ops::Range;

use zerocopy::FromBytes;

use crate::text;

pub const MAGIC: u32 = 0x4a69_5444;
/// The flag of a file whose times are a processor's ticks.
pub const HAS_TICKS: u64 = 1;
pub const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
const UNWINDING: u32 = 4;

#[derive(FromBytes)]
#[repr(C)]
pub struct FileHeader {
    pub magic: u32,
    _version: u32,
    pub bytes: u32,
    _machine_and_pid: [u32; 3],
    _time: u64,
    pub flags: u64,
}

#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
pub struct RecordHeader {
    pub kind: u32,
    /// This header counts too.
    pub bytes: u32,
    pub time: u64,
}

/// The lines of the next function, in the file of its first line. Others are of inlined functions.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Lines {
    pub start: u64,
    pub file: String,
    /// Each line with the address from which it holds.
    pub rows: Vec<(u64, u32)>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Record<'a> {
    Load(Range<u64>, String),
    Move {
        from: u64,
        to: Range<u64>,
    },
    Lines(Lines),
    /// The next function's `.eh_frame`.
    Unwinding(&'a [u8]),
}

fn take<T: FromBytes>(bytes: &mut &[u8]) -> Option<T> {
    T::read_from_bytes(bytes.split_off(..size_of::<T>())?).ok()
}

/// Up to a NUL, or the end.
fn take_string<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let mut parts = bytes.splitn(2, |&it| it == 0);
    let string = parts.next().unwrap_or_default();
    *bytes = parts.next().unwrap_or_default();
    string
}

/// `None` for a record that is damaged, or of no use.
pub fn parse(kind: u32, mut body: &[u8]) -> Option<Record<'_>> {
    let range =
        |start: u64, bytes| Some(start..start.checked_add(bytes)?).filter(|it| !it.is_empty());
    let body = &mut body;
    Some(match kind {
        LOAD => {
            let [_thread, _, start, bytes, _index] = take(body)?;
            Record::Load(range(start, bytes)?, text::from_bytes(take_string(body)))
        }
        MOVE => {
            let [_thread, _, from, to, bytes] = take(body)?;
            Record::Move { from, to: range(to, bytes)? }
        }
        LINES => {
            let [start, count]: [u64; 2] = take(body)?;
            let (mut first, mut rows) = (None, Vec::new());
            for _ in 0..count {
                let (address, [line, _column], file) =
                    (take(body)?, take(body)?, take_string(body));
                // One byte of 0xff stands for the file before.
                if line != 0 && (*first.get_or_insert(file) == file || file == [0xff]) {
                    rows.push((address, line));
                }
            }
            Record::Lines(Lines { start, file: text::from_bytes(first?), rows })
        }
        UNWINDING => {
            let [all, index, _mapped] = take::<[u64; 3]>(body)?.map(|it| it as usize);
            let data = body.get(..all)?;
            // The specification puts the index first. perf, and so the runtimes, put it last.
            let starts_with_entry = data.get(4..8)? == [0; 4];
            Record::Unwinding(if starts_with_entry {
                data.get(..all.checked_sub(index)?)?
            } else {
                data.get(index..)?
            })
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use zerocopy::IntoBytes;

    use super::*;

    #[test]
    fn a_count_that_the_record_cannot_hold_is_damage() {
        let row = |line: u64, file: &[u8]| [[0x1000 + line, line].as_bytes(), file, b"\0"].concat();
        let rows = [row(1, b"a.js"), row(2, b"inlined.js"), row(3, b"a.js")].concat();
        let body = |count: u64| [[0x1000, count].as_bytes(), &rows].concat();
        let lines =
            Lines { start: 0x1000, file: "a.js".into(), rows: vec![(0x1001, 1), (0x1003, 3)] };
        assert_eq!(parse(LINES, &body(3)), Some(Record::Lines(lines)));
        assert_eq!(parse(LINES, &body(u64::MAX)), None);
    }

    #[test]
    fn the_index_of_an_unwind_table_may_come_first_or_last() {
        let (index, table) = ([1, 0x1b, 3, 0x3b, 9, 9, 9, 9], [4, 0, 0, 0, 0, 0, 0, 0]);
        for data in [[index, table], [table, index]] {
            let body = [[16_u64, 8, 0].as_bytes(), data.as_bytes()].concat();
            assert_eq!(parse(UNWINDING, &body), Some(Record::Unwinding(&table)));
        }
    }
}
