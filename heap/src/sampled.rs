//! The addresses of the sampled blocks, so that other frees need not be told of.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

const BITS: u32 = 15;
/// A bucket with this flag has had no room for a block, so every free that falls in it is told of.
const OVERFLOWED: u8 = 0x80;

/// How many addresses each bucket has. Nearly every free reads only this.
static COUNTS: [AtomicU8; 1 << BITS] = [const { AtomicU8::new(0) }; _];
static BUCKETS: [[AtomicUsize; 8]; 1 << BITS] = [const { [const { AtomicUsize::new(0) }; _] }; _];

#[inline(always)]
fn bucket_of(block: usize) -> usize {
    block.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - BITS)
}

fn replace(bucket: usize, old: usize, new: usize) -> bool {
    let mut slots = BUCKETS[bucket].iter().filter(|it| it.load(Relaxed) == old);
    slots.any(|it| it.compare_exchange(old, new, Relaxed, Relaxed).is_ok())
}

pub fn insert(block: usize) {
    let bucket = bucket_of(block);
    // It is still there if it was freed in a way that was not seen.
    if replace(bucket, block, block) {
        return;
    }
    match replace(bucket, 0, block) {
        true => COUNTS[bucket].fetch_add(1, Relaxed),
        false => COUNTS[bucket].fetch_or(OVERFLOWED, Relaxed),
    };
}

#[inline(always)]
pub fn may_hold(block: usize) -> bool {
    COUNTS[bucket_of(block)].load(Relaxed) != 0
}

/// Returns whether the block may have been there.
#[inline(always)]
pub fn remove(block: usize) -> bool {
    may_hold(block) && search(block)
}

#[cold]
#[inline(never)]
extern "C" fn search(block: usize) -> bool {
    let bucket = bucket_of(block);
    let is_found = block != 0 && replace(bucket, block, 0);
    if is_found {
        COUNTS[bucket].fetch_sub(1, Relaxed);
    }
    is_found || block != 0 && COUNTS[bucket].load(Relaxed) & OVERFLOWED != 0
}
