//! `CLOCK_MONOTONIC` at less cost, for a thread that marks often: shortly after a reading, the
//! time is estimated from the processor's counter.

use super::system;

/// How long after a reading estimates are made. This bounds the harm of a counter that jumps.
const REACH_NANOS: u64 = 50_000;
/// The counter pays after this many marks in a row, each this close to the last.
const BUSY_MARKS: u16 = 64;
const CLOSE_NANOS: u64 = 10_000;
const FAST_READING_NANOS: u64 = 100;
/// A reading that takes longer was interrupted.
const SLOWEST_READING_TICKS: u64 = 256;
/// The least time over which the counter's rate is measured.
const BASELINE_NANOS: u64 = 1_000_000;
/// A rate is used if it is within one part in this many of the one measured before it.
const RATE_AGREEMENT: u64 = 2048;
const FRACTION_BITS: u32 = 32;

pub trait Source {
    fn nanos(&self) -> u64;
    /// `None` on a processor whose counter is no cheaper than the clock.
    fn ticks(&self) -> Option<u64>;
}

pub struct Machine;

impl Source for Machine {
    #[inline(always)]
    fn nanos(&self) -> u64 {
        system::now()
    }

    #[inline(always)]
    fn ticks(&self) -> Option<u64> {
        system::time_stamp_counter()
    }
}

#[derive(Clone, Copy)]
struct Reading {
    ticks: u64,
    nanos: u64,
}

/// Its times never go back.
pub struct Clock {
    uses_counter: bool,
    close_marks: u16,
    anchor: Reading,
    /// In ticks from the anchor. 0 while there is no rate to trust.
    reach: u64,
    /// Nanoseconds a tick, in fixed point.
    rate: u64,
    latest: u64,
    baseline: Reading,
}

impl Clock {
    pub const NEW: Self = {
        let never = Reading { ticks: 0, nanos: 0 };
        Self {
            uses_counter: false,
            close_marks: 0,
            anchor: never,
            reach: 0,
            rate: 0,
            latest: 0,
            baseline: never,
        }
    };

    #[inline(always)]
    pub fn read(&mut self, source: &impl Source) -> u64 {
        self.advance_to(source.nanos())
    }

    /// Off by up to about 100 ns, so not for putting the marks of two threads in order.
    #[inline(always)]
    pub fn estimate(&mut self, source: &impl Source) -> u64 {
        let ticks = if self.uses_counter { source.ticks() } else { None };
        let time = match ticks.map(|it| it.wrapping_sub(self.anchor.ticks)) {
            Some(since) if since < self.reach => {
                self.anchor.nanos + ((since * self.rate) >> FRACTION_BITS)
            }
            _ => self.read_and_adapt(ticks, source),
        };
        self.advance_to(time)
    }

    #[inline(always)]
    fn advance_to(&mut self, time: u64) -> u64 {
        self.latest = self.latest.max(time);
        self.latest
    }

    #[inline(never)]
    fn read_and_adapt(&mut self, ticks_before: Option<u64>, source: &impl Source) -> u64 {
        let nanos = source.nanos();
        if nanos.saturating_sub(self.latest) > CLOSE_NANOS {
            (self.close_marks, self.uses_counter) = (0, false);
        } else if let Some(before) = ticks_before {
            self.anchor_at(nanos, before, source);
        } else {
            self.close_marks = self.close_marks.wrapping_add(1);
            self.uses_counter = self.close_marks == BUSY_MARKS && reads_counter(source);
        }
        nanos
    }

    fn anchor_at(&mut self, nanos: u64, ticks_before: u64, source: &impl Source) {
        let taken = source.ticks().map(|after| after.wrapping_sub(ticks_before));
        if let Some(taken) = taken.filter(|&it| it <= SLOWEST_READING_TICKS) {
            self.anchor = Reading { ticks: ticks_before.wrapping_add(taken / 2), nanos };
            if nanos.wrapping_sub(self.baseline.nanos) >= BASELINE_NANOS {
                self.measure_rate();
            }
        }
    }

    fn measure_rate(&mut self) {
        let (from, to) = (std::mem::replace(&mut self.baseline, self.anchor), self.anchor);
        let nanos = u128::from(to.nanos.wrapping_sub(from.nanos)) << FRACTION_BITS;
        let rate = nanos.checked_div(to.ticks.wrapping_sub(from.ticks).into());
        let rate = rate.and_then(|it| u64::try_from(it).ok()).unwrap_or(0);
        let is_steady = rate.abs_diff(self.rate) < rate / RATE_AGREEMENT;
        self.reach = if is_steady { (REACH_NANOS << FRACTION_BITS) / rate } else { 0 };
        self.rate = rate;
    }
}

/// Only a clock that reads the counter is this fast. So the kernel trusts the counter, and the
/// process has not forbidden it.
fn reads_counter(source: &impl Source) -> bool {
    let readings: [u64; 4] = std::array::from_fn(|_| source.nanos());
    readings.windows(2).any(|pair| (1..FAST_READING_NANOS).contains(&pair[1].wrapping_sub(pair[0])))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const SLACK_NANOS: u64 = 100;

    /// A counter of 3 GHz.
    #[derive(Default)]
    struct Simulated {
        time: Cell<u64>,
        offset: Cell<u64>,
        reading_nanos: Cell<u64>,
        readings: Cell<u64>,
        has_read_counter: Cell<bool>,
    }

    impl Source for Simulated {
        fn nanos(&self) -> u64 {
            self.readings.update(|it| it + 1);
            self.time.replace(self.time.get() + self.reading_nanos.get())
        }

        fn ticks(&self) -> Option<u64> {
            self.has_read_counter.set(true);
            Some((3 * self.time.get()).wrapping_add(self.offset.get()))
        }
    }

    impl Simulated {
        /// Marks every microsecond for 10 ms. Returns the largest error and the number of readings.
        fn mark(&self, clock: &mut Clock, reading_nanos: u64) -> (u64, u64) {
            self.reading_nanos.set(reading_nanos);
            let error = |_| {
                self.time.update(|it| it + 1000);
                self.time.get().abs_diff(clock.estimate(self))
            };
            ((0..10_000).map(error).max().unwrap_or(0), self.readings.take())
        }
    }

    #[test]
    fn a_steady_counter_spares_most_readings() {
        let (source, mut clock) = (Simulated::default(), Clock::NEW);
        assert!(source.mark(&mut clock, 30).0 < SLACK_NANOS);
        let (error, readings) = source.mark(&mut clock, 30);
        assert!(error < SLACK_NANOS && (190..=210).contains(&readings), "{error} {readings}");
    }

    #[test]
    fn the_counter_is_left_alone_beside_a_slow_clock_and_by_rare_marks() {
        let (source, mut clock) = (Simulated::default(), Clock::NEW);
        assert_eq!(source.mark(&mut clock, 500).0, 0);
        source.reading_nanos.set(30);
        for _ in 0..1000 {
            source.time.update(|it| it + 2 * CLOSE_NANOS);
            clock.estimate(&source);
        }
        assert!(!source.has_read_counter.get());
    }

    #[test]
    fn slow_readings_anchor_nothing() {
        let (source, mut clock) = (Simulated::default(), Clock::NEW);
        source.mark(&mut clock, 30);
        assert!(source.mark(&mut clock, 5000).0 < SLACK_NANOS);
    }

    #[test]
    fn a_counter_that_jumps_is_soon_left_behind() {
        for jump in [1_i64 << 40, -(1 << 40), 1 << 20, -(1 << 20), 30_000, -30_000] {
            let (source, mut clock) = (Simulated::default(), Clock::NEW);
            source.mark(&mut clock, 30);
            source.offset.set(jump as u64);
            let allowed = if jump.abs() > 150_000 { SLACK_NANOS } else { REACH_NANOS };
            assert!(source.mark(&mut clock, 30).0 < allowed, "{jump}");
            assert!(source.mark(&mut clock, 30).0 < SLACK_NANOS, "{jump}");
        }
    }

    #[test]
    fn estimates_rise_and_lie_between_this_machines_readings() {
        let (mut clock, mut last) = (Clock::NEW, 0);
        for round in 0..200_000 {
            let before = system::now();
            let time = if round % 7 == 0 { clock.read(&Machine) } else { clock.estimate(&Machine) };
            let around = before - 2 * SLACK_NANOS..system::now() + 2 * SLACK_NANOS;
            assert!(time >= last && around.contains(&time), "{last} {time} {around:?}");
            last = time;
        }
    }
}
