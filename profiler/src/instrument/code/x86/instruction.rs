//! What the kernel does with one instruction under a breakpoint.

use std::sync::LazyLock;

use iced_x86::{
    Code, ConditionCode, EncodingKind, FlowControl, Instruction, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, Register,
};

/// A kernel may not put the return address of a call that it emulates on the shadow stack.
static HAS_SHADOW_STACKS: LazyLock<bool> = LazyLock::new(|| {
    std::fs::read_to_string("/proc/cpuinfo").is_ok_and(|it| it.contains(" user_shstk"))
});

/// Whether the kernel emulates the instruction, as it does only in plain encodings. Longer `nop`s
/// are left alone: some kernels turn one into a call, which overwrites the red zone, and others
/// never fire on it.
pub fn is_emulated(it: &Instruction) -> bool {
    match (it.code(), it.len()) {
        (Code::Nopd | Code::Push_r64, 1) | (Code::Jmp_rel8_64, 2) | (Code::Jmp_rel32_64, 5) => true,
        (Code::Push_r64, 2) => it.op0_register() >= Register::R8,
        (Code::Call_rel32_64, 5) => !*HAS_SHADOW_STACKS,
        (_, 2) => it.is_jcc_short(),
        (_, 6) => it.is_jcc_near(),
        _ => false,
    }
}

/// The kernel refuses some prefixes, and may take an AVX instruction for a branch or a push that
/// has the same opcode byte. So only ordinary instructions are stepped.
pub fn can_be_stepped(it: &Instruction) -> bool {
    use Mnemonic::{Nop, Pause, Popfq, Pushfq, Xchg};
    let is_special = it.encoding() != EncodingKind::Legacy
        || it.is_invalid()
        || it.has_lock_prefix()
        || !matches!(it.segment_prefix(), Register::None | Register::FS | Register::GS)
        || it.is_privileged()
        || it.is_string_instruction()
        || it.op0_register().is_segment_register()
        || matches!(it.mnemonic(), Nop | Pause | Xchg | Pushfq | Popfq);
    !is_special
        && match it.flow_control() {
            FlowControl::Next => true,
            FlowControl::IndirectBranch => it.is_jmp_near_indirect(),
            FlowControl::Return => it.code() == Code::Retnq,
            _ => false,
        }
}

/// Returns a conditional jump's condition, as x86 numbers it.
pub fn condition(it: &Instruction) -> Option<u32> {
    let number = it.condition_code() as u32;
    it.is_jcc_short_or_near().then(|| number - ConditionCode::o as u32)
}

pub fn writes(it: &Instruction, registers: &[Register]) -> bool {
    let mut factory = InstructionInfoFactory::new();
    factory.info(it).used_registers().iter().any(|used| {
        !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
            && registers.contains(&used.register().full_register())
    })
}

/// Returns by how many bytes the instruction grows the stack, or `None` if that cannot be told.
pub fn stack_growth(it: &Instruction) -> Option<i64> {
    let by_constant = it.op0_kind() == OpKind::Register
        && it.op0_register() == Register::RSP
        && matches!(it.op1_kind(), OpKind::Immediate8to64 | OpKind::Immediate32to64);
    match it.mnemonic() {
        Mnemonic::Sub if by_constant => Some(it.immediate(1).cast_signed()),
        Mnemonic::Add if by_constant => Some(-it.immediate(1).cast_signed()),
        Mnemonic::Push | Mnemonic::Pop if it.op0_register() != Register::RSP => {
            Some(-i64::from(it.stack_pointer_increment()))
        }
        _ => (!writes(it, &[Register::RSP])).then_some(0),
    }
}
