//! What each series read.

use std::collections::BTreeMap;

use super::Query;
use crate::model::{Nanos, Reading, SeriesId};

#[derive(Clone, Copy, Debug)]
pub struct CounterRow {
    pub min: f64,
    pub max: f64,
    pub last: Reading,
    first: Nanos,
    /// Of each value times the seconds for which it held.
    area: f64,
}

impl CounterRow {
    /// Over time, from the first reading to the last.
    pub fn mean(&self) -> f64 {
        let seconds = (self.last.time - self.first).seconds();
        if seconds > 0.0 { self.area / seconds } else { self.last.value }
    }
}

impl Query<'_> {
    pub fn counters(&self) -> Vec<CounterRow> {
        let mut rows = BTreeMap::<SeriesId, CounterRow>::new();
        for &reading in self.profile.chunks.iter().flat_map(|chunk| &chunk.readings) {
            let Reading { time, value, series } = reading;
            let first =
                CounterRow { min: value, max: value, last: reading, first: time, area: 0.0 };
            let row = rows.entry(series).or_insert(first);
            row.area += row.last.value * (time - row.last.time).seconds();
            (row.min, row.max, row.last) = (row.min.min(value), row.max.max(value), reading);
        }
        rows.into_values().collect()
    }
}
