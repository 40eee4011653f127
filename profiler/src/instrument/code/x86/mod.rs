//! Functions on x86-64, where the kernel emulates a few instructions and steps over the rest.

mod instruction;

use std::ops::Range;

use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register};
use profiler_common::probes::ALWAYS;
use rustc_hash::FxHashSet;

use self::instruction::{can_be_stepped, condition, is_emulated, stack_growth, writes};
use super::{Body, Breakable, GO_CHECK_LENGTH, MAX_FUNCTION_BYTES, Unchanged};
use crate::binary::elf::Image;
use crate::resolve::RETURN_SITE_BYTES;

/// How far into a function its probe may move.
const ENTRY_BYTES: u64 = 128;
/// Hand-written functions that jump into one another come from one file, and so lie this close.
const NEIGHBOURHOOD: u64 = 16 << 10;

pub struct Function<'a> {
    image: &'a Image,
    /// The main part, and then the cold ones.
    parts: Vec<Range<u64>>,
    instructions: Vec<Instruction>,
    branch_targets: FxHashSet<u64>,
    /// The code decodes without a flaw, so none of it is data that a breakpoint would change.
    is_sound: bool,
}

pub fn decode<'a>(
    image: &'a Image,
    range: &Range<u64>,
) -> impl Iterator<Item = Instruction> + use<'a> {
    Decoder::with_ip(64, image.code(range), range.start, 0).into_iter()
}

pub fn table_offset(image: &Image, function: &Range<u64>) -> Option<u64> {
    let is_in_table = |it: &Instruction| {
        let (base, is_load) =
            (it.memory_base(), it.mnemonic() == Mnemonic::Mov && it.op1_kind() == OpKind::Memory);
        (is_load || it.is_jmp_near_indirect() || it.is_call_near_indirect())
            && base.is_gpr64()
            && !matches!(base, Register::RSP | Register::RBP)
    };
    let offsets = decode(image, function).filter(is_in_table).map(|it| it.memory_displacement64());
    offsets.max().filter(|it| (1..1 << 16).contains(it))
}

fn branch_target(it: &Instruction) -> Option<u64> {
    (it.op0_kind() == OpKind::NearBranch64 && !it.is_call_near()).then(|| it.near_branch64())
}

fn place(it: &Instruction, pushed: u64) -> Option<Breakable> {
    let is_emulated = is_emulated(it);
    (is_emulated || can_be_stepped(it)).then_some(Breakable {
        address: it.ip(),
        pushed,
        is_emulated,
    })
}

impl<'a> Function<'a> {
    pub fn read(image: &'a Image, mut parts: Vec<Range<u64>>) -> Self {
        let is_huge = parts.iter().any(|it| it.end - it.start > MAX_FUNCTION_BYTES);
        parts.iter_mut().for_each(|it| it.end = it.end.min(it.start + MAX_FUNCTION_BYTES));
        // The kernel would step the file's version of a patched instruction.
        let readable = parts.iter().filter(|_| !image.has_text_relocations);
        let instructions = Vec::from_iter(readable.flat_map(|part| decode(image, part)));
        let starts: FxHashSet<u64> = instructions.iter().map(Instruction::ip).collect();
        let branch_targets: FxHashSet<u64> =
            instructions.iter().filter_map(branch_target).collect();
        let is_inside = |address: u64| parts.iter().any(|part| part.contains(&address));
        let is_flawed = |it: &Instruction| {
            // A call can step over data, to leave its address on the stack.
            let mentioned = match it.is_ip_rel_memory_operand() {
                true => Some(it.ip_rel_memory_address()),
                false => it.is_call_near().then(|| it.near_branch64()),
            };
            it.is_invalid() || mentioned.is_some_and(|at| at != parts[0].start && is_inside(at))
        };
        let is_sound = !is_huge
            && !instructions.iter().any(is_flawed)
            && branch_targets.iter().all(|it| starts.contains(it) || !is_inside(*it));
        Self { image, parts, instructions, branch_targets, is_sound }
    }

    fn start(&self) -> u64 {
        self.parts[0].start
    }

    fn is_inside(&self, address: u64) -> bool {
        self.parts.iter().any(|part| part.contains(&address))
    }

    fn position(&self, address: u64) -> Option<usize> {
        self.instructions.iter().position(|it| it.ip() == address)
    }

    /// The cheapest of the instructions that run exactly as often as the one at `first`.
    fn cheapest_from(
        &self,
        first: usize,
        within: u64,
        unchanged: Unchanged,
        is_entered: impl Fn(u64) -> bool,
    ) -> Option<Breakable> {
        let run = self.instructions.get(first..)?;
        // A jump table can lead anywhere but into the pushes that open a frame.
        let has_table = self.instructions.iter().any(Instruction::is_jmp_near_indirect);
        let (start, mut pushed, mut stepped) = (run.first()?.ip(), 0_u64, None);
        for it in run.iter().take_while(|it| it.ip() - start <= within) {
            let is_first = it.ip() == start;
            if !is_first && (self.branch_targets.contains(&it.ip()) || is_entered(it.ip())) {
                break;
            }
            let is_sure = !has_table || stepped.is_none() || it.mnemonic() == Mnemonic::Push;
            match place(it, pushed) {
                Some(place) if place.is_emulated && is_sure => return Some(place),
                other => stepped = stepped.or(other),
            }
            let keeps_going = it.flow_control() == FlowControl::Next
                && !it.is_string_instruction()
                && (self.is_sound || it.mnemonic() == Mnemonic::Endbr64)
                && !(unchanged.arguments && writes(it, &[Register::RDI, Register::RSI]));
            match stack_growth(it).filter(|_| keeps_going) {
                Some(growth) if growth == 0 || !unchanged.stack_pointer => {
                    pushed = pushed.wrapping_add_signed(growth);
                }
                _ => break,
            }
        }
        stepped
    }

    /// Where other functions jump to, near this one's start.
    fn foreign_branch_targets(&self) -> FxHashSet<u64> {
        let start = self.start();
        let neighbours = self.image.fdes_from(start.saturating_sub(ENTRY_BYTES));
        let neighbours = neighbours.map(|fde| fde.addresses);
        let neighbours = neighbours.take_while(|it| it.start < start + 2 * ENTRY_BYTES);
        let others = neighbours.filter(|it| !self.is_inside(it.start));
        let short =
            others.flat_map(|it| decode(self.image, &it)).filter_map(|it| branch_target(&it));

        let segment = self.image.code_segments().find(|it| it.addresses().contains(&start));
        let from = start.saturating_sub(NEIGHBOURHOOD).max(segment.map_or(start, |it| it.address));
        let windows = self.image.code(&(from..start + NEIGHBOURHOOD)).array_windows().zip(from..);
        let long = windows.filter_map(|(&[prefix, opcode, a, b, c, d], at)| {
            let is_jump = opcode == 0xe9 || prefix == 0x0f && opcode & 0xf0 == 0x80;
            is_jump.then(|| (at + 6).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
        });
        short.chain(long).filter(|it| it.wrapping_sub(start) <= ENTRY_BYTES).collect()
    }
}

impl Body for Function<'_> {
    fn entry(&self, unchanged: Unchanged) -> Option<Breakable> {
        let foreign = std::cell::LazyCell::new(|| self.foreign_branch_targets());
        self.cheapest_from(0, ENTRY_BYTES, unchanged, |address| foreign.contains(&address))
    }

    fn entry_after_stack_check(&self) -> Option<Breakable> {
        let starts_again = |it: &Instruction| {
            let rest = &self.instructions[self.position(branch_target(it)?)?..];
            let jump = rest.iter().find(|it| branch_target(it).is_some() || is_return(it))?;
            Some(jump.is_jmp_short_or_near() && jump.near_branch64() == self.start())
        };
        let mut opening = self.instructions[..self.instructions.len().min(GO_CHECK_LENGTH)].iter();
        let is_frameless = |it: &&Instruction| stack_growth(it) == Some(0);
        let length = opening.by_ref().take_while(is_frameless).count();
        let check =
            self.instructions[..length].iter().rposition(|it| starts_again(it) == Some(true))?;
        self.cheapest_from(check + 1, ENTRY_BYTES, Unchanged::default(), |_| false)
    }

    fn repeats(&self, own_parts: &[u64]) -> Option<Vec<(Breakable, u32)>> {
        let repeats = |it: &&Instruction| {
            branch_target(it) == Some(self.start())
                || it.op0_kind() == OpKind::NearBranch64 && own_parts.contains(&it.near_branch64())
        };
        let probed = |it: &Instruction| {
            let is_sure = it.is_jmp_short_or_near() || it.is_call_near();
            let condition = if is_sure { ALWAYS } else { condition(it)? };
            Some((place(it, 0).filter(|_| self.is_sound)?, condition))
        };
        self.instructions.iter().filter(repeats).map(probed).collect()
    }

    fn exits(&self) -> Vec<Breakable> {
        let returns = self.instructions.iter().filter(|it| self.is_sound && is_return(it));
        returns.filter_map(|it| place(it, 0)).collect()
    }

    fn may_jump_out(&self) -> bool {
        let leaves = |it: &Instruction| {
            let runs_off = it.next_ip() == self.parts[0].end
                && it.flow_control() == FlowControl::Next
                && it.mnemonic() != Mnemonic::Nop;
            runs_off
                || branch_target(it).is_some_and(|target| !self.is_inside(target))
                || it.is_jmp_near_indirect() && self.image.may_have_no_frame_at(it.ip())
                || is_return(it) && place(it, 0).is_none()
        };
        !self.is_sound || self.instructions.iter().any(leaves)
    }

    fn callees(&self) -> Vec<u64> {
        let direct = self.instructions.iter().filter(|it| it.op0_kind() == OpKind::NearBranch64);
        direct.map(Instruction::near_branch64).filter(|&target| !self.is_inside(target)).collect()
    }

    fn forwards_to(&self) -> Option<u64> {
        let first = self.instructions.iter().find(|it| it.flow_control() != FlowControl::Next)?;
        first.is_jmp_short_or_near().then(|| first.near_branch64())
    }

    fn after_call(&self, address: u64) -> Option<Breakable> {
        let at = self.position(address).filter(|_| self.is_sound)?;
        let is_call = |it: &Instruction| it.is_call_near() || it.is_call_near_indirect();
        // A probe at the head of a loop without calls would be hit at each of its turns.
        let mut until_next_call = self.instructions[at..].iter().take_while(|it| !is_call(it));
        let is_loop = until_next_call.any(|it| branch_target(it) == Some(address));
        let follows_call = is_call(&self.instructions[at.checked_sub(1)?]) && !is_loop;
        follows_call
            .then(|| self.cheapest_from(at, RETURN_SITE_BYTES, Unchanged::default(), |_| false))?
    }
}

fn is_return(it: &Instruction) -> bool {
    it.mnemonic() == Mnemonic::Ret
}

pub fn calls_in(image: &Image, range: Range<u64>, functions: &FxHashSet<u64>) -> Vec<(u64, u64)> {
    let code = image.code(&range);
    let calls = memchr::memchr_iter(0xe8, code).filter_map(|at| {
        let distance = i32::from_le_bytes(*code[at + 1..].first_chunk()?);
        let next = range.start + at as u64 + 5;
        functions.get(&next.wrapping_add_signed(distance.into())).map(|&callee| (next, callee))
    });
    calls.collect()
}
