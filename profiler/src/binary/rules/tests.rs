//! Files whose tables would overflow, or make the work for one block grow with the whole file.

use object::elf;
use profiler_common::unwind::{BLOCK_BYTES, Rule};

use super::block::compile;
use crate::binary::elf::Image;
use crate::fuzzing::elf_file::{BASE, CODE_SEGMENT, ElfFile, image_of, words32};
use crate::fuzzing::unwind::{add_eh_frame, add_fde, add_go_tables, cie};

const RETURN: u8 = 0xc3;

/// Builds a file of 1,000 `ret` instructions, with a one-byte entry at each of `offsets`.
fn with_fdes(cie_program: &[u8], program: &[u8], offsets: &[u64]) -> Image {
    let (mut file, mut section) = (ElfFile::default(), cie(false, cie_program));
    let text = file.add_plain(".text", &[RETURN; 1000]);
    let fdes =
        Vec::from_iter(offsets.iter().map(|at| add_fde(&mut section, text + at, 1, program)));
    add_eh_frame(&mut file, &section, &fdes);
    image_of(&file.finish()).unwrap()
}

fn with_go(starts: &[u64], more_values: &[u8]) -> Image {
    let mut file = ElfFile::default();
    let text = file.add_plain(".text", &[RETURN; 32]);
    add_go_tables(&mut file, text, starts, more_values);
    image_of(&file.finish()).unwrap()
}

#[test]
fn entries_that_go_back_and_forth_do_not_have_the_code_between_them_read_again() {
    let decoded = compile(Some(&with_fdes(&[], &[], &[0, 999].repeat(50))), 0).decoded;
    assert!((998..10_000).contains(&decoded), "{decoded}");
}

#[test]
fn a_walk_through_entries_ends_once_they_are_too_many_or_too_long() {
    assert_eq!(with_fdes(&[], &[], &[0; 40_000]).fdes_from(0).count(), 1 << 15);
    assert_eq!(with_fdes(&[], &vec![0; 900_000], &[0, 1, 2]).fdes_from(0).count(), 2);
}

#[test]
fn a_huge_cie_is_not_read_again_for_each_of_its_entries() {
    let count = |length| with_fdes(&vec![0; length], &[], &[0, 1]).fdes_from(0).count();
    assert_eq!([200, 2000].map(count), [2, 0]);
}

#[test]
fn only_the_part_of_a_plt_around_a_block_is_read() {
    let mut file = ElfFile::default();
    file.add_plain(".text", &[RETURN; 8]);
    file.add_plain(".plt", &b"\xff\x25\0\0\0\0\x68\0\0\0\0\xe9\0\0\0\0".repeat(10_000));
    let block = compile(image_of(&file.finish()).as_ref(), 5);
    let [bare, pushed] = [8, 16].map(Rule::from_sp);
    assert_eq!(block.rows[..4], [(0, bare), (3, pushed), (8, bare), (19, pushed)]);
    assert!((3000..BLOCK_BYTES as usize / 2).contains(&block.decoded), "{}", block.decoded);
}

#[test]
fn segments_on_top_of_each_other_do_not_multiply_the_work() {
    let mut file = ElfFile::default();
    file.add_plain(".text", &[RETURN; 1000]);
    file.segments = vec![[CODE_SEGMENT, 64, BASE, 0, 1000, 1000, 8]; 1000];
    let image = image_of(&file.finish()).unwrap();
    assert_eq!((image.code_segments().count(), compile(Some(&image), 0).decoded), (256, 8000));
}

#[test]
fn sections_that_repeat_the_file_or_have_endless_names_are_ignored() {
    let has_sections = |copies: usize, name_bytes: usize, note_bytes: usize| {
        let mut file = ElfFile::default();
        file.add_plain(".plt", &[RETURN; 16]);
        file.add(".note", elf::SHT_NOTE, &words32(&vec![0; note_bytes / 4]));
        file.sections.extend(vec![file.sections[1]; copies]);
        file.names.extend(vec![b'a'; name_bytes]);
        let image = image_of(&file.finish()).unwrap();
        assert!(image.is_code(BASE));
        (image.elf().is_some(), image.plt_sections.len())
    };
    assert_eq!(has_sections(10_000, 1000, 0), (true, 1));
    assert_eq!(has_sections(100, 0, 12_000), (false, 0));
    assert_eq!(has_sections(10_000, 1 << 20, 0), (false, 0));
}

#[test]
fn a_walk_through_go_functions_ends_where_they_go_back_or_are_too_many() {
    assert_eq!(with_go(&[0, 16, 8, 16, 8, 32], &[]).go_functions_from(0).count(), 1);
    assert_eq!(with_go(&[0; 40_000], &[]).go_functions_from(0).count(), 1 << 15);
}

#[test]
fn an_endless_go_table_is_not_followed_to_its_end() {
    let image = with_go(&[0, 1 << 30], &[2, 1].repeat(300_000));
    let function = image.go_functions_from(0).next().unwrap();
    let line_at = |offset| function.lines_at(function.addresses.start + offset)[0].number;
    assert_eq!([1015, 290_000].map(line_at), [1000, 0]);
}

#[test]
fn a_go_frame_may_begin_at_the_top_of_the_address_space() {
    let (mut file, text) = (ElfFile::default(), u64::MAX - 5);
    file.add_plain(".text", &[RETURN; 5]);
    file.segments.push([CODE_SEGMENT, 64, text, 0, 5, 5, 8]);
    add_go_tables(&mut file, text, &[0, 5], &[]);
    let mut bytes = file.finish();
    // `e_phoff` leads to the flags of the whole file's segment, which must not be code too.
    let flags = usize::from_le_bytes(*bytes[32..].first_chunk().unwrap()) + 56 + 4;
    bytes[flags] = 0;
    let rows = compile(image_of(&bytes).as_ref(), 0).rows;
    assert_eq!(rows.last().map(|(at, rule)| (*at, rule.cfa_offset)), Some((68, 32)));
}
