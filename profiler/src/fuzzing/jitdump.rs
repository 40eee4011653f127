//! Jitdumps, with the unwind tables and the instructions in them.

use std::path::Path;

use super::Target;
use super::elf_file::{file_of, words32, words64};
use crate::binary::CodeFile;
use crate::binary::disassemble::disassemble;
use crate::model::{Nanos, Profile};
use crate::resolve::runtimes::jitdump::Dump;
use crate::system::root::Root;

pub const JITDUMP: Target = Target { run, seeds };

const START: u64 = 0x1000;

fn run(input: &[u8]) -> bool {
    // `annotate` is given the same kind of bytes.
    for processor in [object::Architecture::X86_64, object::Architecture::Aarch64] {
        disassemble(processor, &input[input.len().saturating_sub(64)..], u64::MAX - 32);
    }
    let root = Root::of_rprof().expect("rprof's own root");
    let file = CodeFile::of(Path::new("jit-1.dump"), file_of(input), root).expect("a file");
    let (mut dump, mut profile, mut rules) =
        (Dump::new(file.into(), Nanos(100)), Profile::default(), 0);
    for (time, address) in (0..10).flat_map(|time| (0..12).map(move |at| (time, START + 7 * at))) {
        dump.frame(address, Nanos(time), &mut profile);
        rules += usize::from(dump.rule_at(address, Nanos(time)).is_some());
    }
    dump.name_waiting(true, &mut profile);
    rules > 0
}

fn seeds() -> Vec<Vec<u8>> {
    const CODE: &[u8] = b"\x53\x48\x31\xdb\x48\xff\xcf\x75\xfb\x5b\xc3";
    const EH_FRAME: &[u8] =
        b"\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0\
        \x18\0\0\0\x1c\0\0\0\xd0\xff\xff\xff\x0b\0\0\0\0\x41\x0e\x10\x86\x02\x49\x0e\x08\0\0\0";
    let record = |kind, time, words: &[u64], rest: &[u8]| {
        let bytes = 16 + size_of_val(words) + rest.len();
        [words32(&[kind, bytes as u64]), words64(&[time]), words64(words), rest.into()].concat()
    };
    let header = [words32(&[0x4a69_5444, 1, 40, 62, 0, 1]), words64(&[0, 0])].concat();
    let lines = record(2, 1, &[START, 1, START + 4, 7], b"a.js\0");
    let table = record(4, 1, &[EH_FRAME.len() as u64, 0, 0], EH_FRAME);
    let load = record(0, 2, &[0, START, START, 11, 1], &[b"JS:*f a.js:1:2\0", CODE].concat());
    let moved = record(1, 5, &[0, START + 64, START, START + 64, 11, 1], b"");
    vec![[&*header, &lines, &table, &load, &moved].concat(), [&*header, &load].concat()]
}
