//! Limits how fast marks may take memory in a run that never ends, and shares that out fairly.

use crate::model::Nanos;

/// For all processes together: about 300,000 spans without tags. A second's worth can be saved up.
const BYTES_A_SECOND: u64 = 16 << 20;

pub struct Allowance {
    /// When it was last added to. `None` if there is no limit.
    refilled_at: Option<Nanos>,
    credit: i64,
    /// What each process may take in this round, even when others have taken all the credit.
    share: u64,
    round: u64,
}

/// What one process has taken.
#[derive(Default)]
pub struct Usage {
    round: u64,
    bytes: u64,
}

impl Allowance {
    pub const UNLIMITED: Self = Self { refilled_at: None, credit: 0, share: 0, round: 0 };
    pub const LIMITED: Self = Self { refilled_at: Some(Nanos(0)), ..Self::UNLIMITED };

    pub fn is_limited(&self) -> bool {
        self.refilled_at.is_some()
    }

    /// Begins a round, in which this many processes mark.
    pub fn refill(&mut self, now: Nanos, processes: usize) {
        let Some(then) = self.refilled_at.as_mut() else { return };
        let seconds = (now - std::mem::replace(then, now)).seconds().min(1.0);
        let earned = (seconds * BYTES_A_SECOND as f64) as u64;
        let most = BYTES_A_SECOND.cast_signed();
        self.credit = (self.credit + earned.cast_signed()).clamp(-most, most);
        (self.share, self.round) = (earned / processes.max(1) as u64, self.round + 1);
    }

    pub fn admits(&self, usage: &Usage) -> bool {
        self.credit > 0 || usage.round != self.round || usage.bytes < self.share
    }

    pub fn charge(&mut self, usage: &mut Usage, bytes: usize) {
        let earlier = if usage.round == self.round { usage.bytes } else { 0 };
        *usage = Usage { round: self.round, bytes: earlier + bytes as u64 };
        self.credit -= bytes as i64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_what_the_others_leave() {
        let mut allowance = Allowance::LIMITED;
        let (mut usages, mut taken) = ([Usage::default(), Usage::default()], [0, 0]);
        for round in 1..=1000 {
            allowance.refill(Nanos::from_millis(10 * round), 2);
            for (process, records) in [(0, 10_000), (1, 40)] {
                for _ in 0..records {
                    if allowance.admits(&usages[process]) {
                        allowance.charge(&mut usages[process], 1000);
                        taken[process] += 1000;
                    }
                }
            }
        }
        assert_eq!(taken[1], 40_000_000);
        assert!((taken[0] + taken[1] - 10 * BYTES_A_SECOND as i64).abs() < 100_000, "{taken:?}");
    }
}
