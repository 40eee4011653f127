//! Works out the step from any place in generated code, by following its instructions.
//!
//! Nothing records what a prologue, an epilogue or a stub has on the stack at each instruction. But
//! the code that is still to run has to undo it. So this follows that code, keeping each register as
//! an expression in the present ones, until it returns or makes a call at which the frame is whole.

use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic, OpKind, Register};
use profiler_common::unwind::register::{BP, COUNT, SP};
use profiler_common::walkers::hotspot::{Blob, Place, Step};
use rustc_hash::FxHashSet;

const MAX_INSTRUCTIONS: usize = 5000;
const LONGEST_INSTRUCTION: usize = 15;
/// Stands for the stack pointer after it has been aligned, which is no register's present value.
const ALIGNED: u8 = COUNT as u8;
const R13: usize = 13;

/// `None` is a value that is not known.
type Value = Option<Place>;

#[derive(Clone)]
struct State {
    is_stub: bool,
    address: u64,
    registers: [Value; COUNT],
    /// What has been written to memory, and where.
    stores: Vec<(Place, Value)>,
}

/// The place of a register in a cursor.
fn number(register: Register) -> Option<usize> {
    const PLACES: [usize; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let number = register.is_gpr().then(|| register.full_register().number())?;
    Some(PLACES.get(number).copied().unwrap_or(number)).filter(|&it| it < COUNT)
}

fn plus(value: Value, amount: i64) -> Value {
    let sum = value.filter(|it| it.is_saved == 0)?;
    Some(Place { offset: i32::try_from(i64::from(sum.offset).checked_add(amount)?).ok()?, ..sum })
}

impl State {
    fn sp(&mut self) -> &mut Value {
        &mut self.registers[usize::from(SP)]
    }

    fn load(&self, address: Value) -> Value {
        let address = plus(address, 0)?;
        let stored = self.stores.iter().rfind(|it| it.0 == address);
        stored.map_or(Some(Place { is_saved: 1, ..address }), |it| it.1)
    }

    fn store(&mut self, address: Value, value: Value) {
        self.stores.extend(plus(address, 0).map(|it| (it, value)));
    }

    fn address_in(&self, it: &Instruction) -> Value {
        let base = number(it.memory_base()).filter(|_| it.memory_index() == Register::None)?;
        plus(self.registers[base], it.memory_displacement64().cast_signed())
    }

    fn operand(&self, it: &Instruction, operand: u32) -> Value {
        let register = it.op_register(operand);
        match it.op_kind(operand) {
            OpKind::Register if register.is_gpr64() => self.registers[number(register)?],
            OpKind::Memory if it.memory_size().size() == 8 => self.load(self.address_in(it)),
            _ => None,
        }
    }

    fn pop(&mut self) -> Value {
        let top = *self.sp();
        *self.sp() = plus(top, 8);
        self.load(top)
    }

    fn run(&mut self, it: &Instruction) {
        let amount = it.try_immediate(1).ok().map(u64::cast_signed);
        let result = match it.mnemonic() {
            Mnemonic::Push | Mnemonic::Pushfq => {
                let value = if it.op_count() > 0 { self.operand(it, 0) } else { None };
                let top = plus(*self.sp(), -8);
                *self.sp() = top;
                return self.store(top, value);
            }
            Mnemonic::Leave => {
                *self.sp() = self.registers[usize::from(BP)];
                return self.registers[usize::from(BP)] = self.pop();
            }
            Mnemonic::Pop | Mnemonic::Popfq => self.pop(),
            // A stub that restores every register has kept its frame pointer all along.
            Mnemonic::Mov
                if it.op0_register() == Register::RBP
                    && it.op1_kind() == OpKind::Memory
                    && self.is_stub =>
            {
                return;
            }
            Mnemonic::Mov => self.operand(it, 1),
            Mnemonic::Lea if it.op0_register().is_gpr64() => self.address_in(it),
            Mnemonic::Add => amount.and_then(|amount| plus(self.operand(it, 0), amount)),
            Mnemonic::Sub => {
                amount.and_then(|amount| plus(self.operand(it, 0), amount.wrapping_neg()))
            }
            Mnemonic::And if it.op0_register() == Register::RSP => Some(Place::at(ALIGNED, 0)),
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt | Mnemonic::Nop => return,
            _ => None,
        };
        match it.try_op_kind(0).ok().filter(|_| it.op_count() > 0) {
            Some(OpKind::Register) => {
                number(it.op0_register()).into_iter().for_each(|at| self.registers[at] = result)
            }
            Some(OpKind::Memory) if result.is_some() => self.store(self.address_in(it), result),
            _ => {}
        }
    }

    /// The step if the frame has this size here.
    fn step(&self, frame_bytes: u32) -> Option<Step> {
        let top = plus(self.registers[usize::from(SP)], frame_bytes.into());
        let bp = if frame_bytes > 8 {
            self.load(plus(top, -16))
        } else {
            self.registers[usize::from(BP)]
        };
        let is_present = |it: &Place| it.register != u16::from(ALIGNED);
        Some(Step {
            // Only the adapter out of the interpreter aligns it for good, and that caller goes by bp.
            sp: Some(top?).filter(is_present).unwrap_or(Place::at(SP, 0)),
            pc: self.load(plus(top, -8)).filter(is_present)?,
            bp: bp.filter(is_present)?,
        })
    }

    /// The step if the code ends here with a jump to another method or stub.
    fn step_at_jump(&self, it: &Instruction) -> Option<Step> {
        let step = self.step(8)?;
        // The adapter into the interpreter has made room for arguments, and tells it by how much.
        let enters_interpreter =
            it.op0_kind() == OpKind::Register && it.op0_register() == Register::RCX;
        Some(Step { sp: if enters_interpreter { self.registers[R13]? } else { step.sp }, ..step })
    }
}

/// `is_whole_at` says of a return address whether the frame then has its full size and no more.
pub fn step_from(
    pc: u64,
    blob: &Blob,
    read: impl Fn(u64, &mut [u8]) -> Option<()>,
    is_whole_at: impl Fn(u64) -> bool,
) -> Option<Step> {
    let registers = std::array::from_fn(|at| Some(Place::at(at as u8, 0)));
    let (mut paths, mut seen) = (
        vec![State { is_stub: blob.is_method == 0, address: pc, registers, stores: Vec::new() }],
        FxHashSet::default(),
    );
    // A jump through a register may also be that of a `switch`, so a return is better evidence.
    let (mut by_jump, code) = (None, blob.code_start..blob.code_end);
    let has_frame = blob.is_method != 0 && blob.frame_bytes != 0;
    while let Some(mut state) = paths.pop() {
        while seen.len() < MAX_INSTRUCTIONS
            && code.contains(&state.address)
            && seen.insert(state.address)
        {
            let bytes = &mut [0; LONGEST_INSTRUCTION]
                [..LONGEST_INSTRUCTION.min((code.end - state.address) as usize)];
            read(state.address, bytes)?;
            let it = Decoder::with_ip(64, bytes, state.address, 0).decode();
            state.address = it.next_ip();
            let found = match it.flow_control() {
                FlowControl::Next if it.mnemonic() != Mnemonic::Hlt => {
                    state.run(&it);
                    continue;
                }
                FlowControl::ConditionalBranch => {
                    paths.push(State { address: it.near_branch64(), ..state.clone() });
                    continue;
                }
                FlowControl::UnconditionalBranch if code.contains(&it.near_branch64()) => {
                    state.address = it.near_branch64();
                    continue;
                }
                FlowControl::Call | FlowControl::IndirectCall if !is_whole_at(state.address) => {
                    continue;
                }
                FlowControl::Call | FlowControl::IndirectCall => state.step(blob.frame_bytes),
                FlowControl::Return => state.step(8),
                FlowControl::IndirectBranch if has_frame => None,
                FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                    by_jump = by_jump.or(state.step_at_jump(&it));
                    None
                }
                _ => None,
            };
            if found.is_some() {
                return found;
            }
            break;
        }
    }
    by_jump
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The step from each of `offsets`, in a method whose frame has 48 bytes at each call.
    fn steps<const N: usize>(code: &[u8], offsets: [u64; N], whole_at: u64) -> [Step; N] {
        let blob =
            Blob { code_end: code.len() as u64, frame_bytes: 48, is_method: 1, ..Blob::default() };
        let read = |at: u64, into: &mut [u8]| {
            code.get(at as usize..)?.get(..into.len()).map(|it| into.copy_from_slice(it))
        };
        offsets.map(|it| step_from(it, &blob, read, |it| it == whole_at).unwrap())
    }

    #[test]
    fn a_prologue_and_an_epilogue_have_less_than_the_whole_frame() {
        // push rbp; sub rsp, 32; call; add rsp, 32; pop rbp; ret
        let code = [0x55, 0x48, 0x83, 0xec, 32, 0xe8, 0, 0, 0, 0, 0x48, 0x83, 0xc4, 32, 0x5d, 0xc3];
        let [pushed, whole] = [16, 48].map(Step::of_frame);
        assert_eq!(
            steps(&code, [0, 1, 5, 10, 14, 15], 10),
            [Step::BARE, pushed, whole, whole, pushed, Step::BARE]
        );
    }

    #[test]
    fn a_barriers_slow_path_has_more() {
        // call; then out of line: push rax; push rcx; call; pop rcx; pop rax; jmp to the start
        let code = [0xe8, 0, 0, 0, 0, 0x50, 0x51, 0xe8, 0, 0, 0, 0, 0x59, 0x58, 0xeb, 0xf0];
        assert_eq!(steps(&code, [5, 6, 12, 13], 5), [48, 56, 64, 56].map(Step::of_frame));
    }
}
