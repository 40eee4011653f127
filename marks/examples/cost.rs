//! Prints the picoseconds that a span takes: off by itself, and on under `rprof record`.
//! The argument is how many to time at once.

use std::sync::atomic::{Ordering, compiler_fence};
use std::time::{Duration, Instant};

#[inline(always)]
fn pair() {
    rprof_marks::span!("request");
    compiler_fence(Ordering::SeqCst);
}

fn main() {
    let pairs: u32 = std::env::args().nth(1).and_then(|it| it.parse().ok()).unwrap_or(20_000);
    let batch = |_| {
        std::thread::sleep(Duration::from_millis(4));
        let began = Instant::now();
        // Four at a time, so that the loop's own cost is a small part.
        for _ in 0..pairs / 4 {
            let _ = (pair(), pair(), pair(), pair());
        }
        began.elapsed().as_nanos() * 1000 / u128::from(pairs)
    };
    let mut batches: Vec<u128> = (0..201).map(batch).collect();
    batches.sort_unstable();
    println!("pair_ps {}", batches[batches.len() / 2]);
}
