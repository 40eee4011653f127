//! The USDT probe `rprof:mark`.

use crate::wire::record::{MAX_RECORD_WORDS, Record};

#[cfg(target_arch = "x86_64")]
macro_rules! arguments {
    () => {
        "1@%dil 8@%rsi 8@%rdx 8@%rcx 8@%r8 8@%r9"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! arguments {
    () => {
        "1@x0 8@x1 8@x2 8@x3 8@x4 8@x5"
    };
}

/// Every x86 kernel emulates a one-byte `nop`, and so need not step over it. The note is tied to the
/// function, so a program that never marks has neither.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[unsafe(naked)]
extern "C" fn probe(
    header: u64,
    name: *const u64,
    name_bytes: usize,
    record: *const u64,
    record_bytes: usize,
    sequence: u64,
) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "2: nop",
        "ret",
        ".cfi_endproc",
        ".pushsection .note.stapsdt, \"o\", @note, {probe}",
        ".balign 4",
        ".4byte 8, 4f - 3f, 3",
        ".asciz \"stapsdt\"",
        "3: .8byte 2b, _.stapsdt.base, {switch} + {semaphore}",
        concat!(".asciz \"rprof\", \"mark\", \"", arguments!(), "\""),
        "4: .balign 4",
        ".popsection",
        ".ifndef _.stapsdt.base",
        ".pushsection .stapsdt.base, \"aG\", @progbits, .stapsdt.base, comdat",
        ".weak _.stapsdt.base",
        ".hidden _.stapsdt.base",
        "_.stapsdt.base: .space 1",
        ".size _.stapsdt.base, 1",
        ".popsection",
        ".endif",
        probe = sym probe,
        switch = sym super::switch::SWITCH,
        semaphore = const std::mem::offset_of!(super::switch::Switch, semaphore),
    )
}

/// There is no probe on other processors, so nothing raises the semaphore.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
extern "C" fn probe(_: u64, _: *const u64, _: usize, _: *const u64, _: usize, _: u64) {}

pub fn address() -> u64 {
    probe as *const () as u64
}

#[inline(always)]
pub fn fire(record: &Record, sequence: u64) {
    const SHORT: usize = 16;
    if record.words() < SHORT {
        fire_from::<SHORT>(record, sequence);
    } else {
        fire_from::<{ MAX_RECORD_WORDS + 1 }>(record, sequence);
    }
}

/// A copy on the stack is in memory, which a tracer cannot bring about, and ends in a zero. The
/// tracer supplies the time.
#[inline(always)]
fn fire_from<const WORDS: usize>(record: &Record, sequence: u64) {
    let (mut words, mut length) = ([0; WORDS], 0);
    record.encode(0, |word| {
        words[length] = word;
        length += 1;
    });
    let name = words[2 + record.operand_count()..].as_ptr();
    probe(words[0], name, record.name.len(), words.as_ptr(), 8 * length, sequence);
}
