//! Finds where fibers start. Their unwind information does not say that they are roots, and what
//! lies beyond on their stacks is no caller.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

use iced_x86::Mnemonic;
use object::{Object, ObjectSymbol};
use profiler_common::arch::IS_ARM;
use profiler_common::unwind::{BLOCK_BYTES, Rule};

use crate::binary::CodeFile;
use crate::binary::elf::{Image, Region, plt};
use crate::model::FileOffset;
use crate::order::SortRows;

/// glibc's `__start_context`, to which a function of `makecontext`'s returns:
/// `mov rsp, rbx; mov rdi, [rsp]; test rdi, rdi`.
const START_CONTEXT: &[u8] = &[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff];
const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
/// Runs only in a new greenlet. The frames above it were its parent's, which has moved on since.
const GREENLET_START: &str = "UserGreenlet15inner_bootstrap";

/// Gives the code that starts fibers the root rule, among the `rows` of block `number`.
pub fn mark_roots(file: &CodeFile, image: &Image, number: u64, rows: &mut Vec<(u16, Rule)>) {
    let block = number * BLOCK_BYTES..(number + 1) * BLOCK_BYTES;
    let mut roots =
        if may_hold_glibc(file, image) { context_starts(image, &block) } else { Vec::new() };
    if is_greenlet(file) {
        roots.extend(greenlet_starts(image));
    }
    if may_hold_boost(file) {
        roots.extend(boost_start(image));
    }
    for addresses in roots {
        let Some(FileOffset(start)) = image.offset_of(addresses.start) else { continue };
        let [start, end] = [start, start.saturating_add(addresses.end - addresses.start)]
            .map(|offset| (offset.clamp(block.start, block.end) - block.start) as u16);
        if start < end {
            let after = rows.iter().rfind(|row| row.0 <= end).map(|row| (end, row.1));
            rows.retain(|row| !(start..=end).contains(&row.0));
            rows.push((start, Rule::ROOT));
            rows.extend(after.filter(|_| u64::from(end) < BLOCK_BYTES));
            rows.sort_rows_by_key(|row| row.0);
        }
    }
}

/// It is glibc, or may have been linked with it statically. Other files' code need not be read.
fn may_hold_glibc(file: &CodeFile, image: &Image) -> bool {
    let name = file.path.file_name().unwrap_or_default().as_bytes();
    !IS_ARM && (!image.needs_versions || name.starts_with(b"libc.") || name.starts_with(b"libc-"))
}

/// PHP's fibers are Boost's.
fn may_hold_boost(file: &CodeFile) -> bool {
    let name = file.path.file_name().unwrap_or_default().as_bytes();
    !IS_ARM && [&b"php"[..], b"libphp", b"libboost_context"].iter().any(|it| name.starts_with(it))
}

/// A fiber's function returns to the last instructions of `make_fcontext`, which follow its `ret`.
fn boost_start(image: &Image) -> Option<Range<u64>> {
    let elf = image.elf()?;
    let symbol =
        elf.dynamic_symbols().find(|it| it.is_definition() && it.name() == Ok("make_fcontext"))?;
    let function = symbol.address()..symbol.address().checked_add(symbol.size())?;
    let end = plt::instructions(image, &function).find(|it| it.mnemonic() == Mnemonic::Ret)?;
    Some(end.next_ip()..function.end)
}

pub fn is_greenlet(file: &CodeFile) -> bool {
    file.path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"_greenlet."))
}

/// A caller is looked up one byte before its return address. But nothing called `__start_context`,
/// and that byte belongs to some other function.
pub fn offset_to_name(file: &CodeFile, offset: FileOffset) -> FileOffset {
    let precedes_start = || {
        let image = file.image().filter(|it| may_hold_glibc(file, it))?;
        let length = (ENDBR64.len() + START_CONTEXT.len()) as u64;
        let next = image.address_of(offset)?.checked_add(1)?;
        let code = image.code(&(next..next.checked_add(length)?));
        Some(code.strip_prefix(ENDBR64).unwrap_or(code).starts_with(START_CONTEXT))
    };
    FileOffset(offset.0 + u64::from(precedes_start() == Some(true)))
}

/// Finds `__start_context` near the block. Each range starts at the byte before the function.
fn context_starts(image: &Image, block: &Range<u64>) -> Vec<Range<u64>> {
    const MARGIN: u64 = 16;
    let near = block.start.saturating_sub(MARGIN)..block.end + MARGIN;
    let in_segment = |segment: &Region| {
        let offsets = segment.offsets.start.max(near.start)..segment.offsets.end.min(near.end);
        let bytes = offsets.end.checked_sub(offsets.start)?;
        let first = segment.address.checked_add(offsets.start - segment.offsets.start)?;
        let code = image.code(&(first..first.checked_add(bytes)?));
        let at = memchr::memmem::find(code, START_CONTEXT)?;
        let start = code[..at].strip_suffix(ENDBR64).map_or(at, <[u8]>::len);
        Some((first + start as u64).checked_sub(1)?..first + (at + START_CONTEXT.len()) as u64)
    };
    image.code_segments().filter_map(in_segment).collect()
}

fn greenlet_starts(image: &Image) -> Vec<Range<u64>> {
    // This allows for the function and its cold part, in both symbol tables.
    const MOST: usize = 8;
    let Some(elf) = image.elf() else { return Vec::new() };
    let symbols = elf.symbols().chain(elf.dynamic_symbols());
    let starts = symbols.filter(|it| it.name().is_ok_and(|name| name.contains(GREENLET_START)));
    starts.take(MOST).map(|it| it.address()..it.address().saturating_add(it.size())).collect()
}
