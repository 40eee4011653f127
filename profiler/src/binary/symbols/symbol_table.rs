//! Finds the symbol at an address.
//!
//! A profile needs a few names from all over a large library's strings. Through a mapping each would
//! cost a page fault and keep 64 KB resident, so they are read with system calls.

use std::cmp::Reverse;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, Object, ObjectSection, elf};

use crate::binary::elf::{has_usual_headers, map_file, parse_elf, unpacked};
use crate::text;

type Entry = elf::Sym64<LE>;
const ENTRY_BYTES: usize = size_of::<Entry>();

/// A linker can fold thousands of functions into one, and any of their names will do.
const MAX_ALIASES: usize = 64;
/// A table is read this many symbols at a time.
const BATCH: usize = 2048;
/// Most names are shorter.
const USUAL_NAME_BYTES: usize = 256;

pub struct Symbol {
    pub name: String,
    pub address: u64,
    /// Hand-written code often has none, and then the symbol claims all up to the next.
    pub size: Option<u64>,
}

/// The contents of a section.
enum Contents {
    InFile(Arc<File>, Range<u64>),
    Unpacked(Vec<u8>),
}

impl Contents {
    /// Returns how many bytes it has read, which is fewer at the end.
    fn read_at(&self, offset: u64, into: &mut [u8]) -> usize {
        match self {
            Self::InFile(file, range) => {
                let start = range.start.saturating_add(offset);
                let length = range.end.saturating_sub(start).min(into.len() as u64);
                file.read_at(&mut into[..length as usize], start).unwrap_or(0)
            }
            Self::Unpacked(bytes) => {
                bytes.get(offset as usize..).unwrap_or_default().read(into).unwrap_or(0)
            }
        }
    }
}

/// One of a file's tables. It is indexed at the first lookup.
pub struct SymbolTable {
    symbols: Contents,
    strings: Contents,
    /// The table has only what the file exports, so the next symbol may be many functions away.
    is_sparse: bool,
    /// The addresses from the first section of code to the end of the last.
    code: Range<u64>,
    /// The offset in `code` and the number of each symbol there, in order.
    index: Option<Vec<(u32, u32)>>,
}

impl SymbolTable {
    /// A file's tables, the fullest first. `may_unpack` says that its packed sections have been
    /// checked, and without it they are left out.
    pub fn all_in(file: &Arc<File>, may_unpack: bool) -> Vec<Self> {
        let Some(bytes) = map_file(file) else { return Vec::new() };
        let table = |kind| Self::find(&bytes, kind, Some(file), may_unpack);
        // Some distributions keep the symbols that they strip in a packed file within the file.
        let inner = || {
            let elf = parse_elf(&bytes).filter(|_| may_unpack)?;
            let (packed, mut inner) = (elf.section_by_name(".gnu_debugdata")?.data().ok()?, vec![]);
            xz2::read::XzDecoder::new(packed).read_to_end(&mut inner).ok()?;
            Self::find(&inner, elf::SHT_SYMTAB, None, false)
        };
        table(elf::SHT_SYMTAB).or_else(inner).into_iter().chain(table(elf::SHT_DYNSYM)).collect()
    }

    /// `file` has `bytes`. Without it, the table is copied from them.
    fn find(bytes: &[u8], kind: u32, file: Option<&Arc<File>>, may_unpack: bool) -> Option<Self> {
        let header = elf::FileHeader64::<LE>::parse(bytes).ok()?;
        let sections =
            header.sections(LE, bytes).ok().filter(|_| has_usual_headers(header, bytes))?;
        let (index, symbols) = sections.enumerate().find(|it| it.1.sh_type(LE) == kind)?;
        let contents = |index| {
            let section = sections.section(index).ok()?;
            if section.sh_flags(LE) & u64::from(elf::SHF_COMPRESSED) != 0 {
                let elf = parse_elf(bytes).filter(|_| may_unpack)?;
                return Some(Contents::Unpacked(
                    unpacked(&elf.section_by_index(index).ok()?)?.into(),
                ));
            }
            let (start, plain) = (section.sh_offset(LE), section.data(LE, bytes).ok()?);
            Some(match file {
                Some(file) => Contents::InFile(Arc::clone(file), start..start + plain.len() as u64),
                None => Contents::Unpacked(plain.into()),
            })
        };
        // Sections say this even in a debug file, whose segments are empty.
        let code =
            sections.iter().filter(|it| it.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0);
        let code = code.map(|it| it.sh_addr(LE)..it.sh_addr(LE).saturating_add(it.sh_size(LE)));
        Some(Self {
            code: code.reduce(|all, it| all.start.min(it.start)..all.end.max(it.end))?,
            symbols: contents(index)?,
            strings: contents(symbols.link(LE))?,
            is_sparse: kind == elf::SHT_DYNSYM,
            index: None,
        })
    }

    pub fn at(&mut self, address: u64) -> Option<Symbol> {
        let index = self.index.get_or_insert_with(|| index(&self.symbols, &self.code));
        let offset = offset_in(&self.code, address)?;
        let before = &index[..index.partition_point(|it| it.0 <= offset)];
        let start = before.last()?.0;
        let read = |&(_, number): &(u32, u32)| {
            let mut symbol = Entry::default();
            let into = object::pod::bytes_of_mut(&mut symbol);
            (self.symbols.read_at(u64::from(number) * ENTRY_BYTES as u64, into) == ENTRY_BYTES)
                .then_some(symbol)
        };
        let covers = |it: &Entry| match (address.checked_sub(it.st_value(LE)), it.st_size(LE)) {
            (Some(distance), 0) => distance == 0 || !self.is_sparse,
            (distance, size) => distance.is_some_and(|it| it < size),
        };
        let nearest = before[before.partition_point(|it| it.0 < start)..].iter().take(MAX_ALIASES);
        let found =
            nearest.filter_map(read).filter(covers).min_by_key(|it| Reverse(it.st_size(LE)))?;
        Some(Symbol {
            name: self.name_at(found.st_name(LE).into())?,
            address: found.st_value(LE),
            size: Some(found.st_size(LE)).filter(|&it| it != 0),
        })
    }

    fn name_at(&self, offset: u64) -> Option<String> {
        let mut name = vec![0; USUAL_NAME_BYTES];
        loop {
            let length = self.strings.read_at(offset, &mut name);
            match memchr::memchr(0, &name[..length]) {
                Some(end) => return (end > 0).then(|| text::from_bytes(&name[..end])),
                None if length < name.len() => return None,
                None => name.resize(4 * length, 0),
            }
        }
    }
}

fn offset_in(code: &Range<u64>, address: u64) -> Option<u32> {
    code.contains(&address).then(|| (address - code.start).try_into().ok())?
}

fn index(symbols: &Contents, code: &Range<u64>) -> Vec<(u32, u32)> {
    const KINDS: [u8; 4] = [elf::STT_FUNC, elf::STT_GNU_IFUNC, elf::STT_NOTYPE, elf::STT_OBJECT];
    let (mut batch, mut index) = (vec![Entry::default(); BATCH], Vec::new());
    for first in (0..=u32::MAX).step_by(BATCH) {
        let into = object::pod::bytes_of_slice_mut(&mut batch);
        let count = symbols.read_at(u64::from(first) * ENTRY_BYTES as u64, into) / ENTRY_BYTES;
        for (symbol, number) in batch[..count].iter().zip(first..=u32::MAX) {
            if KINDS.contains(&symbol.st_type()) && !symbol.is_undefined(LE) {
                index.extend(offset_in(code, symbol.st_value(LE)).map(|it| (it, number)));
            }
        }
        if count < BATCH {
            break;
        }
    }
    index.sort_unstable_by_key(|&(offset, number)| u64::from(offset) << 32 | u64::from(number));
    index.shrink_to_fit();
    index
}

#[cfg(test)]
mod tests {
    use object::{ObjectSymbol, SymbolKind};
    use rustc_hash::FxHashSet;

    use super::*;

    #[test]
    fn each_function_of_a_large_program_is_found_at_both_ends() {
        let file = Arc::new(File::open("/proc/self/exe").unwrap());
        let (bytes, mut tables) = (map_file(&file).unwrap(), SymbolTable::all_in(&file, false));
        let elf = parse_elf(&bytes).unwrap();
        let functions = elf.symbols().filter(|it| it.kind() == SymbolKind::Text && it.size() > 0);
        let functions = FxHashSet::from_iter(
            functions.map(|it| (it.address(), it.size(), it.name().unwrap().to_owned())),
        );
        assert!(
            functions.len() > BATCH && functions.iter().any(|it| it.2.len() > USUAL_NAME_BYTES)
        );
        // Hand-written functions may have others inside them.
        for &(start, size, _) in functions.iter().filter(|it| it.2.starts_with("_Z")) {
            for address in [start, start + size - 1] {
                let found = tables[0].at(address).unwrap();
                assert_eq!((found.address, found.size), (start, Some(size)));
                assert!(functions.contains(&(start, size, found.name)));
            }
            assert!(tables[0].at(start + size).is_none_or(|it| it.address != start));
        }
    }
}
