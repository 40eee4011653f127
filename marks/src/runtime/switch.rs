//! The check that every mark makes first.

#![expect(unsafe_code, reason = "points into shared memory, from the section for semaphores")]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU16, AtomicU64};

use crate::wire::layout::state::SWITCHES;

/// Set until the first mark, which it thereby sends to start the library.
pub const UNSTARTED: u64 = 1 << 15;

static BEFORE_START: AtomicU64 = AtomicU64::new(UNSTARTED);
static WITHOUT_FILE: AtomicU64 = AtomicU64::new(0);

/// `rprof_marks.h` reads this too.
#[repr(C)]
pub struct Switch {
    state: AtomicPtr<AtomicU64>,
    /// The kernel adds 1 for each tracer of the USDT probe.
    pub(crate) semaphore: AtomicU16,
}

#[unsafe(link_section = ".probes")]
pub static SWITCH: Switch = Switch {
    state: AtomicPtr::new((&raw const BEFORE_START).cast_mut()),
    semaphore: AtomicU16::new(0),
};

#[inline(always)]
pub fn state() -> u64 {
    // SAFETY: it only ever points to a `&'static AtomicU64`.
    unsafe { &*SWITCH.state.load(Acquire) }.load(Relaxed)
}

#[inline(always)]
pub fn is_traced() -> bool {
    SWITCH.semaphore.load(Relaxed) != 0
}

/// Also true before the library has started.
#[inline(always)]
pub fn may_be_on() -> bool {
    let may_be_on = (state() & SWITCHES) as u16 | SWITCH.semaphore.load(Relaxed) != 0;
    if may_be_on {
        // Keeps the code for marks out of the way of the program's own.
        std::hint::cold_path();
    }
    may_be_on
}

pub fn follow(state: Option<&'static AtomicU64>) {
    SWITCH.state.store(std::ptr::from_ref(state.unwrap_or(&WITHOUT_FILE)).cast_mut(), Release);
}

pub fn reset() {
    follow(Some(&BEFORE_START));
}
