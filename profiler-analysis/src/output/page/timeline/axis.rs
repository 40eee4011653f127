//! A range of time, cut into equal buckets.

use std::ops::Range;

use crate::model::Nanos;

pub struct Axis {
    origin: Nanos,
    /// On the profile's clock.
    pub range: Range<Nanos>,
    /// What was asked for, which `range` widens to whole buckets.
    pub wanted: Range<Nanos>,
    pub step: Nanos,
}

impl Axis {
    /// Buckets lie at multiples of their length from `origin`, so a moving range does not shimmer.
    pub fn new(origin: Nanos, range: &Range<Nanos>, buckets: usize) -> Self {
        let step = (range.end - range.start).0.div_ceil(buckets as u64).max(1);
        let start = origin + Nanos(range.start.0 - range.start.0 % step);
        let end = origin + Nanos(range.end.0.div_ceil(step).saturating_mul(step));
        let wanted = origin + range.start..origin + range.end;
        Self { origin, range: start..end.max(start), wanted, step: Nanos(step) }
    }

    pub fn len(&self) -> usize {
        (self.range.end - self.range.start).0.div_ceil(self.step.0) as usize
    }

    pub fn empty(&self) -> Vec<u64> {
        vec![0; self.len()]
    }

    pub fn millis(&self, time: Nanos) -> f64 {
        time.0.wrapping_sub(self.origin.0) as i64 as f64 / 1e6
    }

    pub fn overlaps(&self, start: Nanos, length: Nanos) -> bool {
        start < self.range.end && start + length >= self.range.start
    }

    pub fn bucket(&self, time: Nanos) -> Option<usize> {
        self.range.contains(&time).then(|| ((time - self.range.start).0 / self.step.0) as usize)
    }

    pub fn buckets(&self, start: Nanos, length: Nanos) -> Range<usize> {
        let [first, last] = [start, start + length].map(|time| (time - self.range.start).0);
        let [first, end] = [first / self.step.0, last.div_ceil(self.step.0)];
        (first as usize).min(self.len())..(end as usize).min(self.len())
    }

    /// Adds to each bucket its part of a stretch of time.
    pub fn spread(&self, buckets: &mut [u64], start: Nanos, length: Nanos) {
        self.spread_thinly(buckets, start, length, length);
    }

    /// Likewise, of an `amount` that is spread evenly over the stretch.
    pub fn spread_thinly(&self, buckets: &mut [u64], start: Nanos, length: Nanos, amount: Nanos) {
        for index in self.buckets(start, length) {
            let left = self.range.start + Nanos(index as u64 * self.step.0);
            let part = (start + length).min(left + self.step) - start.max(left);
            buckets[index] = buckets[index].saturating_add(amount.part(part, length).0);
        }
    }

    /// Of the length of a bucket. Empty if they are all 0, and never 0 for a bucket that is not.
    pub fn percentages(&self, buckets: &[u64]) -> Vec<u64> {
        let percent = |&nanos: &u64| {
            ((100.0 * nanos as f64 / self.step.0 as f64).round() as u64).max(nanos.min(1))
        };
        let is_used = buckets.iter().any(|&nanos| nanos > 0);
        if is_used { buckets.iter().map(percent).collect() } else { Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_is_shared_among_the_buckets_that_it_crosses() {
        let axis = Axis::new(Nanos(1000), &(Nanos(25)..Nanos(65)), 4);
        assert_eq!(axis.range, Nanos(1020)..Nanos(1070));
        let mut buckets = axis.empty();
        axis.spread(&mut buckets, Nanos(1000), Nanos(23));
        axis.spread(&mut buckets, Nanos(1048), Nanos(500));
        axis.spread(&mut buckets, Nanos(2000), Nanos(5));
        assert_eq!(axis.percentages(&buckets), [30, 0, 20, 100, 100]);
    }
}
