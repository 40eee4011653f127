//! Translates DWARF call frame information into rules.

use gimli::{
    CfaRule, EndianSlice, LittleEndian, Operation, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, UnwindTableRow,
};
use profiler_common::arch::IS_ARM;
use profiler_common::unwind::{Rule, register, rule_flag};

use super::block::Rows;
use crate::binary::elf::{Fde, FrameSection};

pub type Context = UnwindContext<usize>;
type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Operations<'a> = Vec<Operation<Reader<'a>>>;

pub fn push_rules(fde: &Fde, context: &mut Context, rows: &mut Rows) {
    if fde.entry.is_signal_trampoline() {
        return rows.push(fde.addresses.start, Rule::SIGNAL);
    }
    match &fde.section {
        FrameSection::Eh(section) => push_table(fde, section, context, rows),
        FrameSection::Debug(section) => push_table(fde, section, context, rows),
    }
}

fn push_table<'a>(
    fde: &Fde<'a>,
    section: &impl UnwindSection<Reader<'a>>,
    context: &mut Context,
    rows: &mut Rows,
) {
    let decode = |expression: UnwindExpression<usize>| {
        let operations = expression.get(section).ok()?.operations(fde.entry.cie().encoding());
        operations.take(16).collect::<Result<Operations, _>>().ok()
    };
    let mut good_until = fde.addresses.start;
    if let Ok(mut table) = fde.entry.rows(section, &fde.bases, context) {
        while let Ok(Some(row)) = table.next_row() {
            if row.start_address() >= rows.addresses.end.min(fde.addresses.end) {
                return;
            }
            good_until = row.end_address();
            if good_until > rows.addresses.start {
                let returns_by = fde.entry.cie().return_address_register();
                let rule = match IS_ARM {
                    true => translate_for_arm(row, returns_by),
                    false => translate(row, returns_by, &decode),
                };
                rows.push(row.start_address(), rule.unwrap_or(Rule::UNUSABLE));
            }
        }
    }
    if good_until < fde.addresses.end {
        rows.push(good_until, Rule::UNUSABLE);
    }
}

fn translate<'a>(
    row: &UnwindTableRow<usize>,
    return_register: Register,
    decode: &impl Fn(UnwindExpression<usize>) -> Option<Operations<'a>>,
) -> Option<Rule> {
    let return_rule = row.register(return_register)?;
    if return_rule == RegisterRule::Undefined {
        return Some(Rule::ROOT);
    }
    let mut rule = match *row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => based_on(register, offset)?,
        CfaRule::Expression(expression) => from_cfa_expression(&decode(expression)?)?,
    };
    rule.return_slot = match return_rule {
        RegisterRule::Offset(offset) if offset % 8 == 0 => (offset / 8).try_into().ok()?,
        RegisterRule::Register(holder) => {
            rule.flags |= rule_flag::RETURN_IN_REGISTER;
            general(holder)? as i8
        }
        _ => return None,
    };

    // GCC's realigned frames save registers relative to bp, because the CFA is not at a fixed distance.
    let slot_from_bp = |how: &RegisterRule<usize>| match *how {
        RegisterRule::Expression(expression) => match decode(expression)?[..] {
            [Operation::RegisterOffset { register: gimli::X86_64::RBP, offset, .. }] => {
                Some(offset)
            }
            _ => None,
        },
        _ => None,
    };
    if row.register(gimli::X86_64::RBP).as_ref().and_then(slot_from_bp).is_some() {
        rule.flags |= rule_flag::SAVED_FROM_BP;
    }
    for (saved, how) in row.registers() {
        let Some(number) = general(*saved).filter(|_| *how != RegisterRule::SameValue) else {
            continue;
        };
        let slot = match *how {
            _ if rule.has(rule_flag::SAVED_FROM_BP) => slot_from_bp(how),
            RegisterRule::Offset(offset) => Some(offset),
            _ => None,
        };
        match (number, slot.and_then(|slot| i16::try_from(slot).ok())) {
            (register::SP, _) if *how == RegisterRule::ValOffset(0) => {}
            // longjmp and setcontext load the stack pointer from elsewhere.
            (register::SP, _) => return None,
            (register::BP, Some(slot)) => rule.bp_slot = slot,
            (register::BX, Some(slot)) => rule.bx_slot = slot,
            _ => rule.lost |= 1 << number,
        }
    }
    Some(rule)
}

fn translate_for_arm(row: &UnwindTableRow<usize>, return_register: Register) -> Option<Rule> {
    let (return_rule, bp_rule) = (row.register(return_register), row.register(gimli::AArch64::X29));
    if return_rule == Some(RegisterRule::Undefined) {
        return Some(Rule::ROOT);
    }
    // A frame that holds SVE's vectors has an expression, and its frame pointer is tried.
    let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
        return Some(Rule::FRAME_POINTER);
    };
    let mut rule =
        Rule { lost: !(1 << register::SP | 1 << register::BP), ..based_on(register, offset)? };
    let is_far = matches!(return_rule, Some(RegisterRule::Offset(slot)) if slot < -(1 << 14));
    rule.flags |= if is_far { rule_flag::SAVED_FROM_BASE } else { 0 };
    let slot =
        |from_cfa: i64| i16::try_from(from_cfa.checked_add(if is_far { offset } else { 0 })?).ok();
    match return_rule {
        Some(RegisterRule::Offset(from_cfa)) => rule.bx_slot = slot(from_cfa)?,
        Some(RegisterRule::Register(holder)) => rule.return_slot = general(holder)? as i8,
        None | Some(RegisterRule::SameValue) => rule.return_slot = general(return_register)? as i8,
        _ => return None,
    }
    rule.flags |= if rule.bx_slot == Rule::NOT_SAVED { rule_flag::RETURN_IN_REGISTER } else { 0 };
    match bp_rule {
        Some(RegisterRule::Offset(from_cfa)) => rule.bp_slot = slot(from_cfa)?,
        None | Some(RegisterRule::SameValue) => {}
        _ => rule.lost |= 1 << register::BP,
    }
    // longjmp and setcontext load the stack pointer from elsewhere.
    row.register(gimli::AArch64::SP).is_none().then_some(rule)
}

/// Accepts `[*](base + offset [+ 8 * index]) [+ addend]`, which is all that GCC and OpenSSL write.
fn from_cfa_expression(operations: &[Operation<Reader>]) -> Option<Rule> {
    use Operation::{
        Deref, Mul, Plus, PlusConstant, RegisterOffset, SignedConstant, UnsignedConstant,
    };

    let [RegisterOffset { register, offset, .. }, rest @ ..] = operations else { return None };
    let mut rule = based_on(*register, *offset)?;
    let rest = match rest {
        [
            RegisterOffset { register, offset: 0, .. },
            UnsignedConstant { value: 8 },
            Mul,
            Plus,
            rest @ ..,
        ] => {
            rule.flags |= rule_flag::INDEXED;
            rule.base_and_index |= general(*register)? << 4;
            rest
        }
        rest => rest,
    };
    let after_deref = match rest {
        [] => return Some(rule),
        [Deref { size: 8, .. }, after @ ..] => after,
        _ => return None,
    };
    rule.flags |= rule_flag::DEREFERENCED;
    rule.addend = match *after_deref {
        [] => 0,
        [PlusConstant { value }] | [UnsignedConstant { value }, Plus] => value.try_into().ok()?,
        [SignedConstant { value }, Plus] => value.try_into().ok()?,
        _ => return None,
    };
    Some(rule)
}

fn based_on(base: Register, offset: i64) -> Option<Rule> {
    Some(Rule { base_and_index: general(base)?, ..Rule::from_sp(offset.try_into().ok()?) })
}

fn general(register: Register) -> Option<u8> {
    register::from_dwarf(register.0)
}
