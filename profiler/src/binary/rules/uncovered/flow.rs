//! Spreads rules through x86-64 code, along its jumps, from the places where functions end.
//!
//! An instruction's rule is that of its successor, less its own effect on the stack. The surest
//! evidence is used first, and an instruction keeps the first rule that it gets.

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};
use profiler_common::unwind::{Rule, register};

/// The registers that rules from instructions do not recover.
pub const LOST: u16 = !(1 << register::SP | 1 << register::BP | 1 << register::BX);
/// A jump over fewer bytes than this is taken to stay in its function.
const FAR_BYTES: u64 = 4096;

/// For each instruction that is a direct jump, the index of its target if that is in the code.
type Targets = [Option<Result<usize, usize>>];

struct Flow<'a> {
    code: &'a [Instruction],
    targets: &'a Targets,
    /// Each direct jump's target and the jump itself, in order.
    jumps: Vec<(usize, usize)>,
    rules: Vec<Option<Rule>>,
}

pub fn rules_from_exits(code: &[Instruction], targets: &Targets) -> Vec<Option<Rule>> {
    let mut jumps = Vec::from_iter(
        targets.iter().enumerate().filter_map(|(from, to)| Some(((*to)?.ok()?, from))),
    );
    jumps.sort_unstable();
    let rules = code.iter().map(|it| (it.mnemonic() == Mnemonic::Ret).then_some(Rule::from_sp(8)));
    let mut flow = Flow { code, targets, jumps, rules: rules.collect() };
    // A call that never returns may have the next function after it. The stack is then not aligned as
    // the ABI asks, but nor is it when GCC calls a function that it knows not to need that.
    flow.spread_back(|rule| rule.cfa_offset % 16 == 0);
    flow.spread_forward();
    flow.add_tail_calls();
    flow.spread_back(|_| true);
    flow.spread_forward();
    flow.rules
}

impl Flow<'_> {
    fn known(&self) -> Vec<(usize, Rule)> {
        self.rules.iter().enumerate().filter_map(|(index, rule)| Some((index, (*rule)?))).collect()
    }

    /// `may_follow_call` is asked about the rule of the instruction after each call.
    fn spread_back(&mut self, may_follow_call: impl Fn(Rule) -> bool) {
        let mut waiting = self.known();
        while let Some((index, rule)) = waiting.pop() {
            let previous =
                index.checked_sub(1).filter(|&it| self.rules[it].is_none()).and_then(|it| {
                    let found = match self.code[it].mnemonic() {
                        Mnemonic::Jmp => None,
                        Mnemonic::Call => Some(rule).filter(|&it| may_follow_call(it)),
                        _ => before(&self.code[it], rule),
                    };
                    Some((it, found?))
                });
            let jumps = self.jumps[self.jumps.partition_point(|it| it.0 < index)..].iter();
            let jumps = jumps.take_while(|it| it.0 == index).map(|it| (it.1, rule));
            for (earlier, rule) in jumps.chain(previous) {
                if self.rules[earlier].is_none() {
                    self.rules[earlier] = Some(rule);
                    waiting.push((earlier, rule));
                }
            }
        }
    }

    /// Reaches the code before a jump through a table, or before a call that never returns.
    fn spread_forward(&mut self) {
        let mut waiting = self.known();
        while let Some((index, rule)) = waiting.pop() {
            let (instruction, rule) = (&self.code[index], Rule { lost: LOST, ..rule });
            let goes_on = matches!(
                instruction.flow_control(),
                FlowControl::Next | FlowControl::ConditionalBranch
            ) && before(instruction, rule) == Some(rule);
            let target = self.targets[index].and_then(Result::ok);
            for later in goes_on.then_some(index + 1).into_iter().chain(target) {
                if let Some(unknown @ None) = self.rules.get_mut(later) {
                    *unknown = Some(rule);
                    waiting.push((later, rule));
                }
            }
        }
    }

    /// A far jump may be to another part of the same function, but not straight after an epilogue.
    fn add_tail_calls(&mut self) {
        for (index, pair) in (1..).zip(self.code.windows(2)) {
            let [last, jump] = pair else { continue };
            let releases = matches!(
                (last.mnemonic(), last.op0_register()),
                (Mnemonic::Add, Register::RSP) | (Mnemonic::Pop, _)
            );
            if releases
                && jump.mnemonic() == Mnemonic::Jmp
                && matches!(self.targets[index], Some(Err(_)))
                && jump.near_branch64().abs_diff(jump.ip()) >= FAR_BYTES
            {
                self.rules[index].get_or_insert(Rule::from_sp(8));
            }
        }
    }
}

pub fn before(instruction: &Instruction, mut rule: Rule) -> Option<Rule> {
    let operand = instruction.op0_register();
    let constant = || i32::try_from(instruction.try_immediate(1).ok()? as i64).ok();
    let released = match instruction.mnemonic() {
        Mnemonic::Push => -8,
        Mnemonic::Pop => 8,
        Mnemonic::Add if operand == Register::RSP => constant()?,
        Mnemonic::Sub if operand == Register::RSP => constant()?.checked_neg()?,
        Mnemonic::Leave | Mnemonic::Enter | Mnemonic::Pushfq | Mnemonic::Popfq => return None,
        Mnemonic::INVALID | Mnemonic::Int3 | Mnemonic::Ud2 | Mnemonic::Hlt => return None,
        _ if operand == Register::RSP => return None,
        _ => 0,
    };
    rule.cfa_offset = rule.cfa_offset.checked_add(released).filter(|&offset| offset >= 8)?;
    let top_of_stack = -i16::try_from(rule.cfa_offset).ok()?;
    for (slot, saved) in [(&mut rule.bp_slot, Register::RBP), (&mut rule.bx_slot, Register::RBX)] {
        if instruction.mnemonic() == Mnemonic::Pop && operand == saved && *slot == Rule::NOT_SAVED {
            *slot = top_of_stack;
        } else if *slot < top_of_stack {
            *slot = Rule::NOT_SAVED;
        }
    }
    rule.lost = LOST;
    Some(rule)
}
