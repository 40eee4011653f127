//! Decides what blazesym may read of a file. It trusts its input, and anyone can make one.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object::{CompressionFormat, Object, ObjectSection};

use super::debug_file::DEBUG_DIRECTORY;
use crate::binary::elf::{Elf, map_file, parse_elf};

/// A file may unpack to this many times its size. Debug information needs three to ten times.
const MAX_RATIO: u64 = 64;
const ALWAYS_UNPACKED_BYTES: u64 = 16 << 20;
const MAX_UNPACKED_BYTES: u64 = 2 << 30;

#[derive(Clone, Copy, Default)]
pub struct Usable {
    pub symbols: bool,
    pub dwarf: bool,
    /// A wanted section would unpack to too much, or to a size other than the one it states.
    pub is_refused: bool,
}

pub fn check(file: &File, wants_dwarf: bool) -> Usable {
    let Some(bytes) = map_file(file) else { return Usable::default() };
    let Some(elf) = parse_elf(&bytes) else { return Usable::default() };
    let mut allowance = Allowance::of(file, bytes.len());
    let symbols = allowance.covers(&elf, false) && allowance.covers_mini_debug_info(&elf);
    let wants_dwarf = wants_dwarf && has_dwarf(&elf);
    let dwarf = symbols && wants_dwarf && allowance.covers(&elf, true);
    Usable { symbols, dwarf, is_refused: !symbols || wants_dwarf != dwarf }
}

/// Whether a file that holds only split DWARF unpacks within the limits.
pub fn may_unpack_dwarf(file: &File) -> bool {
    let Some(bytes) = map_file(file) else { return false };
    parse_elf(&bytes).is_some_and(|elf| Allowance::of(file, bytes.len()).covers(&elf, true))
}

pub fn has_dwarf(elf: &Elf) -> bool {
    elf.section_by_name(".debug_info").is_some() && has_only_safe_links(elf)
}

/// blazesym follows a file's links itself, as root and on the host. That is safe only if there
/// are none, or one into the system's debug directory, as `dwz` leaves in distribution packages.
fn has_only_safe_links(elf: &Elf) -> bool {
    let is_in_system_directory =
        |path: &Path| path.starts_with(DEBUG_DIRECTORY) && !path.iter().any(|part| part == "..");
    let alternate_is_safe = match elf.gnu_debugaltlink() {
        Ok(Some((path, _))) => is_in_system_directory(Path::new(OsStr::from_bytes(path))),
        other => other.is_ok(),
    };
    alternate_is_safe
        && [".gnu_debuglink", ".debug_sup"].iter().all(|name| elf.section_by_name(name).is_none())
}

/// What is left for a file's sections to unpack to.
struct Allowance {
    bytes: u64,
    is_trusted: bool,
}

impl Allowance {
    fn of(file: &File, size: usize) -> Self {
        Self {
            bytes: (ALWAYS_UNPACKED_BYTES + MAX_RATIO * size as u64).min(MAX_UNPACKED_BYTES),
            // Root's files are trusted, as checking a section's size means unpacking it twice.
            is_trusted: file.metadata().is_ok_and(|it| it.uid() == 0),
        }
    }

    /// Whether the allowance covers the DWARF sections or, without `of_dwarf`, all the others.
    fn covers(&mut self, elf: &Elf, of_dwarf: bool) -> bool {
        let is_dwarf = |name: &[u8]| name.starts_with(b".debug_");
        let mut sections =
            elf.sections().filter(|it| it.name_bytes().is_ok_and(is_dwarf) == of_dwarf);
        sections.all(|section| {
            let Ok(packed) = section.compressed_data() else { return !is_packed(&section) };
            let size = packed.uncompressed_size;
            match packed.format {
                CompressionFormat::None => true,
                _ if !self.take(size) => false,
                _ if self.is_trusted => true,
                CompressionFormat::Zlib => {
                    has_size(flate2::bufread::ZlibDecoder::new(packed.data), size)
                }
                _ => zstd::Decoder::with_buffer(packed.data).is_ok_and(|it| has_size(it, size)),
            }
        })
    }

    /// Whether the allowance covers `.gnu_debugdata`, a packed ELF file that states no size.
    fn covers_mini_debug_info(&mut self, elf: &Elf) -> bool {
        let Some(section) = elf.section_by_name(".gnu_debugdata") else { return true };
        let mut inner = Vec::new();
        let unpacker = xz2::read::XzDecoder::new(section.data().unwrap_or_default());
        let _ = unpacker.take(self.bytes + 1).read_to_end(&mut inner);
        !is_packed(&section)
            && self.take(inner.len() as u64)
            && parse_elf(&inner).is_some_and(|it| !it.sections().any(|it| is_packed(&it)))
    }

    fn take(&mut self, bytes: u64) -> bool {
        self.bytes.checked_sub(bytes).map(|rest| self.bytes = rest).is_some()
    }
}

fn is_packed<'a>(section: &impl ObjectSection<'a>) -> bool {
    matches!(section.flags(), object::SectionFlags::Elf { sh_flags }
        if sh_flags & u64::from(object::elf::SHF_COMPRESSED) != 0)
}

fn has_size(unpacker: impl Read, size: u64) -> bool {
    io::copy(&mut unpacker.take(size + 1), &mut io::sink()).is_ok_and(|copied| copied == size)
}
