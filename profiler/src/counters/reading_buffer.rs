//! Collects one source's readings. It turns raw totals into running ones, and leaves gaps.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use tracing::warn;

use crate::capture::{Metric, Polled, Subject, now};
use crate::model::{Nanos, SeriesKind};

/// A series that has been silent for longer than this, and five intervals, has a gap.
const LONGEST_SILENCE: Nanos = Nanos::from_millis(1500);

#[derive(Clone, Copy)]
struct Last {
    time: Nanos,
    raw: f64,
    total: f64,
    /// For this long after it, no reading is expected.
    rest: Nanos,
    is_broken_off: bool,
}

pub struct ReadingBuffer {
    out: Sender<Polled>,
    round: Polled,
    last: FxHashMap<(Arc<Subject>, &'static str), Last>,
    longest_silence: Nanos,
    mentioned: FxHashSet<String>,
}

/// A total that falls has been reset. All that are read have 64 bits, and so never wrap around.
fn growth(before: f64, now: f64) -> f64 {
    if now >= before { now - before } else { now }
}

impl ReadingBuffer {
    pub fn new(out: Sender<Polled>, interval: Duration) -> Self {
        let (round, last, mentioned) = Default::default();
        let longest_silence = LONGEST_SILENCE.max((5 * interval).into());
        Self { out, round, last, longest_silence, mentioned }
    }

    /// Unless the metric is a gauge, `raw` is the source's own total.
    pub fn put(&mut self, subject: &Arc<Subject>, metric: Metric, raw: f64) {
        self.put_at(now(), subject, metric, raw);
    }

    /// For a reading that was held back. It must be its series' latest.
    pub fn put_at(&mut self, time: Nanos, subject: &Arc<Subject>, metric: Metric, raw: f64) {
        if !raw.is_finite() {
            return;
        }
        let first = Last { time, raw, total: 0.0, rest: Nanos(0), is_broken_off: false };
        let last = self.last.entry((Arc::clone(subject), metric.name)).or_insert(first);
        let mut add =
            |time, value| self.round.readings.push((Arc::clone(subject), metric, time, value));
        if last.is_broken_off || time - last.time > self.longest_silence + last.rest {
            add(last.time, f64::NAN);
        }
        let growth = growth(last.raw, raw);
        *last = Last { total: last.total + growth, ..first };
        add(
            time,
            match metric.kind {
                SeriesKind::Gauge => raw,
                SeriesKind::Cumulative => last.total,
                SeriesKind::Increment => growth,
            },
        );
    }

    /// How many there are so far in this round.
    pub fn readings(&self) -> usize {
        self.round.readings.len()
    }

    /// The series that were read since there were `first` readings will not be read again for `rest`.
    pub fn excuse_silence(&mut self, first: usize, rest: Duration) {
        for (subject, metric, ..) in &self.round.readings[first..] {
            if let Some(last) = self.last.get_mut(&(Arc::clone(subject), metric.name)) {
                last.rest = rest.into();
            }
        }
    }

    /// All its series have a gap until their next readings.
    pub fn break_off(&mut self, subject: &Subject) {
        let own = self.last.iter_mut().filter(|((it, _), _)| **it == *subject);
        own.for_each(|(_, last)| last.is_broken_off = true);
    }

    pub fn count_failure(&mut self) {
        self.round.failures += 1;
    }

    /// Once for each `topic`.
    pub fn mention(&mut self, topic: impl Display, message: impl Display) {
        if self.mentioned.insert(topic.to_string()) {
            warn!("{message}");
        }
    }

    /// Ends a round. Returns false if the recording has ended.
    pub fn send(&mut self) -> bool {
        // Processes come and go.
        let time = now();
        self.last.retain(|(it, _), last| {
            it.pid.0 == 0 || time - last.time < self.longest_silence + last.rest
        });
        self.out.send(std::mem::take(&mut self.round)).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::growth;

    #[test]
    fn a_total_that_falls_has_been_reset() {
        assert_eq!([growth(5.0, 7.0), growth(990.0, 4.0)], [2.0, 4.0]);
    }
}
