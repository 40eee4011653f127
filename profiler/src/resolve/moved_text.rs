//! Recognises a file's code that a process has copied into memory of its own, at the same address.
//!
//! Servers do that to run from huge pages. `/proc` then lists the code as anonymous, and only the
//! mappings beside it tell which file it came from.

use rustix::param::page_size;

use super::address_space::Mapping;
use super::files::Files;
use super::host::Witness;
use crate::capture::CodeMapping;

const COMPARED_AT_ONCE: usize = 64 << 10;

/// The part of `anonymous` that is code of the file mapped `beside` it, byte for byte.
pub fn original(
    anonymous: &Mapping,
    beside: &CodeMapping,
    witness: Witness,
    files: &mut Files,
) -> Option<Mapping> {
    let file = files.behind(beside, witness)?;
    let (image, page) = (file.image()?, page_size() as u64);
    let is_same = |address: u64, code: &[u8]| {
        let Some(memory) = files.host.memory(witness.tid) else { return false };
        let mut copy = vec![0; COMPARED_AT_ONCE];
        (address..).step_by(COMPARED_AT_ONCE).zip(code.chunks(COMPARED_AT_ONCE)).all(
            |(address, code)| {
                memory.fill(address, &mut copy[..code.len()]) && copy[..code.len()] == *code
            },
        )
    };
    // Two segments can share a page of the file, so each that has the neighbour's is tried.
    let with_neighbour = image.segments().filter(|it| {
        (it.offsets.start / page * page..it.offsets.end).contains(&beside.file_offset)
    });
    let biases = with_neighbour.map(|it| {
        beside
            .start
            .wrapping_sub(it.address)
            .wrapping_add(it.offsets.start)
            .wrapping_sub(beside.file_offset)
    });
    let mut candidates = biases.flat_map(|bias| image.code_segments().map(move |it| (bias, it)));
    candidates.find_map(|(bias, segment)| {
        let (linked, loaded) = (segment.addresses(), segment.address.wrapping_add(bias));
        let start = loaded.max(anonymous.start);
        let end = loaded.checked_add(linked.end - linked.start)?.min(anonymous.end);
        let code = image.code(&(start.wrapping_sub(bias)..end.wrapping_sub(bias)));
        if start >= end || code.len() as u64 != end - start || !is_same(start, code) {
            return None;
        }
        let offset = (segment.offsets.start + (start - loaded)).checked_sub(start % page)?;
        let pages = start - start % page..end.next_multiple_of(page).min(anonymous.end);
        let mut original = Mapping::new(pages, offset, Some(file.clone()), anonymous.since);
        original.is_copy = true;
        Some(original)
    })
}
