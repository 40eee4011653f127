//! A rule says how to get from a frame to its caller.

use super::register;
use crate::arch::IS_ARM;

pub mod rule_kind {
    /// The unwind information is missing, damaged or beyond what a rule can say.
    pub const UNUSABLE: u8 = 0;
    /// The outermost frame of a thread.
    pub const ROOT: u8 = 1;
    /// `cfa = base + cfa_offset`, `sp' = cfa`, `pc' = *(cfa + 8 * return_slot)`, as varied by the flags.
    /// On Arm `pc'` is the link register, which was saved at `bx_slot`.
    pub const CALL: u8 = 2;
    /// The registers are in the `ucontext` at `sp`.
    pub const SIGNAL: u8 = 3;
}

pub mod rule_flag {
    /// `cfa += 8 * index`, before any dereference. OpenSSL's Montgomery multiplication does this.
    pub const INDEXED: u8 = 1;
    /// `cfa = *cfa + addend`, in frames that realign the stack.
    pub const DEREFERENCED: u8 = 2;
    /// `pc' = registers[return_slot]`, as in vfork.
    pub const RETURN_IN_REGISTER: u8 = 4;
    /// `bp_slot` and `bx_slot` count from `bp`, not from the CFA.
    pub const SAVED_FROM_BP: u8 = 8;
    /// The rule is a convention, not a fact about this code, so its result is checked harder.
    pub const GUESSED: u8 = 16;
    /// The slots count from the base register. GCC and Go save at the bottom of a frame on Arm.
    pub const SAVED_FROM_BASE: u8 = 32;
}

shared! {
    /// How to get from a frame to its caller.
    ///
    /// Of the callee-saved registers only `bp` and `bx` are restored: compilers and the dynamic
    /// loader base a caller's CFA on no others.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct Rule {
        pub cfa_offset: i32,
        pub addend: i16,
        /// A bit for each register whose value in the caller is not recovered.
        pub lost: u16,
        /// `bp' = *(cfa + bp_slot)`, or [`Rule::NOT_SAVED`].
        pub bp_slot: i16,
        pub bx_slot: i16,
        pub kind: u8,
        pub flags: u8,
        /// The base register in the low four bits and the index register in the high four.
        pub base_and_index: u8,
        pub return_slot: i8,
    }
}

impl Rule {
    pub const NOT_SAVED: i16 = i16::MIN;

    pub const UNUSABLE: Self = Self { kind: rule_kind::UNUSABLE, ..Self::from_sp(0) };
    pub const ROOT: Self = Self { kind: rule_kind::ROOT, ..Self::from_sp(0) };
    pub const SIGNAL: Self = Self { kind: rule_kind::SIGNAL, ..Self::from_sp(0) };

    /// `cfa = bp + 16`, `bp' = *bp`: the one thing to try in code without unwind information.
    pub const FRAME_POINTER: Self = Self {
        base_and_index: register::BP,
        bp_slot: -16,
        bx_slot: if IS_ARM { -8 } else { Self::NOT_SAVED },
        // On Arm the saved bp and link register can be anywhere in the frame, so sp is lost.
        lost: !(1 << register::BP | if IS_ARM { 0 } else { 1 << register::SP }),
        flags: rule_flag::GUESSED,
        ..Self::from_sp(16)
    };

    /// The rule on Arm before a function has saved anything, or after it has restored all.
    pub const IN_LINK: Self = Self {
        flags: rule_flag::RETURN_IN_REGISTER,
        return_slot: register::LINK as i8,
        ..Self::from_sp(0)
    };

    /// `cfa = sp + cfa_offset`, with no register saved.
    pub const fn from_sp(cfa_offset: i32) -> Self {
        Self {
            cfa_offset,
            addend: 0,
            lost: 0,
            bp_slot: Self::NOT_SAVED,
            bx_slot: Self::NOT_SAVED,
            kind: rule_kind::CALL,
            flags: 0,
            base_and_index: register::SP,
            return_slot: -1,
        }
    }

    #[inline(always)]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }
}
