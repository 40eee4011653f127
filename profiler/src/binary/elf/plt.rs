//! Procedure linkage tables, read from their code: lld and mold give them no unwind information,
//! and no linker gives them symbols.

use std::ops::Range;

use iced_x86::{Decoder, Instruction, Mnemonic};
use object::elf::SHF_ALLOC;
use object::read::elf::{Rela, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, ObjectSymbolTable};
use profiler_common::arch::IS_ARM;

use super::{Image, Region};
use crate::binary::a64::{self, Mention};

pub const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

pub struct Entry {
    pub addresses: Range<u64>,
    /// Where the entry finds the address that it jumps to.
    slot: Option<u64>,
}

pub enum Callee<'a> {
    Named(&'a [u8]),
    /// An indirect function of the same file, by the address of its resolver.
    Resolver(u64),
}

pub fn instructions<'a>(
    image: &'a Image,
    addresses: &Range<u64>,
) -> impl Iterator<Item = Instruction> + use<'a> {
    Decoder::with_ip(64, image.code(addresses), addresses.start, 0).into_iter()
}

pub fn entry_at(image: &Image, address: u64) -> Option<Entry> {
    let section =
        image.plt_sections.iter().map(Region::addresses).find(|s| s.contains(&address))?;
    if IS_ARM {
        return arm_entry_at(image, section, address);
    }
    // An entry takes 16 bytes, or 8 if it is a bare jump and padding.
    let is_short = matches!(image.code(&section), [0xff, 0x25, _, _, _, _, 0x66, 0x90, ..]);
    let size = if is_short { 8 } else { 16 };
    let start = address - (address - section.start) % size;
    let addresses = start..start.saturating_add(size);
    let jump = instructions(image, &addresses)
        .find(|it| it.mnemonic() == Mnemonic::Jmp && it.is_ip_rel_memory_operand());
    Some(Entry { addresses, slot: jump.map(|jump| jump.ip_rel_memory_address()) })
}

/// An entry takes 16 or 24 bytes, and ends with its jump.
fn arm_entry_at(image: &Image, section: Range<u64>, address: u64) -> Option<Entry> {
    let ends = |range: Range<u64>| {
        a64::decode(image, &range).filter(|it| it.is_indirect_jump()).map(|it| it.address + 4)
    };
    let start = ends(address.saturating_sub(48).max(section.start)..address).last();
    let addresses = start.unwrap_or(section.start)..ends(address & !3..section.end).next()?;
    let slot = a64::mentions(a64::decode(image, &addresses)).find_map(|it| match it {
        Mention::LoadFrom(slot) => Some(slot),
        Mention::Address(_) => None,
    });
    Some(Entry { addresses, slot })
}

pub fn callee<'a>(image: &'a Image, entry: &Entry) -> Option<Callee<'a>> {
    in_slot(image, entry.slot?)
}

/// What the loader puts at an address.
pub fn in_slot(image: &Image, slot: u64) -> Option<Callee<'_>> {
    let elf = image.elf()?;
    let (sections, data) = (elf.elf_section_table(), elf.data());
    let loaded = sections.iter().filter(|it| it.sh_flags(LE) & u64::from(SHF_ALLOC) != 0);
    let relocations = loaded.filter_map(|it| Some(it.rela(LE, data).ok()??.0));
    // The search runs backwards, as linkers put first the many that only add the load address.
    let relocation = relocations.flatten().rfind(|it| it.r_offset(LE) == slot)?;
    match relocation.symbol(LE, false) {
        Some(index) => {
            let symbol = elf.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
            symbol.name_bytes().ok().map(Callee::Named)
        }
        None => Some(Callee::Resolver(relocation.r_addend(LE) as u64)),
    }
}
