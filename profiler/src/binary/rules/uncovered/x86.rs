//! Rules from x86-64's instructions.

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind, Register};
use profiler_common::arch::IS_ARM;
use profiler_common::unwind::Rule;

use super::flow::{self, LOST, before};
use crate::binary::elf::{Image, plt};
use crate::binary::rules::block::Rows;

/// A PLT only pushes and jumps. Its first entry is reached with one word pushed already.
pub fn push_plt(image: &Image, table: &Range<u64>, rows: &mut Rows) {
    let mut pushed = 0;
    for instruction in plt::instructions(image, table) {
        rows.decoded += 1;
        if instruction.mnemonic() == Mnemonic::Push && instruction.op0_kind() == OpKind::Memory {
            pushed = 1;
        }
        rows.push(instruction.ip(), Rule::from_sp(8 + 8 * pushed));
        match instruction.mnemonic() {
            Mnemonic::Push => pushed += 1,
            Mnemonic::Jmp => pushed = 0,
            _ => {}
        }
    }
}

pub fn push_code(image: &Image, range: Range<u64>, rows: &mut Rows) {
    const INT3: u8 = 0xcc;
    let bytes = image.code(&range);
    // `int3` fills the gaps between most of LLVM's functions, and is slow to decode.
    if bytes.iter().all(|&byte| byte == INT3) {
        return;
    }
    let code = decode_skipping_fill(bytes, range.start);
    rows.decoded += code.len();
    // Padding never runs, so it can share the row before it.
    if code.iter().all(|it| matches!(it.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)) {
        return;
    }
    // Without a prologue, bp is still some caller's, and following it would skip frames.
    let mut last_resort = Rule::UNUSABLE;
    for (instruction, rule) in code.iter().zip(rules_from_code(&code)) {
        rows.push(instruction.ip(), rule.unwrap_or(last_resort));
        let source = [instruction.op1_register(), instruction.memory_base()];
        if instruction.op0_register() == Register::RBP && source.contains(&Register::RSP) {
            last_resort = Rule::FRAME_POINTER;
        }
    }
}

/// The rule from each offset of a generated function. There are none if a frame pointer will do,
/// which `may_keep_frame_pointer` can rule out.
pub fn rules_of_function(bytes: &[u8], may_keep_frame_pointer: bool) -> Vec<(u64, Option<Rule>)> {
    let code = decode_skipping_fill(bytes, 0);
    let has_frame =
        |it: &Instruction| it.op0_register() == Register::RBP || it.mnemonic() == Mnemonic::Leave;
    if IS_ARM || may_keep_frame_pointer && code.iter().any(has_frame) {
        return Vec::new();
    }
    let mut rules = Vec::from_iter(code.iter().map(Instruction::ip).zip(rules_from_code(&code)));
    rules.dedup_by_key(|it| it.1);
    rules
}

/// The linker fills the space between sections with zeros, which would decode out of step.
fn decode_skipping_fill(bytes: &[u8], address: u64) -> Vec<Instruction> {
    let mut code = Vec::with_capacity(bytes.len() / 4);
    let mut decoder = iced_x86::Decoder::new(64, bytes, 0);
    let mut at = 0;
    while let Some(fill) = bytes[at..].iter().position(|&byte| byte != 0)
        && decoder.set_position(at + fill).is_ok()
    {
        at += fill;
        decoder.set_ip(address + at as u64);
        at += code.push_mut(decoder.decode()).len().max(1);
    }
    code
}

fn rules_from_code(code: &[Instruction]) -> Vec<Option<Rule>> {
    let target_of = |instruction: &Instruction| {
        (instruction.op0_kind() == OpKind::NearBranch64 && instruction.mnemonic() != Mnemonic::Call)
            .then(|| code.binary_search_by_key(&instruction.near_branch64(), Instruction::ip))
    };
    let targets: Vec<_> = code.iter().map(target_of).collect();
    let mut rules = flow::rules_from_exits(code, &targets);
    for entry in code.iter().filter_map(address_taken) {
        let entry = code.binary_search_by_key(&entry, Instruction::ip).ok();
        let found = entry.and_then(|entry| rules_of_starter(code, &targets, entry));
        found.into_iter().flatten().for_each(|(index, rule)| rules[index] = Some(rule));
    }
    // musl starts a thread this way: the ABI's mark of an outermost frame, a call, and no return.
    for (index, _) in code.iter().enumerate().filter(|(_, it)| it.mnemonic() == Mnemonic::Hlt) {
        let zeroes_bp = |it: &Instruction| {
            (it.mnemonic(), it.op0_register(), it.op1_register())
                == (Mnemonic::Xor, Register::EBP, Register::EBP)
        };
        let mut straight =
            code[..index].iter().rev().take(12).take_while(|it| it.mnemonic() != Mnemonic::Ret);
        if let Some(distance) = straight.position(zeroes_bp) {
            rules[index - 1 - distance..=index].fill(Some(Rule::ROOT));
        }
    }
    rules
}

fn address_taken(instruction: &Instruction) -> Option<u64> {
    match instruction.mnemonic() {
        Mnemonic::Lea if instruction.is_ip_rel_memory_operand() => {
            Some(instruction.ip_rel_memory_address())
        }
        Mnemonic::Mov => instruction.try_immediate(1).ok(),
        _ => None,
    }
}

/// musl calls `main` and each thread's function as `exit(function(argument))`, which has no return
/// to work back from. This works forward from `entry`, and gives up unless the code has that shape
/// and its stack is aligned at each call, as it is only if `entry` really starts a function.
fn rules_of_starter(
    code: &[Instruction],
    targets: &[Option<Result<usize, usize>>],
    entry: usize,
) -> Option<BTreeMap<usize, Rule>> {
    const MOST_INSTRUCTIONS: usize = 100;
    let first = Rule { lost: LOST, ..Rule::from_sp(8) };
    let (mut rules, mut paths, mut exits) = (BTreeMap::new(), vec![(entry, first, false)], false);
    while let Some((index, mut rule, mut has_called_pointer)) = paths.pop() {
        match rules.insert(index, rule) {
            Some(known) if known == rule => continue,
            None if rules.len() <= MOST_INSTRUCTIONS => {}
            _ => return None,
        }
        let instruction = code.get(index)?;
        let operand = instruction.op0_register();
        match instruction.mnemonic() {
            Mnemonic::Call if rule.cfa_offset % 16 != 0 => return None,
            Mnemonic::Call if instruction.op0_kind() != OpKind::NearBranch64 => {
                has_called_pointer = true
            }
            Mnemonic::Call if has_called_pointer => {
                exits = true;
                continue;
            }
            Mnemonic::Push => {
                rule.cfa_offset += 8;
                let slots =
                    [(&mut rule.bp_slot, Register::RBP), (&mut rule.bx_slot, Register::RBX)];
                for (slot, saved) in slots {
                    if operand == saved && *slot == Rule::NOT_SAVED {
                        *slot = -i16::try_from(rule.cfa_offset).ok()?;
                    }
                }
            }
            Mnemonic::Sub if operand == Register::RSP => {
                rule.cfa_offset +=
                    i32::from(u16::try_from(instruction.try_immediate(1).ok()?).ok()?)
            }
            Mnemonic::Jmp => {
                paths.push((targets[index]?.ok()?, rule, has_called_pointer));
                continue;
            }
            Mnemonic::Ret | Mnemonic::Pop => return None,
            _ if operand == Register::RSP => return None,
            _ => _ = before(instruction, rule)?,
        }
        if let Some(target) = targets[index] {
            paths.push((target.ok()?, rule, has_called_pointer));
        }
        paths.push((index + 1, rule, has_called_pointer));
    }
    exits.then_some(rules)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cfa_and_bp(bytes: &[u8]) -> Vec<Option<(i32, Option<i16>)>> {
        let saved = |slot| (slot != Rule::NOT_SAVED).then_some(slot);
        let rules = rules_from_code(&decode_skipping_fill(bytes, 0x1000));
        rules.iter().map(|rule| rule.map(|rule| (rule.cfa_offset, saved(rule.bp_slot)))).collect()
    }

    #[test]
    fn follows_pushes_and_stack_adjustments_back_from_the_return() {
        // push rbp; sub rsp, 24; call rax; add rsp, 24; pop rbp; ret
        let code = [0, 0x55, 0x48, 0x83, 0xec, 24, 0xff, 0xd0, 0x48, 0x83, 0xc4, 24, 0x5d, 0xc3];
        let saved = Some(-16);
        let expected = [(8, None), (16, saved), (40, saved), (40, saved), (16, saved), (8, None)];
        assert_eq!(cfa_and_bp(&code), expected.map(Some));
    }

    #[test]
    fn the_child_of_a_clone_is_a_root_and_its_parent_is_not() {
        // jnz parent; xor ebp, ebp; pop rdi; call r9; syscall; hlt; parent: ret
        let code = [0x75, 9, 0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1, 0x0f, 0x05, 0xf4, 0xc3];
        let rules = rules_from_code(&decode_skipping_fill(&code, 0x1000));
        let is_root: Vec<bool> = rules.iter().map(|rule| *rule == Some(Rule::ROOT)).collect();
        assert_eq!(is_root, [false, true, true, true, true, true, false]);
    }

    fn cfas(bytes: &[u8]) -> Vec<Option<i32>> {
        cfa_and_bp(bytes).into_iter().map(|it| Some(it?.0)).collect()
    }

    #[test]
    fn a_call_that_never_returns_does_not_lead_into_the_next_function() {
        // push rbx; jne fail; pop rbx; ret; fail: call rax; next: ret
        let code = [0x53, 0x75, 2, 0x5b, 0xc3, 0xff, 0xd0, 0xc3];
        assert_eq!(cfas(&code), [8, 16, 16, 8, 16, 8].map(Some));
    }

    #[test]
    fn any_number_of_backward_jumps_and_a_jump_table_may_lie_before_the_return() {
        // pop rbx; ret; then five jumps, each to the one before; ja to the last; nop; jmp rax
        let mut code = vec![0x5b, 0xc3];
        code.extend([0xeb, 0xfc].repeat(5));
        code.extend([0x77, 0xfc, 0x90, 0xff, 0xe0]);
        assert_eq!(cfas(&code), [16, 8, 16, 16, 16, 16, 16, 16, 16, 16].map(Some));
    }

    #[test]
    fn a_far_jump_is_a_tail_call_only_after_an_epilogue() {
        assert_eq!(cfas(&[0x5b, 0xe9, 0, 0, 1, 0]), [Some(16), Some(8)]);
        assert_eq!(cfas(&[0x90, 0xe9, 0, 0, 1, 0]), [None, None]);
    }

    #[test]
    fn gives_up_where_the_stack_pointer_is_loaded() {
        // nop; mov rsp, rbx; ret
        assert_eq!(cfa_and_bp(&[0x90, 0x48, 0x89, 0xdc, 0xc3]), [None, None, Some((8, None))]);
    }
}
