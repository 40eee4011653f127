//! Reads the name, file and lines of a code object from copies of their objects.

use profiler_common::walkers::python::{Layout, grouping};
use profiler_common::walkers::{part, word};

use crate::capture::Code;

pub struct SourceLine {
    pub name: String,
    pub file: String,
    /// The line's number, or 0 if it is unknown.
    pub line: u32,
}

pub fn source_line(code: &Code, layout: &Layout, position: u64) -> Option<SourceLine> {
    let [name, file] = [part::NAME, part::FILE].map(|part| string(&code.parts[part], layout));
    let table =
        contents(&code.parts[part::LINES], layout, layout.bytes_data, 1).unwrap_or_default();
    let is_whole = length(&code.parts[part::LINES], layout) == Some(table.len());
    let lines_down = match position {
        0 => Some(0),
        word::NO_POSITION => None,
        _ if layout.grouping == grouping::EVERY_FRAME && layout.thread_c_frame == 0 => {
            in_steps(table, is_whole, position - 1)
        }
        _ if layout.grouping == grouping::EVERY_FRAME => in_pairs(table, position - 1),
        _ => in_locations(table, position - 1),
    };
    let line = lines_down.and_then(|it| u32::try_from(i64::from(code.detail) + it).ok());
    Some(SourceLine { name: name?, file: file?, line: line.unwrap_or(0) })
}

fn length(object: &[u8], layout: &Layout) -> Option<usize> {
    Some(u32::from_ne_bytes(*object.get(layout.object_length.into()..)?.first_chunk()?) as usize)
}

/// Returns an object's items, as far as they were copied.
fn contents<'a>(object: &'a [u8], layout: &Layout, start: u16, width: usize) -> Option<&'a [u8]> {
    let rest = object.get(start.into()..)?;
    Some(&rest[..rest.len().min(length(object, layout)? * width)])
}

pub(super) fn string(object: &[u8], layout: &Layout) -> Option<String> {
    let state = u32::from_ne_bytes(*object.get(layout.string_state.into()..)?.first_chunk()?);
    let state = state >> layout.string_kind_shift;
    let (width, is_compact, is_ascii) = (state as usize & 7, state & 8 != 0, state & 16 != 0);
    if !is_compact || ![1, 2, 4].contains(&width) {
        return None;
    }
    let start = if is_ascii { layout.ascii_text } else { layout.other_text };
    let character = |bytes: &[u8]| {
        let number = bytes.iter().rfold(0, |number, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(contents(object, layout, start, width)?.chunks_exact(width).map(character).collect())
}

/// Before 3.10 there is a pair for each new line: how many bytes and lines it is from the last.
/// The last line reaches to the end of the code, so a cut table does not say where it stops.
fn in_steps(table: &[u8], is_whole: bool, byte: u64) -> Option<i64> {
    let (mut start, mut line) = (0, 0);
    for &[bytes, step] in table.as_chunks().0 {
        start += u64::from(bytes);
        if start > byte {
            return Some(line);
        }
        line += i64::from(step as i8);
    }
    is_whole.then_some(line)
}

/// 3.10 has a pair for each run of instructions: its bytes, and how far its line is from the last.
fn in_pairs(table: &[u8], instruction: u64) -> Option<i64> {
    const NO_LINE: i8 = -128;
    let (mut end, mut line) = (0, 0);
    table.as_chunks().0.iter().find_map(|&[bytes, step]| {
        let step = Some(step as i8).filter(|&step| step != NO_LINE);
        (end, line) = (end + u64::from(bytes), line + i64::from(step.unwrap_or(0)));
        (2 * instruction < end).then(|| step.map(|_| line))
    })?
}

/// From 3.11 an entry's first byte has the top bit set, then four bits of form and three of length.
fn in_locations(table: &[u8], instruction: u64) -> Option<i64> {
    let (mut end, mut line) = (0, 0);
    table.chunk_by(|_, next| next & 0x80 == 0).find_map(|entry| {
        let step = match entry[0] >> 3 & 15 {
            15 => None,
            13 | 14 => Some(signed_varint(&entry[1..])),
            form => Some(form.saturating_sub(10).into()),
        };
        (end, line) = (end + u64::from(entry[0] & 7) + 1, line + step.unwrap_or(0));
        (instruction < end).then(|| step.map(|_| line))
    })?
}

/// Decodes a number of six bits a byte, lowest first, with the sign in the lowest bit of all.
fn signed_varint(bytes: &[u8]) -> i64 {
    let length = bytes.iter().take(6).position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let value = bytes[..length].iter().rfold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    if value & 1 == 0 { value >> 1 } else { -(value >> 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_table_from_before_3_10_gives_the_lines_that_it_has_and_no_others() {
        let layout = Layout { object_length: 0, bytes_data: 4, ..Layout::default() };
        let layout = Layout { string_state: 4, ascii_text: 8, ..layout };
        let name = || [&1_u32.to_ne_bytes()[..], &0b11001_u32.to_ne_bytes(), b"f"].concat().into();
        // Each of 10,000 lines is one instruction of two bytes.
        let table = [&20_000_u32.to_ne_bytes()[..], &[2, 1].repeat(10_000)].concat();
        let line = |copied: usize, byte: u64| {
            let code = Code { detail: 1, parts: [name(), name(), table[..copied].into()] };
            source_line(&code, &layout, byte + 1).unwrap().line
        };
        assert_eq!([100, 19_000].map(|byte| line(part::LONGEST - 1, byte)), [51, 0]);
        assert_eq!([19_000, 20_000].map(|byte| line(table.len(), byte)), [9501, 10_001]);
    }
}
