//! How to get from one of HotSpot's frames to its caller.
//!
//! A [`crate::unwind::Rule`] cannot say it, because a callee in the interpreter moves its caller's
//! stack pointer, and keeps the true one apart from the return address.

use crate::unwind::register::{BP, SP};
use crate::unwind::{Cursor, StackMemory};

shared! {
    /// A register plus an offset, or the word that is saved there.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Place {
        pub offset: i32,
        pub register: u16,
        pub is_saved: u16,
    }
}

impl Place {
    pub const fn at(register: u8, offset: i32) -> Self {
        Self { offset, register: register as u16, is_saved: 0 }
    }

    pub const fn saved_at(register: u8, offset: i32) -> Self {
        Self { is_saved: 1, ..Self::at(register, offset) }
    }

    #[inline(always)]
    pub fn value(&self, cursor: &Cursor, stack: &mut impl StackMemory) -> Option<u64> {
        let sum = cursor.get(self.register as u8)?.wrapping_add_signed(self.offset.into());
        if self.is_saved == 0 { Some(sum) } else { stack.read(sum) }
    }
}

shared! {
    /// Where the caller's registers are.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Step {
        pub sp: Place,
        pub pc: Place,
        pub bp: Place,
    }
}

impl Step {
    /// Nothing but the return address is on the stack.
    pub const BARE: Self = Self { bp: Place::at(BP, 0), ..Self::of_frame(8) };

    pub const INTERPRETED: Self = Self {
        sp: Place::saved_at(BP, -8),
        pc: Place::saved_at(BP, 8),
        bp: Place::saved_at(BP, 0),
    };

    /// A compiled frame has the return address at its top, and the caller's bp below that.
    pub const fn of_frame(bytes: u32) -> Self {
        let bytes = bytes.cast_signed();
        Self {
            sp: Place::at(SP, bytes),
            pc: Place::saved_at(SP, bytes.wrapping_sub(8)),
            bp: Place::saved_at(SP, bytes.wrapping_sub(16)),
        }
    }
}
