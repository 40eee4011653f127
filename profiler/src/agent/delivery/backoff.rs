//! A pause that doubles with each failure in a row.

use std::time::{Duration, Instant};

const SHORTEST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(300);

/// The last pause, and its end.
#[derive(Default)]
pub struct Backoff(Option<(Duration, Instant)>);

impl Backoff {
    pub fn remaining(&self) -> Duration {
        self.0.map_or(Duration::ZERO, |(_, end)| end.saturating_duration_since(Instant::now()))
    }

    pub fn lengthen(&mut self, asked: Duration) {
        let pause = self.0.map_or(SHORTEST, |(last, _)| LONGEST.min(2 * last));
        // Agents that lost the store together must not come back together.
        let share = 0.5 + f64::from(getrandom::u32().unwrap_or(0)) / f64::from(u32::MAX) / 2.0;
        self.0 = Some((pause, Instant::now() + pause.mul_f64(share).max(asked.min(LONGEST))));
    }
}
