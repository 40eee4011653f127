//! Thins the readings of counters. Each series keeps its first, highest and last value, its gaps, and
//! its sum or its mean over time.

use crate::model::{Owner, Profile, Reading, SeriesKind};

/// The readings of the first `count` chunks.
pub fn thin(profile: &Profile, count: usize) -> Vec<Reading> {
    let mut all =
        Vec::from_iter(profile.chunks[..count].iter().flat_map(|it| &it.readings).copied());
    all.sort_by_key(|it| it.series);
    // Spans are joined with a GPU's counters by time.
    let has_spans = profile.spans().next().is_some();
    let thinned = all.chunk_by(|a, b| a.series == b.series).flat_map(|readings| {
        let series = &profile.series[readings[0].series];
        match series.owner {
            Owner::Program => readings.to_vec(),
            Owner::Device if has_spans => readings.to_vec(),
            _ => thin_series(readings, series.kind),
        }
    });
    thinned.collect()
}

fn thin_series(readings: &[Reading], kind: SeriesKind) -> Vec<Reading> {
    let highest = readings.iter().map(|it| it.value).fold(f64::MIN, f64::max);
    let highest = readings.iter().position(|it| it.value == highest);
    let is_kept = |at: usize| {
        [Some(0), Some(readings.len() - 1), highest].contains(&Some(at))
            || readings[at - 1..=at].iter().any(|it| it.value.is_nan())
    };
    let mut thinned = Vec::<Reading>::new();
    for (at, &next) in readings.iter().enumerate() {
        match &mut thinned[..] {
            [.., before, last] if !is_kept(at) && !is_kept(at - 1) => {
                let part = (next.time - last.time).seconds()
                    / (next.time - before.time).seconds().max(1e-9);
                last.value = match kind {
                    SeriesKind::Gauge => last.value + (next.value - last.value) * part,
                    SeriesKind::Cumulative => next.value,
                    SeriesKind::Increment => last.value + next.value,
                };
                last.time = next.time;
            }
            _ => thinned.push(next),
        }
    }
    thinned
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Id, Nanos, SeriesId};

    #[test]
    fn a_series_keeps_its_ends_its_top_its_gaps_and_what_it_adds_up_to() {
        let values = [5.0, 1.0, 3.0, 9.0, 2.0, 4.0, 6.0, f64::NAN, 7.0, 8.0];
        let reading = |(second, value): (u64, f64)| Reading {
            time: Nanos::from_millis(1000 * second),
            series: SeriesId::from_index(0),
            value,
        };
        let readings = Vec::from_iter((0..).zip(values).map(reading));
        let thinned = |kind| {
            let kept = thin_series(&readings, kind).into_iter();
            Vec::from_iter(kept.map(|it| format!("{}:{}", it.time.seconds(), it.value))).join(" ")
        };
        assert_eq!(thinned(SeriesKind::Gauge), "0:5 2:2 3:9 6:4 7:NaN 8:7 9:8");
        assert_eq!(thinned(SeriesKind::Increment), "0:5 2:4 3:9 6:12 7:NaN 8:7 9:8");
    }
}
