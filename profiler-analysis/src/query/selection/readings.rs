//! Cuts counters and properties to a range, so that they have a value from one edge to the other.

use std::ops::Range;

use crate::model::{Id, Nanos, Owner, Profile, Reading, Series, SeriesKind};

/// By chunk. `series` says by id which are kept.
pub fn kept(profile: &Profile, range: &Range<Nanos>, series: &[bool]) -> Vec<Vec<Reading>> {
    let mut latest: Vec<Option<Reading>> = vec![None; profile.series.len()];
    let mut by_chunk = vec![Vec::new(); profile.chunks.len()];
    for (chunk, kept) in profile.chunks.iter().zip(&mut by_chunk) {
        for &reading in chunk.readings.iter().filter(|it| series[it.series.index()]) {
            let (series, earlier) =
                (&profile.series[reading.series], latest[reading.series.index()].replace(reading));
            match earlier {
                Some(earlier) if series.is_property() => {
                    // The value that it had holds until here.
                    let crossed = [range.start, range.end]
                        .into_iter()
                        .filter(|&it| earlier.time < it && it <= reading.time);
                    let edges = crossed.filter(|&it| it < reading.time || it == range.end);
                    kept.extend(edges.map(|time| Reading { time, ..earlier }));
                    kept.extend(range.contains(&reading.time).then_some(reading));
                }
                Some(earlier) if series.owner != Owner::Program => {
                    cut_polled(series, [earlier, reading], range, kept)
                }
                _ => kept.extend(range.contains(&reading.time).then_some(reading)),
            }
        }
    }
    let unchanged = latest.iter().flatten().filter(|it| it.time < range.start);
    let held = profile.properties_held(unchanged, range.start);
    by_chunk.first_mut().into_iter().for_each(|first| first.extend(&held));
    by_chunk
}

/// A polled reading is of the time since the one before, so it gets one at each edge in that time.
fn cut_polled(
    series: &Series,
    [earlier, reading]: [Reading; 2],
    range: &Range<Nanos>,
    kept: &mut Vec<Reading>,
) {
    let times = earlier.time.max(range.start)..reading.time.min(range.end);
    let Some(level) = reading.level_since(&earlier, series).filter(|_| !times.is_empty()) else {
        return kept.extend(range.contains(&reading.time).then_some(reading));
    };
    let at = |time: Nanos| {
        let value = match series.kind {
            SeriesKind::Gauge => level,
            SeriesKind::Cumulative => earlier.value + level * (time - earlier.time).seconds(),
            SeriesKind::Increment => level * (time - times.start).seconds(),
        };
        Reading { time, value, ..reading }
    };
    kept.extend((earlier.time < range.start).then(|| at(times.start)));
    kept.push(if times == (earlier.time..reading.time) { reading } else { at(times.end) });
}
