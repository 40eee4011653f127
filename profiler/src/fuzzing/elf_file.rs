//! Small ELF files, in which nearly every byte matters to a parser.

use std::fs::File;
use std::io::Write;

use object::elf;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::binary::elf::Image;

/// The whole file is one segment of code, at this address.
pub const BASE: u64 = 0x1_0000;
/// The first word of its header.
pub const CODE_SEGMENT: u64 = elf::PT_LOAD as u64 | (elf::PF_X as u64) << 32;
const HEADER_BYTES: u64 = 64;

pub fn file_of(bytes: &[u8]) -> File {
    let mut file = File::from(memfd_create("elf", MemfdFlags::CLOEXEC).expect("a file in memory"));
    file.write_all(bytes).expect("room in memory");
    file
}

pub fn image_of(bytes: &[u8]) -> Option<Image> {
    Image::parse(&file_of(bytes))
}

pub fn words32(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|&word| (word as u32).to_le_bytes()).collect()
}

pub fn words64(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

#[derive(Default)]
pub struct ElfFile {
    contents: Vec<u8>,
    /// Each header in words.
    pub sections: Vec<[u64; 8]>,
    pub segments: Vec<[u64; 7]>,
    pub names: Vec<u8>,
}

impl ElfFile {
    /// Where the next section will be.
    pub fn next_address(&self) -> u64 {
        BASE + HEADER_BYTES + self.contents.len() as u64
    }

    /// Returns its address. Symbols and relocations refer to the section before them.
    pub fn add(&mut self, name: &str, kind: u32, bytes: &[u8]) -> u64 {
        let (address, length) = (self.next_address(), bytes.len() as u64);
        let is_linked = matches!(kind, elf::SHT_SYMTAB | elf::SHT_DYNSYM | elf::SHT_RELA);
        let link = if is_linked { self.sections.len() as u64 } else { 0 };
        let name_and_kind = (self.names.len() as u64 + 1) | u64::from(kind) << 32;
        let flags = if is_linked { elf::SHF_ALLOC.into() } else { 0 };
        self.sections.push([name_and_kind, flags, address, address - BASE, length, link, 4, 0]);
        self.names.extend([b"\0", name.as_bytes()].concat());
        self.contents.extend(bytes);
        self.contents.resize(self.contents.len().next_multiple_of(8), 0);
        let segment = match name {
            ".dynamic" => elf::PT_DYNAMIC,
            ".eh_frame_hdr" => elf::PT_GNU_EH_FRAME,
            _ => return address,
        };
        self.segments.push([segment.into(), address - BASE, address, 0, length, length, 8]);
        address
    }

    pub fn add_plain(&mut self, name: &str, bytes: &[u8]) -> u64 {
        self.add(name, elf::SHT_PROGBITS, bytes)
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.add("", elf::SHT_STRTAB, &[&self.names[..], b"\0\0"].concat());
        let end = self.next_address() - BASE;
        self.segments.push([CODE_SEGMENT, 0, BASE, 0, end, end, 8]);
        self.sections.insert(0, [0; 8]);
        let [segments, sections] = [self.segments.len(), self.sections.len()].map(|it| it as u64);
        let header = [
            u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"),
            0,
            u64::from(elf::ET_DYN) | u64::from(elf::EM_X86_64) << 16 | 1 << 32,
            0,
            end,
            end + 56 * segments,
            HEADER_BYTES << 32 | 56 << 48,
            segments | 64 << 16 | sections << 32 | (sections - 1) << 48,
        ];
        let tables = [self.segments.as_flattened(), self.sections.as_flattened()].concat();
        [words64(&header), self.contents, words64(&tables)].concat()
    }
}
