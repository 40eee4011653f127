//! Nearly all of its time is in the standard library and the allocator: three quarters on behalf
//! of `price_list`, and the rest of `checksum`.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

#[inline(never)]
fn price_list() -> usize {
    let mut prices = BTreeMap::new();
    for item in 0..black_box(500) {
        prices.insert(item % 7, format!("{:.30}", f64::from(item).sqrt())); // The hot line.
    }
    prices.len()
}

#[inline(never)]
fn checksum(words: &[u64]) -> u64 {
    words.iter().map(|word| word.rotate_left(7)).fold(0, |sum, word| sum.wrapping_mul(31) ^ word)
}

fn repeat_for<T>(millis: u64, work: impl Fn() -> T) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(millis) {
        black_box(work());
    }
}

fn main() {
    let worker = std::thread::spawn(|| {
        let words = vec![3; 100_000];
        repeat_for(600, price_list);
        repeat_for(200, || checksum(black_box(&words)));
    });
    worker.join().expect("the worker does not panic");
}
