//! The most that each series read in each bucket. A value holds until the next reading.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::axis::Axis;
use crate::model::{Id, Nanos, Profile, Reading, SeriesId};
use crate::text::printable;

const MAX_GRAPHS: usize = 16;

/// Also returns how many more series have values in the range.
pub fn graphs(profile: &Profile, axis: &Axis) -> (Vec<Value>, usize) {
    let mut latest: Vec<Option<&Reading>> = vec![None; profile.series.len()];
    let mut graphs = BTreeMap::<SeriesId, Vec<Option<f64>>>::new();
    let readings = profile.chunks.iter().flat_map(|chunk| &chunk.readings);
    for reading in readings.filter(|reading| reading.value.is_finite()) {
        let held = latest[reading.series.index()].replace(reading);
        for &Reading { time, value, series } in held.into_iter().chain([reading]) {
            let covered = axis.buckets(time, (reading.time - time).max(Nanos(1)));
            if covered.is_empty() {
                continue;
            }
            let length = if graphs.len() < MAX_GRAPHS { axis.len() } else { 0 };
            let buckets = graphs.entry(series).or_insert_with(|| vec![None; length]);
            for bucket in buckets.get_mut(covered).unwrap_or_default() {
                *bucket = Some(bucket.map_or(value, |most| most.max(value)));
            }
        }
    }
    let more = graphs.len().saturating_sub(MAX_GRAPHS);
    let graph = |(id, values): (SeriesId, Vec<Option<f64>>)| {
        let series = profile.series[id];
        let [group, name] = [series.group, series.name].map(|it| printable(&profile.strings[it]));
        json!({"group": group, "name": name, "values": values})
    };
    (graphs.into_iter().filter(|(_, values)| !values.is_empty()).map(graph).collect(), more)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Chunk, Pid, Series};

    #[test]
    fn series_that_ended_before_the_range_take_no_room() {
        let mut profile = Profile::default();
        let name = profile.strings.intern_str("level");
        let readings = (0..40).map(|pid| Reading {
            time: Nanos(pid.into()),
            series: profile.series.intern(Series { group: name, pid: Pid(pid), name }),
            value: pid.into(),
        });
        let readings = readings.collect();
        profile.chunks.push(Chunk { readings, ..Chunk::default() });
        let (graphs, more) = graphs(&profile, &Axis::new(Nanos(0), &(Nanos(20)..Nanos(40)), 2));
        assert_eq!((graphs.len(), more, &graphs[0]["values"]), (16, 4, &json!([20.0, null])));
    }
}
