//! Applies one rule, to move a cursor from a frame to its caller.

use super::{Cursor, Rule, register, rule_flag, rule_kind};
use crate::arch::{CODE_ADDRESS_MASK, IS_ARM};
use crate::records::PAGE_BYTES;

pub trait StackMemory {
    fn read(&mut self, address: u64) -> Option<u64>;
}

impl StackMemory for &mut dyn StackMemory {
    fn read(&mut self, address: u64) -> Option<u64> {
        (**self).read(address)
    }
}

/// Why a walk ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[cfg_attr(feature = "user", derive(zerocopy::TryFromBytes))]
pub enum Outcome {
    /// It reached the root, or the task has no user stack.
    Whole,
    /// The tables lack the rule for the last frame; user space carries on from a copy of the stack.
    RuleNotInstalled,
    NoUnwindInfo,
    UnreadableStack,
    TooDeep,
    /// The tables were cleared during the walk, so only its first frame can be trusted.
    TablesCleared,
    Compat32,
}

/// No real frame found through a frame pointer is larger than this.
const MAX_GUESSED_FRAME: u64 = 1 << 20;

/// Moves `cursor` to its caller, or says why the walk ends here.
#[inline(always)]
pub fn step(cursor: &mut Cursor, rule: &Rule, stack: &mut impl StackMemory) -> Result<(), Outcome> {
    cursor.known |= u64::from(rule.flags) << register::COUNT & Cursor::HAS_GUESSED;
    match rule.kind {
        rule_kind::CALL if IS_ARM => leave_arm_call(cursor, rule, stack),
        rule_kind::CALL => leave_call(cursor, rule, stack),
        rule_kind::SIGNAL => leave_signal(cursor, stack).ok_or(Outcome::UnreadableStack),
        rule_kind::ROOT => Err(Outcome::Whole),
        _ => Err(Outcome::NoUnwindInfo),
    }
}

#[inline(always)]
fn leave_call(
    cursor: &mut Cursor,
    rule: &Rule,
    stack: &mut impl StackMemory,
) -> Result<(), Outcome> {
    let value_of = |register: u8| cursor.get(register).ok_or(Outcome::NoUnwindInfo);

    let mut cfa = value_of(rule.base_and_index)?.wrapping_add_signed(rule.cfa_offset.into());
    if rule.has(rule_flag::INDEXED) {
        cfa = cfa.wrapping_add(value_of(rule.base_and_index >> 4)?.wrapping_mul(8));
    }
    if rule.has(rule_flag::DEREFERENCED) {
        let saved = stack.read(cfa).ok_or(Outcome::UnreadableStack)?;
        cfa = saved.wrapping_add_signed(rule.addend.into());
    }
    check_guess(cursor, rule, cfa)?;

    let return_address = if rule.has(rule_flag::RETURN_IN_REGISTER) {
        value_of(rule.return_slot as u8)?
    } else {
        let slot = cfa.wrapping_add_signed(i64::from(rule.return_slot) * 8);
        stack.read(slot).ok_or(Outcome::UnreadableStack)?
    };

    // A fiber's first function has a null return address, in the last word of its stack's last page.
    if return_address | (cfa % PAGE_BYTES as u64) | u64::from(rule.flags) == 0 {
        return Err(Outcome::Whole);
    }

    let saved_from = if rule.has(rule_flag::SAVED_FROM_BP) { value_of(register::BP)? } else { cfa };
    cursor.known &= !u64::from(rule.lost);
    for (register, slot) in [(register::BP, rule.bp_slot), (register::BX, rule.bx_slot)] {
        if slot != Rule::NOT_SAVED {
            let address = saved_from.wrapping_add_signed(slot.into());
            let saved = stack.read(address);
            // The slot may have been popped already, and perf's copy begins at the stack pointer.
            if saved.is_some() || address >= cursor.stack_pointer() {
                cursor.set(register, saved);
            }
        }
    }
    cursor.set(register::SP, Some(cfa));
    cursor.returning_to(return_address);
    Ok(())
}

#[inline(always)]
fn check_guess(cursor: &Cursor, rule: &Rule, cfa: u64) -> Result<(), Outcome> {
    let frame_bytes = cfa.wrapping_sub(cursor.stack_pointer());
    let is_absurd = cfa & 7 != 0 || !(16..=MAX_GUESSED_FRAME).contains(&frame_bytes);
    if rule.has(rule_flag::GUESSED) && is_absurd { Err(Outcome::NoUnwindInfo) } else { Ok(()) }
}

#[inline(always)]
fn leave_arm_call(
    cursor: &mut Cursor,
    rule: &Rule,
    stack: &mut impl StackMemory,
) -> Result<(), Outcome> {
    let to_slots = if rule.has(rule_flag::SAVED_FROM_BASE) { 0 } else { rule.cfa_offset.into() };
    let saves_bp = rule.bp_slot != Rule::NOT_SAVED;
    // After a step by frame pointer sp is unknown, but a frame's bp points at where it saved bp.
    let slots = match (cursor.get(rule.base_and_index), cursor.get(register::BP)) {
        (Some(base), _) => base.wrapping_add_signed(to_slots),
        (None, Some(bp)) if saves_bp && rule.base_and_index == register::SP => {
            bp.wrapping_add_signed(-i64::from(rule.bp_slot))
        }
        _ => return Err(Outcome::NoUnwindInfo),
    };
    let cfa = slots.wrapping_add_signed(i64::from(rule.cfa_offset) - to_slots);
    check_guess(cursor, rule, cfa)?;
    let mut saved = |slot: i16| stack.read(slots.wrapping_add_signed(slot.into()));
    let return_address = match rule.has(rule_flag::RETURN_IN_REGISTER) {
        true => cursor.get(rule.return_slot as u8).ok_or(Outcome::NoUnwindInfo)?,
        false => saved(rule.bx_slot).ok_or(Outcome::UnreadableStack)?,
    };
    cursor.set(register::SP, Some(cfa));
    cursor.known &= !(u64::from(rule.lost) | 1 << register::LINK);
    if saves_bp {
        cursor.set(register::BP, saved(rule.bp_slot));
    }
    cursor.returning_to(return_address & CODE_ADDRESS_MASK);
    Ok(())
}

#[inline(always)]
fn leave_signal(cursor: &mut Cursor, stack: &mut impl StackMemory) -> Option<()> {
    // These are indices among the saved registers, which lie at a fixed distance from sp.
    const BP: u64 = if IS_ARM { 29 } else { 10 };
    const BX: u64 = if IS_ARM { 30 } else { 11 };
    const SP: u64 = if IS_ARM { 31 } else { 15 };
    const PC: u64 = if IS_ARM { 32 } else { 16 };
    let context = match IS_ARM {
        true => cursor.get(register::SP)?.wrapping_add(312),
        false => cursor.stack_pointer().wrapping_add(40),
    };
    let mut saved = |index: u64| stack.read(context.wrapping_add(8 * index));

    let (bp, bx, sp, pc) = (saved(BP)?, saved(BX)?, saved(SP)?, saved(PC)?);
    cursor.known &= Cursor::HAS_GUESSED;
    cursor.set(register::BP, Some(bp));
    cursor.set(register::BX, Some(bx));
    cursor.set(register::SP, Some(sp));
    cursor.interrupted_at(pc);
    Some(())
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    impl<const N: usize> StackMemory for [(u64, u64); N] {
        fn read(&mut self, address: u64) -> Option<u64> {
            self.iter().find(|(at, _)| *at == address).map(|(_, value)| *value)
        }
    }

    fn cursor(registers: &[(u8, u64)]) -> Cursor {
        let mut cursor = Cursor::default();
        for &(register, value) in registers {
            cursor.set(register, Some(value));
        }
        cursor
    }

    #[test]
    fn a_caller_is_looked_up_inside_its_call_instruction() {
        let mut at = cursor(&[(register::SP, 0x1000)]);
        step(&mut at, &Rule::from_sp(200_008), &mut [(0x1000 + 200_000, 0x4005)]).unwrap();
        assert_eq!((at.address(), at.stack_pointer()), (0x4004, 0x1000 + 200_008));
    }

    #[test]
    fn the_frame_below_a_signal_is_looked_up_at_its_own_pc() {
        let mut at = cursor(&[(register::SP, 0x1000), (0, 7)]);
        let mut stack = [(0x1078, 1), (0x1080, 2), (0x10a0, 0x9000), (0x10a8, 0x4000)];
        step(&mut at, &Rule::SIGNAL, &mut stack).unwrap();
        assert_eq!((at.address(), at.stack_pointer()), (0x4000, 0x9000));
        assert_eq!([register::BP, register::BX, 0].map(|r| at.get(r)), [Some(1), Some(2), None]);
    }

    #[test]
    fn follows_an_indexed_and_dereferenced_cfa() {
        let rule = Rule {
            flags: rule_flag::INDEXED | rule_flag::DEREFERENCED,
            base_and_index: register::SP | 9 << 4,
            addend: 8,
            ..Rule::from_sp(8)
        };
        let mut at = cursor(&[(register::SP, 0x1000), (9, 4)]);
        step(&mut at, &rule, &mut [(0x1028, 0x2000), (0x2000, 0x4001)]).unwrap();
        assert_eq!((at.address(), at.stack_pointer()), (0x4000, 0x2008));
    }

    #[test]
    fn a_lost_register_is_never_a_base() {
        let mut at = cursor(&[(register::SP, 0x1000), (12, 0x1008)]);
        let mut stack = [(0x1000, 0x4001), (0x1008, 0x5001)];
        step(&mut at, &Rule { lost: 1 << 12, ..Rule::from_sp(8) }, &mut stack).unwrap();
        let from_r12 = Rule { base_and_index: 12, ..Rule::from_sp(8) };
        assert_eq!(step(&mut at, &from_r12, &mut stack), Err(Outcome::NoUnwindInfo));
    }

    #[test]
    fn a_frame_pointer_below_the_stack_pointer_is_refused() {
        let mut at = cursor(&[(register::SP, 0x2000), (register::BP, 0x1000)]);
        let result = step(&mut at, &Rule::FRAME_POINTER, &mut [(0x1000, 0), (0x1008, 0x4001)]);
        assert_eq!(result, Err(Outcome::NoUnwindInfo));
    }
}
