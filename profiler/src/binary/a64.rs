//! The few of Arm's instructions that unwinding and probing must tell apart.

use std::ops::Range;

use super::elf::Image;

pub const NOP: u32 = 0xd503_201f;
pub const RETURN: u32 = 0xd65f_03c0;

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: u64,
    pub word: u32,
}

pub fn decode<'a>(
    image: &'a Image,
    range: &Range<u64>,
) -> impl Iterator<Item = Instruction> + use<'a> {
    let start = range.start.saturating_add(3) & !3;
    let words =
        image.code(&(start..range.end)).as_chunks().0.iter().zip((start..range.end).step_by(4));
    words.map(|(&bytes, address)| Instruction { address, word: u32::from_le_bytes(bytes) })
}

impl Instruction {
    pub fn is(self, mask: u32, pattern: u32) -> bool {
        self.word & mask == pattern
    }

    /// Returns the address that a signed field gives as a number of instructions from this one.
    fn relative(self, lowest_bit: u32, bits: u32) -> u64 {
        let distance = (self.word << (32 - lowest_bit - bits)) as i32 >> (32 - bits);
        self.address.wrapping_add_signed(4 * i64::from(distance))
    }

    /// Returns the target, if this is a `bl`.
    pub fn callee(self) -> Option<u64> {
        self.is(0xfc00_0000, 0x9400_0000).then(|| self.relative(0, 26))
    }

    /// Whether this is `bl`, `blr` or a form that authenticates its pointer.
    pub fn is_call(self) -> bool {
        self.callee().is_some() || self.is(0xfeff_f000, 0xd63f_0000)
    }

    /// Whether this is a plain `b`.
    pub fn is_jump(self) -> bool {
        self.is(0xfc00_0000, 0x1400_0000)
    }

    /// Whether this is `br` or a form that authenticates its pointer.
    pub fn is_indirect_jump(self) -> bool {
        self.is(0xfeff_f000, 0xd61f_0000)
    }

    /// Whether this is `ret` or a form that authenticates its pointer.
    pub fn is_return(self) -> bool {
        self.is(0xffff_f000, 0xd65f_0000)
    }

    /// Returns the condition code, if this is a `b.cond`.
    pub fn condition(self) -> Option<u32> {
        self.is(0xff00_0010, 0x5400_0000).then_some(self.word & 15)
    }

    /// Returns the target of `b`, `b.cond`, `cbz`, `cbnz`, `tbz` or `tbnz`.
    pub fn branch_target(self) -> Option<u64> {
        if self.is_jump() {
            Some(self.relative(0, 26))
        } else if self.condition().is_some() || self.is(0x7e00_0000, 0x3400_0000) {
            Some(self.relative(5, 19))
        } else {
            self.is(0x7e00_0000, 0x3600_0000).then(|| self.relative(5, 14))
        }
    }

    /// Where a load finds a constant that lies among the code.
    pub fn literal(self) -> Option<u64> {
        self.is(0x3b00_0000, 0x1800_0000).then(|| self.relative(5, 19))
    }

    /// What `adr` or `adrp` gives.
    pub fn computed_address(self) -> Option<u64> {
        let distance =
            self.relative(5, 19).wrapping_sub(self.address) | u64::from(self.word >> 29 & 3);
        self.is(0x1f00_0000, 0x1000_0000).then(|| match self.word >> 31 {
            0 => self.address.wrapping_add(distance),
            _ => (self.address & !0xfff).wrapping_add(distance << 12),
        })
    }
}

/// An address that code makes in two steps.
pub enum Mention {
    Address(u64),
    LoadFrom(u64),
}

/// Finds the addresses that `code` makes. It reads straight through, so a branch may mislead it.
pub fn mentions(code: impl Iterator<Item = Instruction>) -> impl Iterator<Item = Mention> {
    let mut pages = [None; 32];
    code.filter_map(move |it| {
        let (target, source, low) =
            (it.word as usize & 31, it.word as usize >> 5 & 31, u64::from(it.word >> 10 & 0xfff));
        if let Some(address) = it.computed_address() {
            pages[target] = Some(address);
            return (it.word >> 31 == 0).then_some(Mention::Address(address));
        }
        match it.word & 0xffc0_0000 {
            0x9100_0000 => Some(Mention::Address(pages[source]?.wrapping_add(low))),
            0xf940_0000 => Some(Mention::LoadFrom(pages[source]?.wrapping_add(8 * low))),
            _ => None,
        }
    })
}
