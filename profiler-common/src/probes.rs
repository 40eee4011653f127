//! Probes in programs that know nothing of rprof: what each breakpoint does, and what it sends.

use crate::threads::TaskName;

pub const MAX_SITES: usize = 1 << 17;
pub const MAX_ARGUMENT_LISTS: usize = 4096;
/// A probe has at most as many arguments as `sys/sdt.h` allows.
pub const MAX_ARGUMENTS: usize = 12;
/// The most types that are sent for one exception: the thrown type and its bases.
pub const MAX_TYPES: usize = 64;

/// A [`TextHeader`] is followed by room for either this many bytes or [`LONGEST_TEXT`].
pub const SHORT_TEXT: usize = 96;
pub const LONGEST_TEXT: usize = 1032;

/// A flag in a link's cookie: hits are ignored until rprof's child has called exec.
pub const ONLY_AFTER_EXEC: u64 = 1 << 32;

/// Bits of [`Site::action`]. A site with none is off.
pub mod action {
    pub const COUNT: u32 = 1;
    /// Sends a [`super::Hit`].
    pub const SEND: u32 = 1 << 1;
    /// A call or a pair of USDT probes begins.
    pub const ENTER: u32 = 1 << 2;
    pub const LEAVE: u32 = 1 << 3;
    /// The caller has control again, [`super::Site::detail`] bytes after the return address.
    pub const RETURNED: u32 = 1 << 4;
    /// The site loops back to the function's start if the condition in `detail` holds.
    pub const REPEAT: u32 = 1 << 5;
    /// The function can end in a tail call, and so pass none of its own exits.
    pub const MAY_JUMP_OUT: u32 = 1 << 6;
    /// This is set in a hit whose return address user space has not seen yet.
    pub const NEW_CALLER: u32 = 1 << 7;
    /// The stack is a goroutine's, which can move.
    pub const GO: u32 = 1 << 8;
    /// Reads the arguments in the list whose index is [`super::Site::detail`].
    pub const ARGUMENTS: u32 = 1 << 9;
    pub const STACK: u32 = 1 << 10;
    /// `rdi` is an `_Unwind_Exception`. The hit's arguments are one of [`super::raised`] and a type.
    pub const RAISE: u32 = 1 << 11;
    /// rprof is timing the probe itself.
    pub const CALIBRATION: u32 = 1 << 12;
    /// The entry of an allocator's function, or with [`LEAVE`] its return. The detail is its [`crate::heap::shape`].
    pub const HEAP: u32 = 1 << 13;
}

pub mod raised {
    pub const FOREIGN: u64 = 0;
    pub const THROW: u64 = 1;
    pub const RETHROW: u64 = 2;
    pub const PANIC: u64 = 3;
}

/// The condition that always holds. x86's sixteen condition codes come before it.
pub const ALWAYS: u32 = 16;

#[inline(always)]
pub fn condition_holds(condition: u32, flags: u64) -> bool {
    // Arm's carry is the opposite of x86's borrow.
    let [carry, parity, zero, sign, overflow] = match crate::arch::IS_ARM {
        true => [!flags >> 29, 0, flags >> 30, flags >> 31, flags >> 28],
        false => [flags, flags >> 2, flags >> 6, flags >> 7, flags >> 11],
    };
    let less = sign ^ overflow;
    let holds = match condition / 2 {
        0 => overflow,
        1 => carry,
        2 => zero,
        3 => carry | zero,
        4 => sign,
        5 => parity,
        6 => less,
        7 => less | zero,
        _ => 1,
    };
    (holds ^ u64::from(condition)) & 1 == 1
}

shared! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Site {
        pub action: u32,
        /// The probe whose counts this site adds to.
        pub probe: u32,
        /// What a hit takes from the thread, in nanoseconds.
        pub cost: u32,
        pub detail: u32,
        /// The distance from the stack pointer to where it was before the call.
        pub frame_offset: u64,
        /// The time at which the site was first switched on.
        pub since: u64,
    }
}

/// Bits of [`Argument::form`]. With none, the argument is absent.
pub mod form {
    pub const PRESENT: u8 = 1;
    pub const IN_MEMORY: u8 = 2;
    pub const SIGNED: u8 = 4;
    pub const TEXT: u8 = 8;
    /// The argument's type is unknown, so it is read as text if it could point to some.
    pub const MAYBE_TEXT: u8 = 16;
}

shared! {
    /// An argument's value is `base + (index << scale) + offset`, or what is at that address.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Argument {
        pub offset: i64,
        /// The register's position in `pt_regs`, or [`Argument::NO_REGISTER`].
        pub base: u8,
        pub index: u8,
        pub scale: u8,
        /// How many high bits are no part of the value.
        pub unused_bits: u8,
        pub form: u8,
        pub padding: [u8; 3],
    }
}

impl Argument {
    pub const NO_REGISTER: u8 = 63;
}

shared! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct CountKey {
        pub probe: u32,
        pub pid: u32,
        pub tid: u32,
    }
}

shared! {
    /// One thread's totals for one probe. Only that thread writes them.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Count {
        pub calls: u64,
        /// The sum of [`Site::cost`].
        pub cost: u64,
        /// The next pass through the function's start is a turn of its loop.
        pub is_repeating: u64,
        pub task: TaskName,
    }
}

shared! {
    /// A thread has passed a probe. The arguments follow, if the site reads any.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Hit {
        pub kind: u32,
        pub action: u32,
        pub pid: u32,
        pub tid: u32,
        pub probe: u32,
        /// How many of the thread's hits have not fitted in the ring.
        pub losses: u16,
        /// A bit for each argument that was read.
        pub arguments: u16,
        pub time: u64,
        /// The stack pointer before the call. In Go it is relative to the top of the stack.
        pub frame: u64,
        /// The address of the goroutine, or 0 outside Go.
        pub goroutine: u64,
        pub return_address: u64,
        /// The nanoseconds that probes have taken from the thread so far.
        pub injected: u64,
        /// With [`action::STACK`], the time of the stack's record or 0; otherwise [`Site::since`].
        pub since: u64,
    }
}

shared! {
    /// A C string follows this header. It is sent just before the hit with the same tid and time.
    #[derive(Clone, Copy, Debug)]
    pub struct TextHeader {
        pub kind: u32,
        pub tid: u32,
        pub time: u64,
        /// The argument's position, or the type's among the thrown one and its bases.
        pub position: u64,
    }
}

/// The size of the table in which the sampler looks up breakpoints that were hit lately.
pub const RECENT_BREAKPOINTS: u32 = 4096;

/// Returns a breakpoint's slot and entry in that table. The entry includes the stack's alignment,
/// because a `push` that the kernel has emulated leaves the pc where the trap does.
#[inline(always)]
pub fn breakpoint_entry(address: u64, stack_pointer: u64) -> (u32, u64) {
    let slot = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BREAKPOINTS.ilog2());
    (slot as u32, address ^ (stack_pointer & 8) << 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_read_the_flags_of_a_comparison() {
        for (a, b) in [(1_i8, 2_i8), (2, 1), (3, 3), (-1, 1), (1, -1), (-128, 1), (127, -1)] {
            let (difference, overflow) = a.overflowing_sub(b);
            let is_below = a.cast_unsigned() < b.cast_unsigned();
            let flags = [(is_below, 0), (a == b, 6), (difference < 0, 7), (overflow, 11)];
            let flags = flags.iter().map(|&(is_set, bit)| u64::from(is_set) << bit).sum();
            let expected = [
                (0, overflow),
                (2, is_below),
                (4, a == b),
                (6, is_below || a == b),
                (8, difference < 0),
                (12, a < b),
                (14, a <= b),
            ];
            for (condition, holds) in expected {
                assert_eq!(condition_holds(condition, flags), holds, "{a} {b} {condition}");
                assert_eq!(condition_holds(condition + 1, flags), !holds);
            }
            assert!(condition_holds(ALWAYS, flags));
        }
    }
}
