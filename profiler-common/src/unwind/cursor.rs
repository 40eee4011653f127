/// DWARF register numbers.
pub mod register {
    pub const BX: u8 = 3;
    pub const BP: u8 = 6;
    pub const SP: u8 = 7;
    pub const COUNT: usize = 16;
}

shared! {
    /// The registers of one frame, as far as they are known.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Cursor {
        /// By DWARF number.
        pub registers: [u64; register::COUNT],
        /// An address inside the instruction that the frame is executing: for a caller, the return
        /// address minus one. Set only through the two methods, so the rule cannot be forgotten.
        address: u64,
        /// A bit for each register that holds this frame's value.
        pub known: u64,
    }
}

impl Cursor {
    pub const ALL_KNOWN: u64 = (1 << register::COUNT) - 1;

    #[inline(always)]
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The frame was stopped before the instruction at `pc`.
    #[inline(always)]
    pub fn interrupted_at(&mut self, pc: u64) {
        self.address = pc;
    }

    /// The frame is inside the call or system call that ends at `pc`.
    #[inline(always)]
    pub fn returning_to(&mut self, pc: u64) {
        self.address = pc.wrapping_sub(1);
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
