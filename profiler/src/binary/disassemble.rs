//! Machine code as text, for either processor, whichever rprof itself runs on.

use std::ops::Range;

use iced_x86::{FlowControl, Formatter, IntelFormatter, OpKind};
use object::Architecture;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64;

pub struct Decoded {
    pub addresses: Range<u64>,
    pub text: String,
    /// Where it jumps to, or what it calls, if the instruction itself says.
    pub target: Option<u64>,
    pub is_call: bool,
    /// The address of the pointer through which it calls or jumps, such as an entry of the GOT.
    pub slot: Option<u64>,
}

/// Empty for a processor that rprof does not know.
pub fn disassemble(architecture: Architecture, code: &[u8], address: u64) -> Vec<Decoded> {
    match architecture {
        Architecture::X86_64 => x86(code, address),
        Architecture::Aarch64 => {
            let words = code.as_chunks().0.iter().zip(0..);
            words.map(|(word, at)| arm(word, address.wrapping_add(4 * at))).collect()
        }
        _ => Vec::new(),
    }
}

fn x86(code: &[u8], address: u64) -> Vec<Decoded> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let describe = |instruction: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        let is_indirect = matches!(
            instruction.flow_control(),
            FlowControl::IndirectCall | FlowControl::IndirectBranch
        );
        let has_slot = is_indirect && instruction.is_ip_rel_memory_operand();
        Decoded {
            slot: has_slot.then(|| instruction.ip_rel_memory_address()),
            addresses: instruction.ip()..instruction.next_ip(),
            text,
            target: is_direct.then(|| instruction.near_branch64()),
            is_call: instruction.flow_control() == FlowControl::Call,
        }
    };
    iced_x86::Decoder::with_ip(64, code, address, 0).into_iter().map(describe).collect()
}

fn arm(word: &[u8; 4], address: u64) -> Decoded {
    use a64::Opcode::{ADRP, B, BL, Bcc, CBNZ, CBZ, TBNZ, TBZ};
    let addresses = address..address.wrapping_add(4);
    let Ok(instruction) = a64::InstDecoder::default().decode(&mut U8Reader::new(word)) else {
        let text = format!(".inst {:#010x}", u32::from_le_bytes(*word));
        return Decoded { addresses, text, target: None, is_call: false, slot: None };
    };
    let (mut text, mut target) = (instruction.to_string(), None);
    for operand in instruction.operands {
        if let a64::Operand::PCOffset(offset) = operand {
            let from = if instruction.opcode == ADRP { address & !0xfff } else { address };
            let to = *target.insert(from.wrapping_add_signed(offset));
            text = text.replace(&operand.to_string(), &format!("{to:#x}"));
        }
    }
    let is_branch = matches!(instruction.opcode, B | BL | Bcc(_) | CBZ | CBNZ | TBZ | TBNZ);
    Decoded {
        addresses,
        text,
        target: target.filter(|_| is_branch),
        is_call: instruction.opcode == BL,
        slot: None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jumps_and_calls_have_their_addresses_on_both_processors() {
        let arm =
            [0x9100_0400_u32, 0x54ff_ffe1, 0x9400_0010, 0xb400_0040, 0xb000_0000, 0xd65f_03c0];
        let arm = Vec::from_iter(arm.into_iter().flat_map(u32::to_le_bytes));
        let x86 = [0xff, 0xc0, 0x75, 0xfc, 0xe8, 0x10, 0, 0, 0, 0xc3];
        let list = |architecture, code: &[u8]| {
            let all = disassemble(architecture, code, 0x1000).into_iter();
            Vec::from_iter(all.map(|it| format!("{} {:x?} {}", it.text, it.target, it.is_call)))
        };
        assert_eq!(
            list(Architecture::Aarch64, &arm),
            [
                "add x0, x0, #0x1 None false",
                "b.ne 0x1000 Some(1000) false",
                "bl 0x1048 Some(1048) true",
                "cbz x0, 0x1014 Some(1014) false",
                "adrp x0, 0x2000 None false",
                "ret None false"
            ]
        );
        assert_eq!(
            list(Architecture::X86_64, &x86),
            [
                "inc eax None false",
                "jne 0x1000 Some(1000) false",
                "call 0x1019 Some(1019) true",
                "ret None false"
            ]
        );
    }
}
