//! The name of each byte of an ELF file, from its symbol tables.

use object::elf;

use super::Target;
use super::elf_file::{ElfFile, file_of, words64};
use crate::binary::CodeFile;
use crate::binary::symbols::DebugSources;
use crate::binary::symbols::file::FileNames;
use crate::model::FileOffset;
use crate::system::root::Root;

pub const SYMBOLS: Target = Target { run, seeds };

fn run(input: &[u8]) -> bool {
    !names_in(input).is_empty()
}

/// In the order of the code, and each once for a stretch of it.
fn names_in(input: &[u8]) -> Vec<String> {
    let root = Root::of_rprof().expect("rprof's own root");
    let Some(file) = CodeFile::if_elf("fuzzed".as_ref(), file_of(input), root) else {
        return Vec::new();
    };
    let (module, mut names) = (file.module(), FileNames::open(&file, &DebugSources::default()));
    let offsets = (0..input.len() as u64).step_by(4).map(FileOffset);
    let functions = offsets.flat_map(|offset| names.functions_at(&file, offset));
    let named = functions.filter(|it| !module.is_offset_name(&it.name));
    let mut found = Vec::from_iter(named.map(|it| it.name.to_string()));
    found.dedup();
    found
}

fn program(table: u32) -> Vec<u8> {
    let mut file = ElfFile::default();
    let text = file.add_plain(".text", &[0xcc; 64]);
    file.sections[0][1] = (elf::SHF_ALLOC | elf::SHF_EXECINSTR).into();
    let global_function = u64::from(elf::STB_GLOBAL << 4 | elf::STT_FUNC) << 32 | 1 << 48;
    let symbol = |name: u64, offset: u64, size| [name | global_function, text + offset, size];
    // Two names of one function, a C++ function, a compiler's clone, and a label with no size.
    let symbols = [
        [0; 3],
        symbol(1, 0, 16),
        symbol(3, 0, 16),
        symbol(8, 16, 16),
        symbol(18, 32, 8),
        symbol(27, 48, 0),
    ];
    file.add(".strtab", elf::SHT_STRTAB, b"\0__f\0\0\0\0_ZN1a1bEv\0g.part.0\0label\0");
    file.add(".symtab", table, &words64(symbols.as_flattened()));
    file.finish()
}

fn seeds() -> Vec<Vec<u8>> {
    vec![program(elf::SHT_SYMTAB), program(elf::SHT_DYNSYM)]
}

#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests {
    use super::*;

    #[test]
    fn the_seeds_reach_every_symbol() {
        for seed in seeds() {
            assert_eq!(names_in(&seed), ["f", "a::b()", "g.part.0", "label"]);
        }
    }
}
