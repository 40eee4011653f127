//! What each series read, over all the time or any part of it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Query;
use crate::model::{
    Id, MarkId, Nanos, Owner, Pid, Profile, Reading, SeriesId, SeriesKind, SpanKind,
};
use crate::order::SortRows;

/// A stretch of time in which a series had one level, or grew at one rate.
#[derive(Clone, Debug)]
pub struct Piece {
    pub series: SeriesId,
    pub times: Range<Nanos>,
    pub level: f64,
}

/// In order of time for each series. A gap has none.
pub fn pieces(profile: &Profile) -> impl Iterator<Item = Piece> {
    let mut latest: Vec<Option<&Reading>> = vec![None; profile.series.len()];
    let frames = FrameEnds::of(profile);
    profile.readings().filter_map(move |reading| {
        let (earlier, series) =
            (latest[reading.series.index()].replace(reading)?, &profile.series[reading.series]);
        let times = earlier.time..reading.time;
        // A snapshot at the end of each frame says what that frame did, and not what the next will.
        let level = match series.is_property() && frames.has_one_in(series.pid, &times) {
            true => Some(reading.value).filter(|it| it.is_finite())?,
            false => reading.level_since(earlier, series)?,
        };
        Some(Piece { series: reading.series, times, level })
    })
}

/// When each process's frames of each name ended, in order.
struct FrameEnds(BTreeMap<Pid, BTreeMap<MarkId, Vec<Nanos>>>);

impl FrameEnds {
    fn of(profile: &Profile) -> Self {
        let mut all = BTreeMap::<Pid, BTreeMap<MarkId, Vec<Nanos>>>::new();
        for frame in profile.spans().filter(|it| it.kind == SpanKind::Frame) {
            let of_process = all.entry(profile.track(frame.track).pid).or_default();
            of_process.entry(frame.mark).or_default().push(frame.end());
        }
        all.values_mut().flat_map(BTreeMap::values_mut).for_each(|it| it.sort_unstable());
        Self(all)
    }

    fn has_one_in(&self, pid: Pid, times: &Range<Nanos>) -> bool {
        self.0.get(&pid).into_iter().flat_map(BTreeMap::values).any(|ends| {
            let [first, end] =
                [times.start, times.end].map(|at| ends.partition_point(|&it| it <= at));
            end == first + 1
        })
    }
}

/// Levels times seconds, and the seconds in which there was a level.
#[derive(Clone, Copy, Debug, Default)]
pub struct Area {
    pub amount: f64,
    pub seconds: f64,
}

impl Area {
    pub fn add(&mut self, other: Self) {
        (self.amount, self.seconds) = (self.amount + other.amount, self.seconds + other.seconds);
    }

    pub fn mean(self) -> Option<f64> {
        (self.seconds > 0.0).then(|| self.amount / self.seconds)
    }
}

/// Gives the area under one series between any two times.
#[derive(Clone, Debug, Default)]
pub struct Curve {
    /// Each with the area before it.
    pieces: Vec<(Range<Nanos>, f64, Area)>,
}

impl Curve {
    /// Pieces come in order, and do not overlap.
    pub fn push(&mut self, times: Range<Nanos>, level: f64) {
        self.pieces.push((times.clone(), level, self.until(times.start)));
    }

    fn until(&self, time: Nanos) -> Area {
        let begun = self.pieces.partition_point(|(times, ..)| times.start <= time);
        let Some((times, level, before)) = self.pieces[..begun].last() else {
            return Area::default();
        };
        let seconds = (time.min(times.end) - times.start).seconds();
        Area { amount: before.amount + level * seconds, seconds: before.seconds + seconds }
    }

    pub fn over(&self, times: Range<Nanos>) -> Area {
        let [before, all] = [times.start, times.end].map(|time| self.until(time));
        Area { amount: all.amount - before.amount, seconds: all.seconds - before.seconds }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CounterRow {
    pub min: f64,
    pub max: f64,
    pub last: Reading,
    /// Of a gauge over time, and otherwise of its readings.
    pub mean: f64,
    /// How much it grew, unless it is a gauge.
    pub total: Option<f64>,
    pub per_second: Option<f64>,
}

impl Query<'_> {
    /// Programs' own properties come first, and then each group's series together.
    pub fn counters(&self) -> Vec<CounterRow> {
        let (profile, mut areas) = (self.profile, BTreeMap::<SeriesId, Area>::new());
        for Piece { series, times, level } in pieces(profile) {
            let seconds = (times.end - times.start).seconds();
            areas.entry(series).or_default().add(Area { amount: level * seconds, seconds });
        }
        let mut readings = BTreeMap::<SeriesId, Vec<Reading>>::new();
        let is_gap =
            |it: &Reading| it.value.is_nan() && profile.series[it.series].owner != Owner::Program;
        for &reading in profile.readings().filter(|it| !is_gap(it)) {
            readings.entry(reading.series).or_default().push(reading);
        }
        let row = |(id, readings): (SeriesId, Vec<Reading>)| {
            let (kind, area) =
                (profile.series[id].kind, areas.get(&id).copied().unwrap_or_default());
            // The first only says from when the increments count.
            let skipped = usize::from(kind == SeriesKind::Increment && readings.len() > 1);
            let (values, last) =
                (|| readings[skipped..].iter().map(|it| it.value), *readings.last()?);
            let (mean, total) = match kind {
                SeriesKind::Gauge => (area.mean().unwrap_or(last.value), None),
                SeriesKind::Cumulative => (
                    values().sum::<f64>() / values().len() as f64,
                    Some(last.value - readings[0].value),
                ),
                SeriesKind::Increment => {
                    let sum = readings[1..].iter().map(|it| it.value).sum::<f64>();
                    (sum / values().len() as f64, Some(sum))
                }
            };
            let (min, max) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
            Some(CounterRow { min, max, last, mean, total, per_second: total.and(area.mean()) })
        };
        let mut rows = Vec::from_iter(readings.into_iter().filter_map(row));
        rows.sort_rows_by_key(|row| {
            let series = profile.series[row.last.series];
            (series.owner, (series.owner != Owner::Program).then_some((series.group, series.pid)))
        });
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Chunk, Pid, Series};

    /// A reading each second from 1.
    fn profile(kind: SeriesKind, values: &[f64]) -> Profile {
        let mut profile = Profile::default();
        let name = profile.strings.intern_str("x");
        let series = Series { owner: Owner::Device, kind, ..Series::property(name, Pid(0), name) };
        let series = profile.series.intern(series);
        let reading =
            |(at, &value): (u64, _)| Reading { time: Nanos::from_millis(1000 * at), series, value };
        profile.chunks.push(Chunk {
            readings: (1..).zip(values).map(reading).collect(),
            end: Nanos::from_millis(9000),
            ..Chunk::default()
        });
        profile
    }

    fn between(kind: SeriesKind, values: &[f64], from: u64, to: u64) -> CounterRow {
        let mut profile = profile(kind, values);
        crate::testing::filters(&format!("--from {from}ms --to {to}ms"))
            .apply(&mut profile)
            .unwrap();
        Query::new(&profile).counters()[0]
    }

    #[test]
    fn each_kind_has_a_value_for_a_range_between_its_readings() {
        assert_eq!(between(SeriesKind::Gauge, &[0.0, 10.0, 40.0], 1500, 2500).mean, 25.0);
        assert_eq!(
            between(SeriesKind::Cumulative, &[0.0, 10.0, 50.0], 1500, 2500).total,
            Some(25.0)
        );
        assert_eq!(
            between(SeriesKind::Increment, &[0.0, 10.0, 40.0], 1500, 2500).total,
            Some(25.0)
        );
        assert_eq!(
            between(SeriesKind::Increment, &[0.0, 10.0, 40.0], 2250, 2500).per_second,
            Some(40.0)
        );
        assert_eq!(
            between(SeriesKind::Increment, &[0.0, 5.0, 7.0, 7.0], 0, 9000).total,
            Some(19.0)
        );
    }

    #[test]
    fn a_gap_counts_as_no_time_and_not_as_zero() {
        let profile = profile(SeriesKind::Gauge, &[80.0, 80.0, f64::NAN, 5.0, 20.0]);
        assert_eq!(Query::new(&profile).counters()[0].mean, 50.0);
        let mut curve = Curve::default();
        pieces(&profile).for_each(|piece| curve.push(piece.times, piece.level));
        assert_eq!(curve.over(Nanos::from_millis(2100)..Nanos::from_millis(3900)).mean(), None);
        assert_eq!(
            curve.over(Nanos::from_millis(1500)..Nanos::from_millis(4500)).mean(),
            Some(50.0)
        );
    }
}
