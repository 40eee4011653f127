/// DWARF register numbers.
pub mod register {
    pub const BX: u8 = 3;
    pub const BP: u8 = 6;
    pub const SP: u8 = 7;
    pub const COUNT: usize = 16;
}

/// For perf's `sample_regs_user`: ax, bx, cx, dx, si, di, bp, sp, ip, and r8 to r15.
pub const PERF_REGISTERS: u64 = 0x00ff_01ff;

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

    /// `None` unless they are the [`PERF_REGISTERS`].
    pub fn load_perf_registers(&mut self, values: &[u64], is_in_kernel: bool) -> Option<()> {
        let (&[ax, bx, cx, dx, si, di, bp, sp, pc], numbered) = values.split_first_chunk()?;
        self.registers[..8].copy_from_slice(&[ax, dx, cx, bx, si, di, bp, sp]);
        self.registers[8..].copy_from_slice(numbered.first_chunk::<8>()?);
        self.known = Self::ALL_KNOWN;
        // `syscall` leaves the next pc in rcx.
        if is_in_kernel && cx == pc {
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
