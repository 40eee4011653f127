//! Rules from Arm's instructions: a function either has its frame record, or its link register.

use std::ops::Range;

use profiler_common::unwind::{Rule, register};

use crate::binary::a64::{self, Instruction};
use crate::binary::elf::Image;
use crate::binary::rules::block::Rows;

/// `mov x8, #139` and `svc #0`, to which a signal handler returns.
const SIGNAL_RETURN: [u32; 2] = [0xd280_1168, 0xd400_0001];
/// `stp x16, x30, [sp, #-16]!`, with which a PLT's first entry opens.
const PLT_PUSH: u32 = 0xa9bf_7bf0;

pub fn push_plt(image: &Image, table: &Range<u64>, rows: &mut Rows) {
    let mut cfa_offset = 0;
    for it in a64::decode(image, table) {
        rows.decoded += 1;
        rows.push(it.address, Rule { cfa_offset, ..Rule::IN_LINK });
        if it.word == PLT_PUSH || it.is_indirect_jump() {
            cfa_offset = if it.word == PLT_PUSH { 16 } else { 0 };
        }
    }
}

/// Whether this is `add x29, sp, #N`, of which `mov x29, sp` is a form.
fn makes_record(it: Instruction) -> bool {
    it.is(0xffc0_03ff, 0x9100_03fd)
}

/// Whether this is `ldp x29, x30, [sp...]`.
fn loads_record(it: Instruction) -> bool {
    it.is(0xfe40_7fff, 0xa840_7bfd)
}

pub fn push_code(image: &Image, range: Range<u64>, rows: &mut Rows) {
    let code = Vec::from_iter(a64::decode(image, &range));
    rows.decoded += code.len();
    // How far sp has moved is not followed, so the caller goes by its own frame pointer.
    let without_record = Rule { lost: !(1 << register::BP), ..Rule::IN_LINK };
    let mut with_record = Rule::UNUSABLE;
    for (index, (&it, has_record)) in code.iter().zip(records(&code)).enumerate() {
        let is_signal_return = |first: usize| {
            code.get(first..)
                .and_then(<[_]>::first_chunk)
                .is_some_and(|two| two.map(|it| it.word) == SIGNAL_RETURN)
        };
        // A handler's return address, less one, is in the instruction before.
        if [index + 1, index, index.wrapping_sub(1)].into_iter().any(is_signal_return) {
            rows.push(it.address, Rule::SIGNAL);
        } else {
            rows.push(it.address, if has_record { with_record } else { without_record });
        }
        if makes_record(it) {
            with_record = Rule::FRAME_POINTER;
        }
    }
}

/// Works back from each way out, to tell where x29 points at the function's own frame record.
fn records(code: &[Instruction]) -> Vec<bool> {
    let mut has_record = vec![false; code.len() + 1];
    // The second pass reaches code whose way out starts with a backward jump.
    for _ in 0..2 {
        for (index, &it) in code.iter().enumerate().rev() {
            let target =
                it.branch_target().map(|target| target.wrapping_sub(code[0].address) as usize / 4);
            let at_target = target.and_then(|target| has_record.get(target)) == Some(&true);
            let goes_on = !(it.is_jump() || it.is_indirect_jump() || it.is_return());
            has_record[index] = it.is_call()
                || loads_record(it)
                || !makes_record(it) && (at_target || goes_on && has_record[index + 1]);
        }
    }
    has_record
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_lasts_from_its_making_to_its_loading() {
        // stp x29, x30, [sp, #-16]!; mov x29, sp; cbz x0, +8; blr x1; ldp x29, x30, [sp], #16; ret
        let words = [0xa9bf_7bfd, 0x9100_03fd, 0xb400_0040, 0xd63f_0020, 0xa8c1_7bfd, a64::RETURN];
        let code = Vec::from_iter(
            words.into_iter().zip(0..).map(|(word, at)| Instruction { address: 4 * at, word }),
        );
        assert_eq!(records(&code)[..6], [false, false, true, true, true, false]);
    }
}
