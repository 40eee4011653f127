//! Finds in DWARF the calls that a compiler inlined, which pass no probe.

use std::borrow::Cow;

use gimli::{
    AttributeValue, DebuggingInformationEntry, EndianSlice, LittleEndian, constants as dw,
};
use object::{Object, ObjectSection};
use rustc_hash::FxHashSet;

use super::pattern::{FunctionPattern, without_parameters, without_type_arguments};
use super::symbols::Symbols;
use crate::binary::elf::{Elf, map_file, parse_elf, unpacked};
use crate::binary::symbols::demangle;

/// A larger section is not read, as that would take many seconds.
const MAX_SECTION_BYTES: u64 = 256 << 20;
/// References lead from an instance to its abstract function, and on to that one's declaration.
const MAX_REFERENCES: usize = 3;

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Unit<'a, 'b> = gimli::UnitRef<'b, Reader<'a>>;

/// Counts the inlined calls that match. Returns `None` if the file has no readable DWARF.
pub fn inlined_calls(symbols: &Symbols, pattern: &FunctionPattern) -> Option<usize> {
    let bytes = map_file(symbols.fullest_file())?;
    let elf = parse_elf(&bytes)?;
    let (strings, info) = (section(&elf, ".debug_str"), section(&elf, ".debug_info")?);
    if !strings.iter().chain([&info]).any(|it| pattern.may_match(it)) {
        return Some(0);
    }
    let wanted =
        [".debug_abbrev", ".debug_str_offsets", ".debug_line_str", ".debug_line", ".debug_addr"];
    let others = wanted.map(|name| (name, section(&elf, name)));
    let dwarf = gimli::Dwarf::load(|id| {
        let bytes = match id.name() {
            ".debug_info" => Some(&info),
            ".debug_str" => strings.as_ref(),
            name => others.iter().find(|it| it.0 == name).and_then(|it| it.1.as_ref()),
        };
        Ok::<_, ()>(EndianSlice::new(bytes.map_or(&[], |it| it), LittleEndian))
    });
    let (dwarf, mut count) = (dwarf.ok()?, 0);
    let mut headers = dwarf.units();
    while let Ok(Some(header)) = headers.next() {
        count += dwarf.unit(header).map_or(0, |unit| in_unit(unit.unit_ref(&dwarf), pattern));
    }
    Some(count)
}

fn section<'a>(elf: &Elf<'a>, name: &str) -> Option<Cow<'a, [u8]>> {
    let section = elf.section_by_name(name)?;
    if section.compressed_data().ok()?.uncompressed_size > MAX_SECTION_BYTES {
        return None;
    }
    unpacked(&section)
}

fn in_unit(unit: Unit, pattern: &FunctionPattern) -> usize {
    let (mut entries, mut count) = (unit.entries(), 0);
    let (mut matching, mut others) = (FxHashSet::default(), FxHashSet::default());
    while let Ok(Some(entry)) = entries.next_dfs() {
        if entry.tag() == dw::DW_TAG_inlined_subroutine
            && let Some(AttributeValue::UnitRef(origin)) =
                entry.attr_value(dw::DW_AT_abstract_origin)
            && !others.contains(&origin)
        {
            let is_it = matching.contains(&origin) || is_named(unit, entry, pattern) == Some(true);
            if is_it { &mut matching } else { &mut others }.insert(origin);
            count += usize::from(is_it);
        }
    }
    count
}

fn is_named<'a>(
    unit: Unit<'a, '_>,
    instance: &DebuggingInformationEntry<Reader<'a>>,
    pattern: &FunctionPattern,
) -> Option<bool> {
    let referred = |entry: &DebuggingInformationEntry<Reader<'a>>| {
        let links = [dw::DW_AT_abstract_origin, dw::DW_AT_specification];
        match links.into_iter().find_map(|it| entry.attr_value(it))? {
            AttributeValue::UnitRef(offset) => unit.entry(offset).ok(),
            _ => None,
        }
    };
    let chain =
        Vec::from_iter(std::iter::successors(referred(instance), referred).take(MAX_REFERENCES));
    let text = |key| {
        let value = chain.iter().find_map(|entry| entry.attr_value(key))?;
        Some(unit.attr_string(value).ok()?.to_string_lossy())
    };
    if let Some(symbol) = text(dw::DW_AT_linkage_name) {
        return Some(pattern.may_match(symbol.as_bytes()) && pattern.matches(&demangle(&symbol)));
    }
    // A static C++ function has only its own name, without its scope.
    let (name, wanted) =
        (text(dw::DW_AT_name)?, without_type_arguments(without_parameters(&pattern.name)));
    Some(
        pattern.matches(&name)
            || wanted.rsplit("::").next() == Some(&without_type_arguments(&name)),
    )
}
