//! Spaces out the readings that keep a driver busy.
//!
//! NVIDIA's driver holds one lock while it waits for a GPU's answer, and every program on the
//! machine needs that lock to allocate GPU memory. A reading can hold it for 14 ms.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// One kind of reading, over all GPUs, takes at most one part in this many of the time.
const PARTS: u32 = 200;
/// So that one stall cannot silence a counter.
const LONGEST_REST: Duration = Duration::from_secs(10);

/// When one reading of one GPU is next due.
#[derive(Clone, Copy)]
pub struct Pace {
    /// 0 if it is read in every round.
    rest_per_cost: u32,
    /// The first reading of a kind is slow even where the later ones are not, so it earns no rest.
    has_read: bool,
    due: Instant,
}

/// The driver spins while it has the lock, and sleeps while it waits for it.
fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

impl Pace {
    /// For one of this many GPUs.
    pub fn shared_by(gpus: u32) -> Self {
        Self { rest_per_cost: PARTS * gpus, has_read: false, due: Instant::now() }
    }

    pub fn every_round() -> Self {
        Self::shared_by(0)
    }

    /// Calls `read` if it is due, and also returns how long it will now rest.
    pub fn run<T>(&mut self, read: impl FnOnce() -> T) -> Option<(T, Duration)> {
        if Instant::now() < self.due {
            return None;
        }
        let (before, outcome) = (thread_time(), read());
        let cost = std::mem::replace(&mut self.has_read, true).then(|| thread_time() - before);
        let rest = (cost.unwrap_or_default() * self.rest_per_cost).min(LONGEST_REST);
        self.due = Instant::now() + rest;
        Some((outcome, rest))
    }
}
