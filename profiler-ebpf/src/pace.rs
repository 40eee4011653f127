//! Chooses the blocks whose stacks are taken.
//!
//! A stack is cheapest to walk as the thread leaves the CPU, before the length of the block is
//! known. So the chance of taking it follows how long blocks at that call site usually last.

use aya_ebpf::helpers::generated::bpf_get_prandom_u32;
use profiler_common::threads::Site;

const WINDOW_NANOS: u64 = 125_000_000;
/// Each CPU takes about 4,096 stacks a second. Below that rate, every block has its own stack.
const STACKS_PER_WINDOW: u64 = 512;
/// This many more stacks are allowed for call sites that share their totals with another.
const NOVEL_STACKS_PER_WINDOW: u64 = 128;
/// A wait for a CPU counts as long from this length, which rises if there are too many of them.
const LONG_WAIT_NANOS: u64 = 1_000_000;
const SHORTEST_STRIDE: u64 = 4_000;
const LONGEST_STRIDE: u64 = 1_000_000_000;

/// Holds one CPU's rate of stacks near its budget.
#[repr(C)]
pub struct Pace {
    window_start: u64,
    stacks: u64,
    novel_stacks: u64,
    /// One stack is taken for about this many nanoseconds of blocked time.
    stride: u64,
    long_waits: u64,
    /// What a crowded run queue adds to [`LONG_WAIT_NANOS`].
    crowding: u64,
    random: u64,
}

impl Pace {
    /// The length from which a block is too important to leave to chance. Few blocks can be that
    /// long where the chance is low, so these at most double the rate of stacks.
    #[inline(always)]
    pub fn long_enough(&self) -> u64 {
        self.stride.max(1_000_000)
    }

    /// Whether a wait for a CPU is too long to leave to chance.
    #[inline(always)]
    pub fn is_long_wait(&mut self, length: u64) -> bool {
        if length < LONG_WAIT_NANOS + self.crowding {
            return false;
        }
        self.long_waits += 1;
        if self.long_waits > STACKS_PER_WINDOW {
            self.crowding = self.crowding * 2 + LONG_WAIT_NANOS;
            self.long_waits -= STACKS_PER_WINDOW / 8;
        }
        true
    }

    /// Whether to take this block's stack, and if so against what odds.
    #[inline(always)]
    pub fn choose(&mut self, site: &Site, key: u32, time: u64) -> Option<u32> {
        let elapsed = time.wrapping_sub(self.window_start);
        if elapsed > WINDOW_NANOS {
            if self.stacks < STACKS_PER_WINDOW / 2 {
                self.stride >>= (elapsed / WINDOW_NANOS).min(32);
            }
            if self.long_waits < STACKS_PER_WINDOW / 2 {
                self.crowding /= 2;
            }
            // SAFETY: the helper takes no arguments.
            self.random ^= u64::from(unsafe { bpf_get_prandom_u32() });
            (self.window_start, self.stacks, self.novel_stacks, self.long_waits) = (time, 0, 0, 0);
        }
        if site.key == 0 || (site.key != key && self.novel_stacks < NOVEL_STACKS_PER_WINDOW) {
            self.novel_stacks += 1;
            return Some(1);
        }

        let odds = (self.stride / (u64::from(site.usual_length) + 1) + 1) as u32;
        if (u64::from(self.random()) * u64::from(odds)) >> 32 != 0 {
            return None;
        }
        self.stacks += 1;
        if self.stacks > STACKS_PER_WINDOW {
            self.stride = (self.stride * 2).clamp(SHORTEST_STRIDE, LONGEST_STRIDE);
            self.stacks -= STACKS_PER_WINDOW / 8;
        }
        Some(odds)
    }

    /// A linear congruential generator with Knuth's constants, which costs less than a helper call.
    #[inline(always)]
    fn random(&mut self) -> u32 {
        self.random = self
            .random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 32) as u32
    }
}
