//! Puts a GPU's ticks on `CLOCK_MONOTONIC`.

/// The two clocks drift apart by some tens of microseconds in this time.
const FRESH_NANOS: u64 = 1_000_000_000;
/// The quickest of this many readings is kept, as the thread may be interrupted in one.
const ATTEMPTS: usize = 3;

/// One moment on both clocks, and how the GPU's counts.
#[derive(Clone, Copy, Debug)]
pub struct Calibration {
    ticks: u64,
    nanos: u64,
    /// Nanoseconds a tick.
    period: f64,
    /// The counter wraps after this many bits, and those above mean nothing.
    bits: u32,
}

impl Calibration {
    pub fn measure(
        (period, bits): (f64, u32),
        now: impl Fn() -> u64,
        read: impl Fn() -> Option<u64>,
    ) -> Option<Self> {
        let readings = (0..ATTEMPTS).filter_map(|_| Some((now(), read()?, now())));
        let (before, ticks, after) = readings.min_by_key(|(before, _, after)| after - before)?;
        Some(Self { ticks, nanos: before.midpoint(after), period, bits: bits.clamp(1, 64) })
    }

    pub fn is_fresh(&self, now: u64) -> bool {
        now.saturating_sub(self.nanos) < FRESH_NANOS.min(self.reach() / 4)
    }

    /// How far a time may be from the calibration, before a wrap of the counter could hide in it.
    fn reach(&self) -> u64 {
        ((1_u64 << (self.bits - 1)) as f64 * self.period) as u64
    }

    /// Whether every time from `earliest` to about the calibration's own can be told apart.
    pub fn reaches(&self, earliest: u64) -> bool {
        self.nanos.saturating_sub(earliest) < self.reach()
    }

    /// The shortest way from one reading to another, in ticks.
    pub fn distance(&self, from: u64, to: u64) -> i64 {
        let unused = 64 - self.bits;
        (to.wrapping_sub(from) << unused).cast_signed() >> unused
    }

    pub fn time_of(&self, ticks: u64) -> u64 {
        let nanos = self.distance(self.ticks, ticks) as f64 * self.period;
        self.nanos.saturating_add_signed(nanos.round() as i64)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_period_counts_and_bits_above_the_valid_ones_do_not() {
        let at_wrap = Calibration::measure((52.5, 36), || 9_000_000, || Some(10)).unwrap();
        assert_eq!(at_wrap.time_of(1010), 9_052_500);
        assert_eq!(at_wrap.time_of((1 << 36) - 990), 8_947_500);
        assert_eq!(at_wrap.time_of(0xabc << 36 | 1010), 9_052_500);
        let whole = Calibration::measure((1.0, 64), || 1 << 50, || Some(1 << 62)).unwrap();
        assert_eq!(whole.time_of((1 << 62) - (1 << 40)), (1 << 50) - (1 << 40));
    }

    #[test]
    fn a_counter_that_wraps_soon_reaches_less_far_and_is_read_more_often() {
        const NOW: u64 = 100_000_000_000;
        let short = Calibration::measure((1.0, 30), || NOW, || Some(0)).unwrap();
        assert!(short.reaches(NOW - 500_000_000) && !short.reaches(NOW - 600_000_000));
        assert!(short.is_fresh(NOW + 100_000_000) && !short.is_fresh(NOW + 200_000_000));
    }

    #[test]
    fn an_interrupted_reading_is_passed_over() {
        let (times, next) = ([0, 5000, 5000, 5020, 5020, 9000], Cell::new(0));
        let now = || times[next.replace(next.get() + 1)];
        let calibration = Calibration::measure((1.0, 64), now, || Some(next.get() as u64));
        assert_eq!(calibration.unwrap().time_of(3), 5010);
    }
}
