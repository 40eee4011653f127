//! Rules for code that has no call frame information.
//!
//! Every process runs some: the loader's entry point, `_init`, the C runtime's constructors, the
//! system call in `clone`, and often the PLT. Their rules are read from their instructions.
//! Where that fails, code that sets up a frame pointer gets one frame-pointer step.

mod arm;
mod flow;
mod x86;

use std::ops::Range;

use object::{Object, ObjectSection};
use profiler_common::arch::IS_ARM;
use profiler_common::unwind::Rule;

pub use self::x86::rules_of_function;
use super::block::Rows;
use super::go;
use crate::binary::elf::{Image, Region};
use crate::order::SortRows;

/// How far outside a block to look for its functions' prologues and returns.
const MARGIN_BYTES: u64 = 4096;
/// How far the code at an entry point is taken to reach.
const ENTRY_BYTES: u64 = 128;
const MAX_INSTRUCTION_BYTES: u64 = 15;

/// V8's built-in functions are well over a megabyte, and have no unwind information.
const LEAST_V8_BYTES: u64 = 512 << 10;

const FUNCTION_ALIGNMENT: u64 = 16;
/// A file with this much code is a large C++ or Rust program's, and no C library.
const LARGE_CODE_BYTES: u64 = 16 << 20;

/// Whether V8 is in the file, which then exports constants for debuggers.
pub fn has_v8(image: &Image) -> bool {
    let names = image.elf().and_then(|elf| elf.section_by_name(".dynstr")?.data().ok());
    names.is_some_and(|it| memchr::memmem::find(it, b"v8dbg_off_fp_function").is_some())
}

/// Reading the padding between a large file's functions would bring all its code into memory. A
/// program that is linked with its C library may have a piece of `clone` in such a gap.
fn is_padding(image: &Image, gap: &Range<u64>) -> bool {
    let is_large = |it: &Region| it.offsets.end - it.offsets.start >= LARGE_CODE_BYTES;
    !gap.is_empty()
        && gap.start.checked_next_multiple_of(FUNCTION_ALIGNMENT) == Some(gap.end)
        && image.needs_versions
        && image.code_segments().any(is_large)
}

pub fn push_rules(image: &Image, gap: Range<u64>, rows: &mut Rows) {
    if is_padding(image, &gap) {
        return rows.push(gap.start, Rule::UNUSABLE);
    }
    // They keep frame pointers, and each frame is looked into on the way.
    if !IS_ARM && gap.end.saturating_sub(gap.start) >= LEAST_V8_BYTES && has_v8(image) {
        return rows.push(gap.start, Rule::FRAME_POINTER);
    }
    let Some(text) =
        image.go().map(|it| &it.text).filter(|it| it.start < gap.end && gap.start < it.end)
    else {
        return push_native(image, gap, rows);
    };
    push_native(image, gap.start..text.start, rows);
    if text.start < rows.addresses.end && rows.addresses.start < text.end {
        go::push_rules(image, text.clone(), rows);
    }
    push_native(image, text.end..gap.end, rows);
}

fn push_native(image: &Image, gap: Range<u64>, rows: &mut Rows) {
    let mut tables: Vec<_> = image.plt_sections.iter().map(Region::addresses).collect();
    tables.retain(|table| table.start < gap.end && gap.start < table.end);
    tables.sort_rows_by_key(|table| table.start);
    let mut from = gap.start;
    for table in tables {
        push_functions(image, from..table.start, rows);
        from = table.end;
        if table.start < rows.addresses.end && rows.addresses.start < table.end {
            let push = if IS_ARM { arm::push_plt } else { x86::push_plt };
            // Whole margins are skipped, so that decoding starts at an instruction.
            let skipped = rows.addresses.start.saturating_sub(table.start) / MARGIN_BYTES;
            let start = table.start + skipped.saturating_sub(1) * MARGIN_BYTES;
            let end = table.end.min(rows.addresses.end.saturating_add(MAX_INSTRUCTION_BYTES));
            push(image, &(start..end), rows);
        }
    }
    push_functions(image, from..gap.end, rows);
}

fn push_functions(image: &Image, gap: Range<u64>, rows: &mut Rows) {
    if gap.is_empty() || gap.end <= rows.addresses.start {
        return;
    }
    if let Some(entry) = image.entry.filter(|entry| gap.contains(entry)) {
        push_code(image, gap.start..entry, rows);
        rows.push(entry, Rule::ROOT);
        push_code(image, entry.saturating_add(ENTRY_BYTES)..gap.end, rows);
    } else {
        push_code(image, gap, rows);
    }
}

fn push_code(image: &Image, gap: Range<u64>, rows: &mut Rows) {
    let start = gap.start.max(rows.addresses.start.saturating_sub(MARGIN_BYTES));
    let end = gap.end.min(rows.addresses.end.saturating_add(MARGIN_BYTES));
    let push = if IS_ARM { arm::push_code } else { x86::push_code };
    push(image, start..end, rows);
}
