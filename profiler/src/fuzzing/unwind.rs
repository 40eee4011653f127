//! Unwind rows from every source in an ELF file, the steps that they lead to, and the names that
//! come from the same tables.

use object::elf;
use profiler_common::unwind::{BLOCK_BYTES, Cursor, Rule, StackMemory, step};
use zerocopy::FromBytes;

use super::Target;
use super::elf_file::{ElfFile, image_of, words32, words64};
use crate::binary::elf::{Image, plt};
use crate::binary::rules::block;
use crate::model::FileOffset;

pub const UNWIND: Target = Target { run, seeds };

/// Most of it can be read, and holds anything.
struct Noise;

impl StackMemory for Noise {
    fn read(&mut self, address: u64) -> Option<u64> {
        (!address.is_multiple_of(7)).then_some(address.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

fn run(input: &[u8]) -> bool {
    let Some(image) = image_of(input) else { return false };
    let cursor = Cursor::read_from_suffix(input).map_or(Cursor::default(), |it| it.1);
    let mut has_rules = false;
    for number in 0..=input.len() as u64 / BLOCK_BYTES {
        let rows = block::compile(Some(&image), number).rows;
        // The kernel's search counts on these.
        assert_eq!(rows[0].0, 0);
        assert!(rows.is_sorted_by(|a, b| a.0 < b.0));
        assert!(rows.iter().all(|row| u64::from(row.0) < BLOCK_BYTES));
        for (offset, rule) in rows {
            has_rules |= rule != Rule::UNUSABLE;
            let mut cursor = cursor;
            cursor.known = Cursor::ALL_KNOWN;
            let _ = (0..3).try_for_each(|_| step(&mut cursor, &rule, &mut Noise));
            let offset = FileOffset(number * BLOCK_BYTES + u64::from(offset));
            image.address_of(offset).into_iter().for_each(|address| look_up(&image, address));
        }
    }
    has_rules
}

fn look_up(image: &Image, address: u64) {
    let _ = image.fde_around(address).map(|fde| fde.may_have_no_frame_at(address));
    let _ = plt::entry_at(image, address).map(|entry| plt::callee(image, &entry));
    let _ = image.go_functions_from(address).next().map(|it| it.lines_at(address));
}

/// `push rbp; mov rbp, rsp; push rbx; sub rsp, 24; jz +2; call rax; add rsp, 24; pop rbx; pop rbp;
/// ret; xor ebp, ebp; call rax; hlt`, and padding.
const CODE: &[u8; 32] = b"\x55\x48\x89\xe5\x53\x48\x83\xec\x18\x74\x02\xff\xd0\x48\x83\xc4\x18\
    \x5b\x5d\xc3\x31\xed\xff\xd0\xf4\x90\x90\x90\xcc\xcc\0\0";

/// A plain frame, a realigned one, OpenSSL's, and vfork's, which goes on as a root.
const PROGRAMS: [&[u8]; 4] = [
    b"\x41\x0e\x10\x86\x02\x43\x0d\x06\x83\x03\x0a\x42\x0c\x07\x08\x41\x0b",
    b"\x41\x0f\x03\x76\x78\x06\x10\x06\x02\x76\x00\x10\x03\x02\x76\x70",
    b"\x41\x0f\x0a\x77\x08\x79\x00\x38\x1e\x22\x06\x23\x08",
    b"\x09\x10\x05\x41\x07\x10",
];

fn entry(body: &[&[u8]]) -> Vec<u8> {
    let mut body = body.concat();
    body.resize(body.len().next_multiple_of(4), 0);
    [words32(&[body.len() as u64]), body].concat()
}

/// With addresses of eight bytes. It starts a frame as a call does, and goes on with `program`.
pub fn cie(is_debug_frame: bool, program: &[u8]) -> Vec<u8> {
    let head: &[u8] = match is_debug_frame {
        true => b"\xff\xff\xff\xff\x01\0\x01\x78\x10",
        false => b"\0\0\0\0\x01zR\0\x01\x78\x10\x01\x04",
    };
    entry(&[head, b"\x0c\x07\x08\x90\x01", program])
}

/// Adds to an `.eh_frame` that starts with its CIE. Returns the address and the entry's offset.
pub fn add_fde(section: &mut Vec<u8>, address: u64, length: u64, program: &[u8]) -> [u64; 2] {
    let offset = section.len() as u64;
    section.extend(entry(&[&words32(&[offset + 4]), &words64(&[address, length]), &[0], program]));
    [address, offset]
}

/// With an `.eh_frame_hdr` that lists `fdes`.
pub fn add_eh_frame(file: &mut ElfFile, section: &[u8], fdes: &[[u64; 2]]) {
    let (start, header) = (file.add_plain(".eh_frame", section), file.next_address());
    let table = fdes.iter().flat_map(|&[address, offset]| [address, start + offset]);
    let fixed = [0x3b03_1b01, start.wrapping_sub(header + 4), fdes.len() as u64];
    let words = Vec::from_iter(fixed.into_iter().chain(table.map(|it| it.wrapping_sub(header))));
    file.add_plain(".eh_frame_hdr", &words32(&words));
}

fn native(has_debug_frame: bool) -> Vec<u8> {
    let mut file = ElfFile::default();
    let plt = file.add_plain(".plt", b"\xff\x25\x0a\0\0\0\x68\0\0\0\0\xe9\xf0\xff\xff\xff");
    let text = file.add_plain(".text", &CODE.repeat(2));
    let (mut section, starts) = (cie(false, &[]), (text..).step_by(8));
    let fde = |(program, at)| add_fde(&mut section, at, 8, program);
    let fdes = Vec::from_iter(PROGRAMS.into_iter().zip(starts).map(fde));
    add_eh_frame(&mut file, &section, &fdes);
    if has_debug_frame {
        let fde = entry(&[&[0; 4], &words64(&[text + 32, 20]), PROGRAMS[0]]);
        file.add_plain(".debug_frame", &[cie(true, &[]), fde].concat());
    } else {
        file.add(".dynamic", elf::SHT_DYNAMIC, &words64(&[elf::DT_FLAGS as u64, 4, 0, 0]));
        file.add(".dynstr", elf::SHT_STRTAB, b"\0f\0");
        file.add(".dynsym", elf::SHT_DYNSYM, &words64(&[0, 0, 0, 1, 0, 0]));
        file.add(".rela.plt", elf::SHT_RELA, &words64(&[plt + 16, 1 << 32 | 7, 0]));
    }
    file.finish()
}

/// Go 1.20's tables. Each function is given by its offset in the text, and all share one record.
pub fn add_go_tables(file: &mut ElfFile, text: u64, starts: &[u64], more_values: &[u8]) {
    add_go_tables_with(file, text, starts, more_values, |module, inlined| module[40] = inlined);
}

/// `point` puts the address of the records of inlining into the words of `moduledata`.
fn add_go_tables_with(
    file: &mut ElfFile,
    text: u64,
    starts: &[u64],
    more_values: &[u8],
    point: fn(&mut [u64], u64),
) {
    let (names, units) = (b"main.f\0runtime.systemstack\0\0\0\0\0\0", words32(&[0]));
    // At 1 the depths 0, 24 and 0. At 8 the first inlined call and then none. At 13 zeros.
    let values = [b"\0\x02\x04\x30\x08\x2f\x04\0\x02\x04\x01\x0c\0\x02\x10", more_values].concat();
    let at_record = 8 * starts.len() as u64;
    let functions = Vec::from_iter(starts.iter().flat_map(|&start| [start, at_record]));
    let record = words32(&[0, 0, 0, 0, 1, 13, 13, 3, 0, 1, 4 << 24 | 2 << 8, 0, 0, 8, 0, 0, 0, 0]);
    let inlined = words32(&[0, 7, 8, 1]);

    let at_units = 72 + names.len() as u64;
    let at_functions = at_units + 4;
    let at_values = at_functions + at_record + record.len() as u64;
    let count = starts.len() as u64 - 1;
    let magic = 0x0801_0000_ffff_fff1;
    let header = words64(&[magic, count, 1, text, 72, at_units, 72, at_values, at_functions]);
    let table = [header, names.into(), units, words32(&functions), record, values].concat();
    let mut module = [0; 44];
    point(&mut module, file.add_plain(".rodata", &inlined));
    let header = file.add_plain(".gopclntab", &table);
    (module[0], module[1], module[22]) = (header, header + 72, text);
    file.add_plain(".noptrdata", &words64(&module));
}

fn go() -> Vec<u8> {
    let mut file = ElfFile::default();
    let text = file.add_plain(".text", &[0xcc; 32]);
    add_go_tables(&mut file, text, &[0, 16, 32], &[0]);
    file.finish()
}

fn seeds() -> Vec<Vec<u8>> {
    vec![native(false), native(true), go()]
}

#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests {
    use super::*;
    use crate::fuzzing::elf_file::BASE;

    fn names_in_go(point: fn(&mut [u64], u64)) -> Vec<String> {
        let mut file = ElfFile::default();
        let text = file.add_plain(".text", &[0xcc; 32]);
        add_go_tables_with(&mut file, text, &[0, 16, 32], &[0], point);
        let image = image_of(&file.finish()).unwrap();
        let lines = image.go_functions_from(text).next().unwrap().lines_at(text);
        lines.iter().map(|line| crate::text::from_bytes(line.name)).collect()
    }

    #[test]
    fn inlining_is_found_where_go_1_27_points_at_it() {
        let names = names_in_go(|module, inlined| {
            module[37..].copy_from_slice(&[1 << 22, 64, (1 << 22) + 256, 128, 64, 0, inlined]);
        });
        assert_eq!(names, ["main.f", "runtime.systemstack"]);
    }

    #[test]
    fn an_unknown_layout_of_go_costs_inlining_and_gives_no_other_name() {
        assert_eq!(names_in_go(|module, inlined| module[40] = inlined + 4), ["main.f"]);
        assert_eq!(names_in_go(|module, inlined| module[40] = inlined - 16), ["main.f"]);
    }

    /// Rules come from bare code too, so a seed with unreadable tables would pass for sound.
    #[test]
    fn the_seeds_reach_every_table() {
        let [linked, scanned, go] = [native(false), native(true), go()].map(|it| image_of(&it));
        let [linked, scanned, go] = [linked, scanned, go].map(Option::unwrap);
        assert_eq!([&linked, &scanned].map(|it| it.fdes_from(0).count()), [4, 5]);
        let entry = plt::entry_at(&linked, BASE + 64).unwrap();
        assert!(matches!(plt::callee(&linked, &entry), Some(plt::Callee::Named(b"f"))));
        let lines = go.go_functions_from(0).next().unwrap().lines_at(BASE + 64);
        let names = Vec::from_iter(lines.iter().map(|it| it.name));
        assert_eq!(names, [&b"main.f"[..], b"runtime.systemstack"]);
    }
}
