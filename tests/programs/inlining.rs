//! Spends half a second in a function that is inlined.

use std::hint::black_box;
use std::time::Instant;

#[inline(always)]
fn add_up(rounds: u64) -> u64 {
    let (mut sum, mut round) = (0_u64, 0);
    while round < rounds {
        (sum, round) = (black_box(sum) ^ round, round + 1);
    }
    sum
}

#[inline(never)]
fn check_out() -> u64 {
    add_up(black_box(1_000_000)) + 1
}

fn main() {
    let start = Instant::now();
    while start.elapsed().as_millis() < 500 {
        black_box(check_out());
    }
}
