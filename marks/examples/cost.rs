//! Prints the picoseconds that a span takes: by itself while off, and under `rprof record` while on.

use std::sync::atomic::{Ordering, compiler_fence};
use std::time::{Duration, Instant};

const PAIRS: u32 = 20_000;

#[inline(always)]
fn pair() {
    rprof_marks::span!("request");
    compiler_fence(Ordering::SeqCst);
}

fn main() {
    let batch = |_| {
        std::thread::sleep(Duration::from_millis(4));
        let began = Instant::now();
        // Four at a time, so that the loop's own cost is a small part.
        for _ in 0..PAIRS / 4 {
            let _ = (pair(), pair(), pair(), pair());
        }
        began.elapsed().as_nanos() * 1000 / u128::from(PAIRS)
    };
    let mut batches: Vec<u128> = (0..201).map(batch).collect();
    batches.sort_unstable();
    println!("pair_ps {}", batches[batches.len() / 2]);
}
