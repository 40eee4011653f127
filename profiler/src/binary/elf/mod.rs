//! The parts of an ELF file that unwinding and naming need. Any of them may be damaged.

mod fdes;
pub mod go;
mod guarded_map;
pub mod plt;
mod resident;

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::sync::OnceLock;

use object::read::elf::{Dyn, ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{CompressionFormat, LittleEndian as LE, Object, ObjectSection, elf};
use profiler_common::unwind::BLOCK_BYTES;

pub use self::fdes::{Fde, FrameSection};
pub use self::guarded_map::{FileMap, map_file};
pub use self::resident::{ResidentFiles, unmapping};
use crate::model::FileOffset;

/// The most functions that one walk through a table visits. A block has at most half as many.
const MAX_FUNCTIONS_WALKED: usize = 2 * BLOCK_BYTES as usize;
/// Program headers are limited because every lookup goes through them. A linker writes a dozen.
const MAX_PROGRAM_HEADERS: usize = 256;
/// The search for a section reads every name, and each may run to the end of their table.
const MAX_NAME_SEARCH_BYTES: u64 = 1 << 32;

pub type Elf<'a> = ElfFile64<'a, LE>;

/// Bytes of the file, and the address at which the linker put them.
#[derive(Clone, Debug)]
pub struct Region {
    pub offsets: Range<u64>,
    pub address: u64,
}

impl Region {
    fn new(offset: u64, length: u64, address: u64) -> Option<Self> {
        address.checked_add(length)?;
        Some(Self { offsets: offset..offset.checked_add(length)?, address })
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + (self.offsets.end - self.offsets.start)
    }
}

#[derive(Debug)]
pub struct Image {
    data: guarded_map::FileMap,
    pub build_id: Vec<u8>,
    /// The loadable segments, and whether each is executable.
    segments: Vec<(Region, bool)>,
    /// Where the kernel starts a process, if this file is one that it starts.
    pub entry: Option<u64>,
    /// The loader patches its code, which then differs from the file's.
    pub has_text_relocations: bool,
    /// It asks other files for versions of their symbols, as all do that are linked against glibc.
    pub needs_versions: bool,
    pub plt_sections: Vec<Region>,
    eh_frame_hdr: Option<Region>,
    eh_frame: Option<Region>,
    debug_frame: Option<Region>,
    fde_index: OnceLock<fdes::Index>,
    go: OnceLock<Option<go::Tables>>,
}

impl Image {
    /// Parses a file. Like the loader, it needs only program headers; sections add what they can.
    pub fn parse(file: &File) -> Option<Self> {
        let data = map_file(file)?;
        let header = elf::FileHeader64::<LE>::parse(&*data).ok()?;
        let programs = header.program_headers(LE, &*data).ok()?;
        let programs = &programs[..programs.len().min(MAX_PROGRAM_HEADERS)];
        let region = |p: &elf::ProgramHeader64<LE>| {
            Region::new(p.p_offset(LE), p.p_filesz(LE), p.p_vaddr(LE))
        };
        let of_type = |kind: u32| programs.iter().filter(move |p| p.p_type(LE) == kind);

        let tags = || programs.iter().filter_map(|p| p.dynamic(LE, &*data).ok()?).flatten();
        // A library's entry point is a leftover. The loader itself needs no other library.
        let needs_libraries = tags().any(|tag| tag.d_tag(LE) == elf::DT_NEEDED);
        let is_program = of_type(elf::PT_INTERP).next().is_some() || !needs_libraries;

        let sections =
            header.sections(LE, &*data).ok().filter(|_| has_usual_headers(header, &data));
        let section = |name: &str| {
            let (_, found) = sections?.section_by_name(LE, name.as_bytes())?;
            let (offset, length) = found.file_range(LE)?;
            let is_plain = found.sh_flags(LE) & u64::from(elf::SHF_COMPRESSED) == 0;
            Region::new(offset, length, found.sh_addr(LE)).filter(|_| is_plain)
        };
        let build_id = parse_elf(&data).and_then(|it| it.build_id().ok()?);

        Some(Self {
            build_id: build_id.unwrap_or_default().to_vec(),
            segments: of_type(elf::PT_LOAD)
                .filter_map(|p| Some((region(p)?, p.p_flags(LE) & elf::PF_X != 0)))
                .collect(),
            entry: Some(header.e_entry(LE)).filter(|&entry| is_program && entry != 0),
            has_text_relocations: tags().any(|tag| {
                tag.d_tag(LE) == elf::DT_TEXTREL
                    || tag.d_tag(LE) == elf::DT_FLAGS
                        && tag.d_val(LE) & u64::from(elf::DF_TEXTREL) != 0
            }),
            needs_versions: tags().any(|tag| tag.d_tag(LE) == elf::DT_VERNEED),
            plt_sections: plt::SECTIONS.into_iter().filter_map(section).collect(),
            eh_frame_hdr: of_type(elf::PT_GNU_EH_FRAME).find_map(region),
            eh_frame: section(".eh_frame"),
            debug_frame: section(".debug_frame"),
            fde_index: OnceLock::new(),
            go: OnceLock::new(),
            data,
        })
    }

    pub fn elf(&self) -> Option<Elf<'_>> {
        parse_elf(&self.data)
    }

    pub fn segments(&self) -> impl Iterator<Item = &Region> {
        self.segments.iter().map(|(region, _)| region)
    }

    pub fn code_segments(&self) -> impl Iterator<Item = &Region> {
        self.segments.iter().filter(|(_, executable)| *executable).map(|(region, _)| region)
    }

    pub fn address_of(&self, FileOffset(offset): FileOffset) -> Option<u64> {
        let segment = self.code_segments().find(|segment| segment.offsets.contains(&offset))?;
        Some(segment.address + (offset - segment.offsets.start))
    }

    /// Returns how far addresses of code are above their file offsets, if all segments agree.
    pub fn address_shift(&self) -> Option<u64> {
        let mut shifts = self.code_segments().map(|it| it.address.wrapping_sub(it.offsets.start));
        shifts.next().filter(|&first| shifts.all(|it| it == first))
    }

    /// Returns the file offset of an address of code or data.
    pub fn offset_of(&self, address: u64) -> Option<FileOffset> {
        self.rest_of_segment(address).map(|rest| FileOffset(rest.offsets.start))
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.code_segments().any(|segment| segment.addresses().contains(&address))
    }

    /// Returns the region from `address` to the end of its segment.
    fn rest_of_segment(&self, address: u64) -> Option<Region> {
        let (segment, _) = self.segments.iter().find(|(s, _)| s.addresses().contains(&address))?;
        let start = segment.offsets.start + (address - segment.address);
        Some(Region { offsets: start..segment.offsets.end, address })
    }

    /// Returns the bytes at `addresses`, as far as one segment holds them.
    pub fn code(&self, addresses: &Range<u64>) -> &[u8] {
        let rest = self.rest_of_segment(addresses.start).map_or(&[][..], |rest| self.bytes(&rest));
        &rest[..rest.len().min(addresses.end.saturating_sub(addresses.start) as usize)]
    }

    fn bytes(&self, region: &Region) -> &[u8] {
        let end = (region.offsets.end as usize).min(self.data.len());
        self.data.get(region.offsets.start as usize..end).unwrap_or_default()
    }
}

/// Returns `None` if the file is damaged, or its headers would take unduly long to follow.
pub fn parse_elf(data: &[u8]) -> Option<Elf<'_>> {
    let header = elf::FileHeader64::<LE>::parse(data).ok()?;
    has_usual_headers(header, data).then(|| Elf::parse(data).ok())?
}

/// A section's bytes. It takes as much memory as the section says, so the caller checks that first.
pub fn unpacked<'a>(section: &impl ObjectSection<'a>) -> Option<Cow<'a, [u8]>> {
    let stored = section.compressed_data().ok()?;
    let (mut bytes, size) = (Vec::new(), stored.uncompressed_size);
    match stored.format {
        CompressionFormat::None => return Some(stored.data.into()),
        CompressionFormat::Zlib => {
            flate2::read::ZlibDecoder::new(stored.data).take(size).read_to_end(&mut bytes).ok()?;
        }
        _ => bytes = zstd::bulk::decompress(stored.data, size as usize).ok()?,
    }
    Some(bytes.into())
}

/// Refuses headers that multiply the work, such as sections that lie on top of each other.
pub fn has_usual_headers(header: &elf::FileHeader64<LE>, data: &[u8]) -> bool {
    let sections = header.section_headers(LE, data).unwrap_or_default();
    let size = |it: &elf::SectionHeader64<LE>| it.data(LE, data).map_or(0, <[u8]>::len) as u64;
    let names = header.shstrndx(LE, data).ok().and_then(|index| sections.get(index as usize));
    header.program_headers(LE, data).unwrap_or_default().len() <= MAX_PROGRAM_HEADERS
        && names.map_or(0, size).saturating_mul(sections.len() as u64) <= MAX_NAME_SEARCH_BYTES
        && sections.iter().map(size).fold(0, u64::saturating_add) <= 4 * data.len() as u64
}
