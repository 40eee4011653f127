//! The registers of the frame that a walk has reached.

use crate::arch::IS_ARM;

/// The places of registers in a cursor. They are x86-64's DWARF numbers, which Arm borrows.
pub mod register {
    use super::IS_ARM;

    pub const BX: u8 = 3;
    /// Arm's link register.
    pub const LINK: u8 = BX;
    pub const BP: u8 = 6;
    pub const SP: u8 = 7;
    pub const COUNT: usize = 16;
    /// The Arm register that each place holds. A rule is never based on any other.
    pub const OF_ARM: [u8; COUNT] = [0, 1, 2, 30, 9, 19, 29, 31, 10, 11, 12, 13, 14, 15, 16, 17];

    pub fn from_dwarf(number: u16) -> Option<u8> {
        let is_it =
            |&place: &u8| number == if IS_ARM { OF_ARM[usize::from(place)] } else { place }.into();
        (0..COUNT as u8).find(is_it)
    }
}

/// perf's number for the register in each place, and then for the pc.
const PERF_NUMBERS: [u8; register::COUNT + 1] = if IS_ARM {
    [0, 1, 2, 30, 9, 19, 29, 31, 10, 11, 12, 13, 14, 15, 16, 17, 32]
} else {
    [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8]
};

/// Returns the mask of registers to ask for in perf's `sample_regs_user`.
pub fn perf_registers() -> u64 {
    PERF_NUMBERS.iter().fold(0, |mask, number| mask | 1 << number)
}

shared! {
    /// The registers of one frame, as far as they are known.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Cursor {
        /// The values, indexed by the places in [`register`].
        pub registers: [u64; register::COUNT],
        /// An address inside the instruction that the frame is executing: for a caller, the return
        /// address minus one. Set only through the two methods, so the rule cannot be forgotten.
        address: u64,
        /// A bit for each register that holds this frame's value, and above them the flags below.
        pub known: u64,
    }
}

impl Cursor {
    pub const ALL_KNOWN: u64 = (1 << register::COUNT) - 1;
    /// Some step on the way to this frame was by a guessed rule.
    pub const HAS_GUESSED: u64 = (super::rule_flag::GUESSED as u64) << register::COUNT;
    /// The frame has called a method of a virtual machine, and not a stub or native code.
    pub const HAS_MANAGED_CALLEE: u64 = 1 << 24;
    const IS_INTERRUPTED: u64 = 1 << 25;

    #[inline(always)]
    pub fn has_managed_callee(&self) -> bool {
        self.known & Self::HAS_MANAGED_CALLEE != 0
    }

    #[inline(always)]
    pub fn is_interrupted(&self) -> bool {
        self.known & Self::IS_INTERRUPTED != 0
    }

    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The frame was stopped before the instruction at `pc`.
    #[inline(always)]
    pub fn interrupted_at(&mut self, pc: u64) {
        self.address = pc;
        self.known |= Self::IS_INTERRUPTED;
    }

    /// The frame is inside the call or system call that ends at `pc`.
    #[inline(always)]
    pub fn returning_to(&mut self, pc: u64) {
        self.address = pc.wrapping_sub(1);
        self.known &= !(Self::IS_INTERRUPTED | Self::HAS_MANAGED_CALLEE);
    }

    /// Loads a perf sample's [`perf_registers`]. Returns `None` if there are too few values.
    pub fn load_perf_registers(&mut self, values: &[u64], is_in_kernel: bool) -> Option<()> {
        const CX: usize = 2;
        let (mask, values) = (perf_registers(), values.first_chunk::<{ PERF_NUMBERS.len() }>()?);
        let [registers @ .., pc] =
            PERF_NUMBERS.map(|it| values[(mask & ((1 << it) - 1)).count_ones() as usize]);
        (self.registers, self.known) = (registers, Self::ALL_KNOWN);
        // `syscall` leaves the next pc in rcx.
        let is_in_call = !IS_ARM && is_in_kernel && registers[CX] == pc;
        if is_in_call {
            self.returning_to(pc)
        } else {
            self.interrupted_at(pc)
        }
        Some(())
    }

    #[inline(always)]
    pub fn stack_pointer(&self) -> u64 {
        self.registers[register::SP as usize]
    }

    #[inline(always)]
    pub fn get(&self, register: u8) -> Option<u64> {
        let index = register as usize % register::COUNT;
        (self.known >> index & 1 == 1).then(|| self.registers[index])
    }

    #[inline(always)]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        let index = register as usize % register::COUNT;
        match value {
            Some(value) => {
                self.registers[index] = value;
                self.known |= 1 << index;
            }
            None => self.known &= !(1 << index),
        }
    }
}
