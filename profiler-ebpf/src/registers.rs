//! The kernel's `pt_regs`. aya's would need a build of aya for each processor.

use aya_ebpf::bindings::task_struct;
use aya_ebpf::helpers::generated::{bpf_get_current_task_btf, bpf_task_pt_regs};
use profiler_common::arch::{IS_ARM, word};
use profiler_common::unwind::{Cursor, register};

use crate::field::field;

/// The registers as an eBPF program is given them.
#[repr(C)]
pub struct Registers(pub [u64; word::COUNT]);

impl Registers {
    #[inline(always)]
    pub fn pc(&self) -> u64 {
        self.0[word::PC]
    }

    #[inline(always)]
    pub fn stack_pointer(&self) -> u64 {
        self.0[word::SP]
    }

    #[inline(always)]
    pub fn argument(&self, position: usize) -> u64 {
        self.0[word::ARGUMENTS[position]]
    }
}

/// How a task entered the kernel.
pub struct Entry {
    pub pc: u64,
    pub stack_pointer: u64,
    /// The system call's number, or negative for an interrupt or a fault.
    pub system_call: i64,
    /// The system call's first, second, third and fifth arguments.
    pub arguments: [u64; 4],
}

/// The address of a task's user registers, which are saved at the top of its kernel stack.
#[derive(Clone, Copy)]
pub struct SavedRegisters(pub u64);

impl SavedRegisters {
    #[inline(always)]
    pub fn of_current() -> Self {
        // SAFETY: the helper takes no arguments.
        Self::of(unsafe { bpf_get_current_task_btf() })
    }

    /// The verifier refuses a pointer that it does not know to be a task.
    #[inline(always)]
    pub fn of(task: *mut task_struct) -> Self {
        // SAFETY: the helper only adds an offset.
        Self(unsafe { bpf_task_pt_regs(task) } as u64)
    }

    /// Reads `N` registers from `first` on. All of Arm's at once would not fit on the BPF stack.
    #[inline(always)]
    fn words<const N: usize>(self, first: u32) -> [u64; N] {
        field(self.0, 8 * first)
    }

    /// Reads one register. The verifier knows the address for a `pt_regs`, so this needs no helper.
    #[inline(always)]
    fn word<T>(self, index: usize) -> T {
        // SAFETY: the verifier checks the offset. Volatile, so that reads of fields are not merged.
        unsafe { (self.0 as *const u64).add(index).cast::<T>().read_volatile() }
    }

    #[inline(always)]
    pub fn system_call(self) -> i64 {
        self.word::<i32>(word::SYSTEM_CALL).into()
    }

    #[inline(always)]
    pub fn fourth_argument(self) -> u64 {
        self.word(if IS_ARM { 3 } else { 7 })
    }

    #[inline(always)]
    pub fn entry(self) -> Entry {
        // Arm puts the result where the first argument was, and keeps that apart.
        const ARM_FIRST_ARGUMENT: usize = 34;
        let [first, second, third, fifth] =
            if IS_ARM { [ARM_FIRST_ARGUMENT, 1, 2, 4] } else { [14, 13, 12, 9] };
        Entry {
            pc: self.word(word::PC),
            stack_pointer: self.word(word::SP),
            system_call: self.system_call(),
            arguments: [self.word(first), self.word(second), self.word(third), self.word(fifth)],
        }
    }

    /// Returns the pc and whether that is just after a system call, or `None` in a 32-bit process.
    #[inline(always)]
    pub fn load(self, cursor: &mut Cursor) -> Option<(u64, bool)> {
        cursor.known = Cursor::ALL_KNOWN;
        if IS_ARM {
            const AARCH32: u64 = 0x10;
            let low: [u64; 20] = self.words(0);
            for (place, number) in cursor.registers.iter_mut().zip(register::OF_ARM) {
                *place = low.get(usize::from(number)).copied().unwrap_or(0);
            }
            let [bp, link, sp, pc, state, _, call] = self.words(29);
            for (place, value) in [(register::BP, bp), (register::LINK, link), (register::SP, sp)] {
                cursor.registers[usize::from(place)] = value;
            }
            return (state & AARCH32 == 0).then_some((pc, call as i32 >= 0));
        }
        const USER32_CS: u16 = 0x23;
        const CS: usize = 17;
        let [r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di, call, pc]: [u64;
            CS] = core::array::from_fn(|index| self.word(index));
        let (cs, sp) = (self.word::<u16>(CS), self.word(word::SP));
        cursor.registers = [ax, dx, cx, bx, si, di, bp, sp, r8, r9, r10, r11, r12, r13, r14, r15];
        // `syscall` leaves the next pc in rcx; exec and signal delivery move the pc away from it.
        (cs != USER32_CS).then_some((pc, call as i64 >= 0 && cx == pc))
    }
}
