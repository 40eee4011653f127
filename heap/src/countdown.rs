//! Each thread's bytes until its next sample. They are drawn from an exponential distribution, so a
//! block's chance depends on nothing but its size.

use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use profiler_common::heap::{VARIABLE, op, word};

use crate::sampled;

/// 0 until the environment has been read, and [`NEVER`] if there is nothing to do.
static INTERVAL: AtomicU32 = AtomicU32::new(0);
static LAUNCHER: AtomicU32 = AtomicU32::new(0);
const NEVER: u32 = u32::MAX;

/// It starts as zeros.
#[repr(C)]
pub struct Countdown {
    left: Cell<i64>,
    /// 0 until the first countdown has been drawn.
    random: Cell<u64>,
    /// The thread is looking for the real `calloc`.
    pub is_finding: Cell<bool>,
}

// Rust's own thread-locals in a shared library are found by a call, which can allocate.
global_asm!(
    ".pushsection .tbss,\"awT\",%nobits",
    ".balign 8",
    ".globl rprof_countdown",
    ".hidden rprof_countdown",
    "rprof_countdown: .zero {bytes}",
    ".popsection",
    bytes = const size_of::<Countdown>(),
);

impl Countdown {
    #[inline(always)]
    pub fn of_thread() -> &'static Self {
        let address: *const Self;
        // SAFETY: this is the ABI's way to a variable of the initial-exec model. No reference to it
        // outlives the call that took it.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "mov {0}, qword ptr fs:[0]",
                "add {0}, qword ptr [rip + rprof_countdown@GOTTPOFF]",
                out(reg) address,
                options(pure, nomem, nostack),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "adrp {0}, :gottprel:rprof_countdown",
                "ldr {0}, [{0}, #:gottprel_lo12:rprof_countdown]",
                "mrs {1}, tpidr_el0",
                "add {0}, {0}, {1}",
                out(reg) address,
                out(reg) _,
                options(pure, nomem, nostack),
            );
            &*address
        }
    }

    #[inline(always)]
    pub fn left(&self) -> i64 {
        self.left.get()
    }

    /// What `work` allocates is this library's, and is not counted.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let left = self.left.replace(i64::MAX);
        let result = work();
        self.left.set(left);
        result
    }

    /// Returns false, and counts nothing, if it would run out.
    #[inline(always)]
    pub fn count_if_within(&self, size: usize) -> bool {
        let left = self.left().checked_sub_unsigned(size.max(1) as u64).filter(|&it| it >= 0);
        left.inspect(|&it| self.left.set(it)).is_some()
    }

    /// Returns whether it has run out.
    #[inline(always)]
    pub fn count(&self, size: usize) -> bool {
        self.left.set(self.left().wrapping_sub(size.max(1) as i64));
        self.left() < 0
    }

    #[cold]
    #[inline(never)]
    pub extern "C" fn run_out(&self, block: usize, size: usize) {
        match interval() {
            0 => return,
            NEVER => return self.left.set(i64::MAX),
            // It stays run out, and still moves with each call to show which are inside others.
            1 => {}
            interval => {
                let is_first = self.random.get() == 0;
                self.left.set(self.draw(interval));
                if is_first && !self.count(size) {
                    return;
                } else if is_first {
                    self.left.set(self.draw(interval));
                }
            }
        }
        sampled::insert(block);
        tell(op::COUNTED, block, size);
    }

    fn draw(&self, interval: u32) -> i64 {
        if self.random.get() == 0 {
            let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
            // SAFETY: it writes the time there.
            unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
            self.random.set(
                ((now.tv_sec << 30) + now.tv_nsec) as u64
                    ^ (&raw const *self as u64).rotate_left(32),
            );
        }
        // SplitMix64.
        let mut bits = self.random.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.random.set(bits);
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(minus_log(bits ^ bits >> 31)) * u128::from(interval)) >> 32) as i64
    }
}

/// `-ln(fraction / 2^64)`, with 32 bits after the point. Floating point would raise the program's flags.
fn minus_log(fraction: u64) -> u64 {
    const LN_2: u128 = 0xb172_17f8;
    let whole = (fraction | 1).leading_zeros();
    // Squaring a number between 1 and 2 gives the next bit of its logarithm.
    let (mut mantissa, mut bits) = ((fraction | 1) << whole >> 32, 0);
    for _ in 0..32 {
        let square = mantissa * mantissa;
        (mantissa, bits) = (square >> (31 + (square >> 63)), bits << 1 | square >> 63);
    }
    ((u128::from(((u64::from(whole) + 1) << 32) - bits) * LN_2) >> 32) as u64
}

/// A call that fails and does nothing. rprof's kernel program reads its arguments.
#[inline(never)]
pub extern "C" fn tell(op: u32, block: usize, size: usize) {
    let word = word(LAUNCHER.load(Relaxed), op);
    // SAFETY: `munmap` refuses a length of 0.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall",
            inout("rax") libc::SYS_munmap => _,
            in("rdi") block, in("rsi") 0, in("rdx") word, in("r10") size,
            out("rcx") _, out("r11") _,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0",
            in("x8") libc::SYS_munmap,
            inout("x0") block => _, in("x1") 0, in("x2") word, in("x3") size,
            options(nostack),
        );
    }
}

/// The loader allocates before there is an environment.
fn interval() -> u32 {
    if INTERVAL.load(Relaxed) == 0 {
        // SAFETY: the name is a C string, and so is what is returned.
        let text = unsafe { libc::getenv(VARIABLE.as_ptr()).as_ref().map(|it| CStr::from_ptr(it)) };
        let numbers = text.and_then(|it| it.to_str().ok()?.split_once(':'));
        if let Some((Ok(interval), Ok(launcher))) = numbers.map(|it| (it.0.parse(), it.1.parse())) {
            LAUNCHER.store(launcher, Relaxed);
            INTERVAL.store(interval, Relaxed);
        }
    }
    INTERVAL.load(Relaxed)
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    extern "C" fn draw_again() {
        let countdown = Countdown::of_thread();
        countdown.left.set(0);
        countdown.random.set(0);
    }
    // SAFETY: the two functions have these types, and the handler runs in a forked child.
    let has_own_malloc = unsafe {
        libc::pthread_atfork(None, None, Some(draw_again));
        let malloc = libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr());
        let free = libc::dlsym(libc::RTLD_DEFAULT, c"free".as_ptr());
        let before = Countdown::of_thread().left();
        let block =
            std::mem::transmute::<*mut libc::c_void, extern "C" fn(usize) -> usize>(malloc)(0);
        std::mem::transmute::<*mut libc::c_void, extern "C" fn(usize)>(free)(block);
        Countdown::of_thread().left() == before
    };
    // A program that defines `malloc` is probed there, and its `new` must not count twice.
    if interval() == 0 || has_own_malloc {
        INTERVAL.store(NEVER, Relaxed);
    }
}
