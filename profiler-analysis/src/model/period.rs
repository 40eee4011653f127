//! `--from` and `--to`: times from the start of a profile, or by the clock.

use std::ops::Range;
use std::time::Duration;

use chrono::{DateTime, Days, Local, NaiveDateTime, NaiveTime, TimeZone};

use super::Nanos;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    AfterStart(Duration),
    /// Local, on a day that the profile settles.
    TimeOfDay(NaiveTime),
    /// From the Unix epoch.
    At(Nanos),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Period {
    pub from: Option<Moment>,
    pub to: Option<Moment>,
}

fn since_epoch(time: DateTime<impl TimeZone>) -> Option<Nanos> {
    time.timestamp_nanos_opt()?.try_into().ok().map(Nanos)
}

impl Moment {
    /// `14:02`, `2026-03-01 14:02:30`, or RFC 3339.
    pub fn parse_clock(text: &str) -> Option<Self> {
        const TIMES: [&str; 2] = ["%H:%M", "%H:%M:%S%.f"];
        let text = text.trim().replace('T', " ");
        let of_day = TIMES.iter().find_map(|it| NaiveTime::parse_from_str(&text, it).ok());
        let dated = || {
            TIMES
                .iter()
                .find_map(|it| NaiveDateTime::parse_from_str(&text, &format!("%F {it}")).ok())
        };
        let local = || since_epoch(dated()?.and_local_timezone(Local).earliest()?);
        let zoned = || since_epoch(DateTime::parse_from_rfc3339(&text).ok()?);
        of_day.map(Self::TimeOfDay).or_else(|| local().or_else(zoned).map(Self::At))
    }
}

/// In order, from two days before `near` to one after.
fn occurrences(time: NaiveTime, near: Nanos) -> impl DoubleEndedIterator<Item = Nanos> {
    let first = Local.timestamp_nanos(near.0 as i64).date_naive() - Days::new(2);
    let on = move |day| {
        since_epoch((first + Days::new(day)).and_time(time).and_local_timezone(Local).earliest()?)
    };
    (0..4).filter_map(on)
}

impl Period {
    /// For a profile that covers that stretch of the wall clock. A time of day is the latest that the
    /// profile has reached, and the end of a period is the first after its start.
    pub fn range(self, covered: &Range<Nanos>) -> Range<Nanos> {
        let settle = |moment, pick: &dyn Fn(NaiveTime) -> Option<Nanos>| match moment {
            Moment::AfterStart(time) => Some(covered.start + time.into()),
            Moment::TimeOfDay(time) => pick(time),
            Moment::At(time) => Some(time),
        };
        let latest = |time| occurrences(time, covered.end).rfind(|&it| it <= covered.end);
        let first_after = |time, start| occurrences(time, start).find(|&it| it > start);
        let from = self.from.and_then(|it| settle(it, &latest));
        let to = |time| match from {
            Some(from) => first_after(time, from),
            None => latest(time)
                .filter(|&it| it > covered.start)
                .or_else(|| first_after(time, covered.start)),
        };
        from.unwrap_or(Nanos(0))..self.to.and_then(|it| settle(it, &to)).unwrap_or(Nanos(u64::MAX))
    }

    pub fn pinned(self, covered: &Range<Nanos>) -> Self {
        let Range { start, end } = self.range(covered);
        Self { from: self.from.map(|_| Moment::At(start)), to: self.to.map(|_| Moment::At(end)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Nanos {
        let Some(Moment::At(time)) = Moment::parse_clock(&format!("2026-06-{text}")) else {
            panic!("{text}")
        };
        time
    }

    #[test]
    fn a_time_of_day_is_the_latest_that_the_profile_has_reached() {
        let (days, minutes) = (at("01 09:00")..at("04T14:04:30"), at("04 14:03")..at("04 14:04"));
        for (covered, from, to, expected) in [
            (&days, "14:02", "14:05", at("04 14:02")..at("04 14:05")),
            (&days, "23:50", "0:10", at("03 23:50")..at("04 00:10")),
            (&days, "2026-06-02 8:00", "09:00:30", at("02 08:00")..at("02 09:00:30")),
            (&days, "", "15:00", Nanos(0)..at("03 15:00")),
            (&minutes, "", "15:00", Nanos(0)..at("04 15:00")),
        ] {
            let [from, to] = [from, to].map(Moment::parse_clock);
            assert_eq!(Period { from, to }.range(covered), expected);
        }
        assert_eq!(
            Moment::parse_clock("1970-01-01T02:00:01+02:00"),
            Some(Moment::At(Nanos(1_000_000_000)))
        );
    }
}
