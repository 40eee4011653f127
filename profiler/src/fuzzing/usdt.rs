//! USDT notes and their arguments, by which the kernel program indexes the registers.

use object::elf::SHT_NOTE;
use profiler_common::probes::Argument;

use super::Target;
use super::elf_file::{BASE, ElfFile, image_of, words32, words64};
use crate::instrument::usdt::{argument_list, notes};

pub const USDT: Target = Target { run, seeds };

fn run(input: &[u8]) -> bool {
    let notes = image_of(input).map(|image| notes(&image)).unwrap_or_default();
    for it in notes.iter().flat_map(|note| argument_list(note, |_| Some(u64::MAX))) {
        let is_known = |register| register < 32 || register == Argument::NO_REGISTER;
        assert!(is_known(it.base) && is_known(it.index) && it.unused_bits < 64 && it.scale < 64);
    }
    !notes.is_empty()
}

fn seeds() -> Vec<Vec<u8>> {
    let file = |arguments: &str| {
        let strings = format!("app\0begin\0{arguments}\0");
        let body = [words64(&[BASE, BASE, BASE + 8]), strings.into()].concat();
        let note = [words32(&[8, body.len() as u64, 3]), b"stapsdt\0".into(), body].concat();
        let mut file = ElfFile::default();
        file.add_plain(".stapsdt.base", &[0]);
        file.add(".note.stapsdt", SHT_NOTE, &note);
        file.finish()
    };
    let x86 = "-4@%edi 1@%r13b 8@-0x18(%rbp) 8@(%rax,%rbx,8) 4@8+total(%rip) -2@$-5";
    [x86, "8@x1 -4@[sp, 16] 8@[x1, x2] 4@5 8@xzr"].map(file).into()
}
