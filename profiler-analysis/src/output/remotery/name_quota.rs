//! Hands out names and rows to a live viewer, which never frees either. Each has a price that rises
//! with how many are taken and falls with time, so what turns hot after ten minutes still gets one.

use std::hash::Hash;
use std::sync::Arc;

use rprof_remotery::viewer::NAME_BYTES;
use rustc_hash::FxHashMap;

use super::Writer;
use super::digest::Digest;

/// What is left of a merit after each slice, so that it stands for the last three seconds.
const MEMORY: f64 = 0.97;
/// As a share of the recent samples, when just as much is taken as has been allowed so far.
const BASE_PRICE: f64 = 0.05;
const LEAST_MERIT: f64 = 5.0;
/// A thread that is gone within a second would leave an empty row for good.
const LEAST_APPEARANCES: f64 = 8.0;
const ROWS_WITHOUT_WAITING: usize = 3;
pub const MAX_ROWS: usize = 48;
/// Kept for the names of marks and properties.
const RESERVED_BYTES: usize = 500;

#[derive(Default)]
pub struct NameQuota {
    names: Merits<Arc<str>>,
    rows: Merits<Arc<[u8]>>,
    /// In how many recent slices each thread ran.
    appearances: Merits<Arc<[u8]>>,
    recent_samples: f64,
}

struct Merits<K>(FxHashMap<K, f64>);

impl<K> Default for Merits<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Clone + Eq + Hash> Merits<K> {
    fn age(&mut self) {
        self.0.retain(|_, merit| {
            *merit *= MEMORY;
            *merit > 0.5
        });
    }

    /// Returns the sum.
    fn add(&mut self, key: &K, merit: u64) -> f64 {
        let sum = self.0.entry(key.clone()).or_default();
        *sum += merit as f64;
        *sum
    }
}

impl NameQuota {
    /// `seconds` is how long the viewer has been connected.
    pub fn give_out(&mut self, digest: &Digest, seconds: f64, frequency: u32, writer: &mut Writer) {
        let threads = digest.ranked_threads();
        let samples: u64 = threads.iter().map(|thread| thread.samples).sum();
        self.recent_samples = MEMORY * self.recent_samples + samples as f64;

        self.rows.age();
        self.appearances.age();
        let whole = self.recent_samples.min(f64::from(frequency) * seconds.min(3.0));
        for thread in threads {
            let rows = writer.stacks.own_rows.len();
            let excess = rows as f64 - (8.0 + seconds / 30.0);
            let price = (BASE_PRICE * (excess / 4.0).exp2() * whole).max(LEAST_MERIT);
            let has_lasted = self.appearances.add(&thread.row, 1) >= LEAST_APPEARANCES;
            let can_pay = self.rows.add(&thread.row, thread.samples) >= price;
            if can_pay && (has_lasted || rows < ROWS_WITHOUT_WAITING) && rows < MAX_ROWS {
                writer.give_row(thread);
            }
        }

        self.names.age();
        let allowed =
            1000.0 + 2000.0 * seconds / (seconds + 3.0) + 3000.0 * seconds / (seconds + 300.0);
        for name in digest.ranked_names() {
            let excess = writer.outbox.name_bytes() as f64 - allowed;
            let price =
                (BASE_PRICE * (excess / 500.0).exp2() * self.recent_samples).max(LEAST_MERIT);
            if self.names.add(&name.text, name.merit()) >= price {
                writer.outbox.name(&name.text, NAME_BYTES - RESERVED_BYTES);
            }
        }
    }
}
