//! The protocol of `workload.h`, in Rust, with a generic and an inlined function.

use std::hint::black_box;
use std::io::Read;

fn cpu_ns() -> u64 {
    let schedstat = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    schedstat.split(' ').next().unwrap().parse().unwrap()
}

struct Ledger<T>(T);

impl<T: Copy + Into<u64>> Ledger<T> {
    #[inline(never)]
    fn settle(&self) {
        add_up(self.0.into());
        black_box(());
    }
}

#[inline(always)]
fn add_up(until_ns: u64) {
    burn(until_ns);
    black_box(());
}

#[inline(never)]
fn burn(until_ns: u64) {
    while cpu_ns() < until_ns {
        black_box((0..2_000_000_u64).map(black_box).sum::<u64>());
    }
}

fn main() {
    let budget_ms: u64 = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    let started = cpu_ns();
    Ledger(started + budget_ms * 1_000_000).settle();
    println!("cpu_ns {}", cpu_ns() - started);
}
