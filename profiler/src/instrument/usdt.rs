//! The notes that describe USDT probes.

use object::read::elf::SectionHeader;
use object::{LittleEndian as LE, Object, ObjectSection};
use profiler_common::arch::IS_ARM;
use profiler_common::probes::{Argument, form};

use crate::binary::elf::Image;
use crate::capture::probes::ArgumentList;
use crate::text;

const NOTE_TYPE: u32 = 3;
/// x86-64's registers in the order of `pt_regs`, by the letters that all their widths share.
const REGISTERS: [&str; 20] = [
    "15", "14", "13", "12", "bp", "b", "11", "10", "9", "8", "a", "c", "d", "si", "di", "", "ip",
    "", "", "sp",
];
const RIP: u8 = 16;

#[derive(Clone, Debug)]
pub struct Note {
    pub provider: String,
    pub name: String,
    pub address: u64,
    pub semaphore: Option<u64>,
    /// The arguments as the assembler wrote them, such as `-4@%edi 8@16(%rsp)`.
    pub arguments: String,
}

impl Note {
    pub fn full_name(&self) -> String {
        format!("{}:{}", self.provider, self.name)
    }
}

pub fn notes(image: &Image) -> Vec<Note> {
    let read = || {
        let elf = image.elf()?;
        let section = elf.section_by_name(".note.stapsdt")?;
        let base = elf.section_by_name(".stapsdt.base").map(|it| it.address());
        let mut list = section.elf_section_header().notes(LE, elf.data()).ok()??;
        let raw = std::iter::from_fn(|| list.next().ok()?);
        let own = raw.filter(|it| it.name() == b"stapsdt" && it.n_type(LE) == NOTE_TYPE);
        Some(own.filter_map(|it| parse_note(it.desc(), base)).collect())
    };
    read().unwrap_or_default()
}

/// A file that was moved after linking has `base` elsewhere than its notes say.
fn parse_note(bytes: &[u8], base: Option<u64>) -> Option<Note> {
    let (words, strings) = bytes.split_at_checked(24)?;
    let [address, linked_base, semaphore] =
        [0, 1, 2].map(|at| u64::from_le_bytes(words.as_chunks().0[at]));
    let shift = base.map_or(0, |base| base.wrapping_sub(linked_base));
    let mut strings = strings.split(|&byte| byte == 0).map(text::from_bytes);
    Some(Note {
        provider: strings.next()?,
        name: strings.next()?,
        arguments: strings.next().unwrap_or_default(),
        address: address.wrapping_add(shift),
        semaphore: (semaphore != 0).then(|| semaphore.wrapping_add(shift)),
    })
}

/// Parses a note's arguments. One that rprof cannot read, such as a float, is absent.
pub fn argument_list(note: &Note, address_of: impl Fn(&str) -> Option<u64>) -> ArgumentList {
    let from_probe = |name: &str| Some(address_of(name)?.wrapping_sub(note.address).cast_signed());
    // Arm's operands can have a space in them, as in `[sp, 16]`.
    let arguments = note.arguments.replace(", ", ",");
    let mut words = arguments.split_whitespace();
    std::array::from_fn(|_| {
        words.next().and_then(|it| argument(it, &from_probe)).unwrap_or_default()
    })
}

/// Describes an argument that is the whole of a register.
pub fn in_register(base: u8, form: u8) -> Argument {
    Argument {
        base,
        index: Argument::NO_REGISTER,
        form: form::PRESENT | form,
        ..Argument::default()
    }
}

fn argument(text: &str, from_probe: &impl Fn(&str) -> Option<i64>) -> Option<Argument> {
    let (size, operand) = text.split_once('@').unwrap_or(("8", text));
    let size = size.parse::<i8>().ok().filter(|it| [1, 2, 4, 8].contains(&it.unsigned_abs()))?;
    let sign = if size < 0 { form::SIGNED } else { 0 };
    let guess = if size.abs() == 8 { form::MAYBE_TEXT } else { 0 };
    let unused_bits = 64 - 8 * size.unsigned_abs();
    let mut argument = Argument { unused_bits, ..in_register(Argument::NO_REGISTER, sign | guess) };
    if IS_ARM {
        return arm_operand(operand, argument);
    } else if operand.starts_with('%') {
        return Some(Argument { base: register(operand)?, ..argument });
    }
    let (displacement, registers) = operand.split_once('(').unwrap_or((operand, ")"));
    let mut registers = registers.strip_suffix(')')?.split(',');
    for place in [&mut argument.base, &mut argument.index] {
        if let Some(name) = registers.next().filter(|it| !it.is_empty()) {
            *place = register(name)?;
        }
    }
    argument.scale =
        registers.next().map_or(Some(0), |it| it.parse::<u8>().ok()?.checked_ilog2())? as u8;
    argument.form |= if displacement.starts_with('$') { 0 } else { form::IN_MEMORY };
    let terms = displacement.trim_start_matches('$').replace('-', "+-");
    for term in terms.split('+').filter(|term| !term.is_empty()) {
        let value = match number(term) {
            Some(number) => number,
            None if matches!(argument.base, RIP | Argument::NO_REGISTER) => {
                argument.base = RIP;
                from_probe(term)?
            }
            None => return None,
        };
        argument.offset = argument.offset.wrapping_add(value);
    }
    Some(argument)
}

/// Parses an operand such as `x1`, `5`, `[sp,16]` or `[x1,x2]`.
fn arm_operand(text: &str, mut argument: Argument) -> Option<Argument> {
    let inside = text.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    argument.form |= if inside.is_some() { form::IN_MEMORY } else { 0 };
    for term in inside.unwrap_or(text).split(',').filter(|it| !it.ends_with("zr")) {
        if let Some(offset) = number(term.trim_start_matches('#')) {
            argument.offset = offset;
            continue;
        }
        let number = if term == "sp" { "31" } else { term.strip_prefix(['x', 'w'])? };
        let number = number.parse().ok().filter(|&it| it < 32)?;
        match argument.base {
            Argument::NO_REGISTER => argument.base = number,
            _ => argument.index = number,
        }
    }
    Some(argument)
}

fn number(text: &str) -> Option<i64> {
    let digits = text.trim_start_matches('-');
    let size = digits.strip_prefix("0x").map_or(digits.parse(), |it| u64::from_str_radix(it, 16));
    Some(size.ok()?.cast_signed().wrapping_mul(if text.starts_with('-') { -1 } else { 1 }))
}

fn register(name: &str) -> Option<u8> {
    let name = name.strip_prefix('%')?;
    let name = name.strip_prefix(['r', 'e']).unwrap_or(name);
    let widths: &[char] =
        if name.starts_with(char::is_numeric) { &['d', 'w', 'b'] } else { &['x', 'l'] };
    let stem = Some(name.strip_suffix(widths).unwrap_or(name)).filter(|it| !it.is_empty())?;
    REGISTERS.iter().position(|it| *it == stem).map(|at| at as u8)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn read(text: &str) -> Option<(u8, u8, u8, i64, bool)> {
        let it = argument(text, &|name| (name == "total").then_some(1000))?;
        Some((it.base, it.index, it.scale, it.offset, it.form & form::IN_MEMORY != 0))
    }

    #[test]
    fn every_form_of_operand_is_read() {
        const NONE: u8 = Argument::NO_REGISTER;
        assert_eq!(read("-4@%edi"), Some((14, NONE, 0, 0, false)));
        assert_eq!(read("1@%r13b"), Some((2, NONE, 0, 0, false)));
        assert_eq!(read("1@%sil"), Some((13, NONE, 0, 0, false)));
        assert_eq!(read("2@%dx"), Some((12, NONE, 0, 0, false)));
        assert_eq!(read("-4@$-5"), Some((NONE, NONE, 0, -5, false)));
        assert_eq!(read("8@-0x18(%rbp)"), Some((4, NONE, 0, -24, true)));
        assert_eq!(read("8@(%rax,%rbx,8)"), Some((10, 5, 3, 0, true)));
        assert_eq!(read("4@8+total(%rip)"), Some((RIP, NONE, 0, 1008, true)));
        for unreadable in ["8f@%xmm0", "8@%xmm0", "1@%ah", "8@other(%rip)", "8@%fs:40", "3@%eax"] {
            assert_eq!(read(unreadable), None, "{unreadable}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_damaged_note_never_indexes_past_the_registers(
            head in prop::collection::vec(any::<u8>(), 0..40),
            text in "[-0-9@%$(),+a-z ]{0,40}",
        ) {
            let bytes = [&head[..], b"\0p\0", text.as_bytes()].concat();
            if let Some(note) = parse_note(&bytes, Some(7)) {
                for it in argument_list(&note, |_| Some(u64::MAX)) {
                    let is_known = |word| word < 32 || word == Argument::NO_REGISTER;
                    prop_assert!(is_known(it.base) && is_known(it.index) && it.unused_bits < 64);
                }
            }
        }
    }
}
