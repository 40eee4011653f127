//! Functions on Arm. Nothing is cheaper than a first instruction there, so an entry hardly moves.

use std::ops::Range;

use profiler_common::probes::ALWAYS;
use rustc_hash::FxHashSet;

use super::{Body, Breakable, GO_CHECK_LENGTH, MAX_FUNCTION_BYTES, Unchanged};
use crate::binary::a64::{self, Instruction};
use crate::binary::elf::Image;

/// x86's number for each of Arm's conditions.
const CONDITIONS: [u32; 16] = [4, 5, 3, 2, 8, 9, 0, 1, 7, 6, 13, 12, 15, 14, ALWAYS, ALWAYS];

pub struct Function<'a> {
    image: &'a Image,
    parts: Vec<Range<u64>>,
    /// The code, without the constants among it. It is empty if the function cannot be read.
    instructions: Vec<Instruction>,
}

/// Whether this is `bti`, `paciasp` or another hint, other than `nop`.
fn is_hint(it: Instruction) -> bool {
    it.is(0xffff_f01f, 0xd503_201f) && it.word != a64::NOP
}

fn place(it: &Instruction) -> Option<Breakable> {
    let is_emulated =
        it.branch_target().or(it.callee()).or(it.literal()).or(it.computed_address()).is_some()
            || it.is(0xff9f_fc1f, 0xd61f_0000);
    let reads_thread_pointer = it.is(0xffff_ffe0, 0xd53b_d040);
    // The kernel refuses other branches, system instructions and exclusive accesses.
    let is_special =
        it.is(0x1c00_0000, 0x1400_0000) || it.is(0x3f00_0000, 0x0800_0000) || it.word >> 16 == 0;
    let can_be_stepped = !is_special || it.word == a64::NOP || reads_thread_pointer;
    (is_emulated || can_be_stepped).then_some(Breakable {
        address: it.address,
        pushed: 0,
        is_emulated,
    })
}

impl<'a> Function<'a> {
    pub fn read(image: &'a Image, parts: Vec<Range<u64>>) -> Self {
        let is_readable = !image.has_text_relocations
            && parts.iter().all(|it| it.end - it.start <= MAX_FUNCTION_BYTES);
        let readable = parts.iter().filter(|_| is_readable);
        let mut instructions = Vec::from_iter(readable.flat_map(|part| a64::decode(image, part)));
        let constants: FxHashSet<u64> = instructions.iter().filter_map(|it| it.literal()).collect();
        instructions.retain(|it| {
            !(0..4).any(|back| constants.contains(&it.address.wrapping_sub(4 * back)))
        });
        Self { image, parts, instructions }
    }

    fn is_inside(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.contains(&address))
    }

    fn from(&self, address: u64) -> &[Instruction] {
        let position = self.instructions.iter().position(|it| it.address == address);
        position.map_or(&[], |position| &self.instructions[position..])
    }

    fn first(&self) -> Option<&Instruction> {
        self.instructions.iter().find(|it| !is_hint(**it))
    }
}

impl Body for Function<'_> {
    fn entry(&self, _: Unchanged) -> Option<Breakable> {
        place(self.first()?)
    }

    fn entry_after_stack_check(&self) -> Option<Breakable> {
        let starts_again = |it: &Instruction| {
            let mut rest = self.from(it.condition().and(it.branch_target())?).iter();
            let jump = rest.find(|it| it.branch_target().is_some() || it.is_return())?;
            Some(jump.is_jump() && jump.branch_target() == Some(self.parts[0].start))
        };
        let opening = &self.instructions[..self.instructions.len().min(GO_CHECK_LENGTH)];
        let check = opening.iter().rposition(|it| starts_again(it) == Some(true))?;
        place(self.instructions.get(check + 1)?)
    }

    fn repeats(&self, own_parts: &[u64]) -> Option<Vec<(Breakable, u32)>> {
        let opening = self.parts[0].start..=self.first()?.address;
        let repeats = |it: &&Instruction| {
            it.branch_target().is_some_and(|target| opening.contains(&target))
                || it
                    .branch_target()
                    .or(it.callee())
                    .is_some_and(|target| own_parts.contains(&target))
        };
        let probed = |it: &Instruction| {
            let is_sure = it.is_jump() || it.is_call();
            Some((place(it)?, if is_sure { ALWAYS } else { CONDITIONS[it.condition()? as usize] }))
        };
        self.instructions.iter().filter(repeats).map(probed).collect()
    }

    fn exits(&self) -> Vec<Breakable> {
        self.instructions.iter().filter(|it| it.word == a64::RETURN).filter_map(place).collect()
    }

    fn may_jump_out(&self) -> bool {
        self.instructions.iter().any(|&it| {
            let is_plain = place(&it).is_some_and(|it| !it.is_emulated) && it.word != a64::NOP;
            is_plain && it.address + 4 == self.parts[0].end
                || it.branch_target().is_some_and(|target| !self.is_inside(target))
                || it.is_indirect_jump() && self.image.may_have_no_frame_at(it.address)
                || it.is_return() && it.word != a64::RETURN
        })
    }

    fn callees(&self) -> Vec<u64> {
        let direct = self.instructions.iter().filter_map(|it| it.branch_target().or(it.callee()));
        direct.filter(|&target| !self.is_inside(target)).collect()
    }

    fn forwards_to(&self) -> Option<u64> {
        let leaves = |it: &&Instruction| it.is(0x1c00_0000, 0x1400_0000) && !is_hint(**it);
        self.instructions.iter().find(leaves).filter(|it| it.is_jump())?.branch_target()
    }

    fn after_call(&self, address: u64) -> Option<Breakable> {
        let [call, rest @ ..] = self.from(address.checked_sub(4)?) else { return None };
        // A probe at the head of a loop without calls would be hit at each of its turns.
        let is_loop = rest
            .iter()
            .take_while(|it| !it.is_call())
            .any(|it| it.branch_target() == Some(address));
        place(rest.first().filter(|it| it.address == address && call.is_call() && !is_loop)?)
    }
}

pub fn calls_in(image: &Image, range: Range<u64>, functions: &FxHashSet<u64>) -> Vec<(u64, u64)> {
    let call =
        |it: Instruction| functions.get(&it.callee()?).map(|&callee| (it.address + 4, callee));
    a64::decode(image, &range).filter_map(call).collect()
}
