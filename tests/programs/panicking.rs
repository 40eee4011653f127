//! Panics through a timed function that has two generic instances.

use std::hint::black_box;
use std::time::{Duration, Instant};

#[inline(never)]
fn risky<T: Into<u64>>(round: T) -> u64 {
    let (round, began) = (round.into(), Instant::now());
    while began.elapsed() < Duration::from_micros(200) {}
    assert!(round % 4 != 3, "a bad round");
    round
}

fn main() {
    println!("ready");
    std::io::stdin().lines().for_each(drop);
    std::panic::set_hook(Box::new(|_| {}));
    let attempt = |round: u8| match round % 8 {
        ..4 => risky(black_box(round)),
        _ => risky(black_box(u32::from(round))),
    };
    let sum: u64 = (0..40).filter_map(|round| std::panic::catch_unwind(|| attempt(round)).ok()).sum();
    println!("calls panicking::risky 40\nsum {sum}");
    std::process::exit(5);
}
