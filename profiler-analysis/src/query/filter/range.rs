//! Keeps what happened in a range of time.

use super::{Filter, QueryError, Selection, values};
use crate::model::{Moment, Nanos, Period, Profile};
use crate::text::local_time;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct TimeRange {
    /// Keep what is from this time on: after the start, as in 2 or 300ms, or by the clock, as in 14:02
    #[arg(long, value_name = "TIME", value_parser = values::moment)]
    pub from: Option<Moment>,

    /// Keep what is earlier than this
    #[arg(long, value_name = "TIME", value_parser = values::moment)]
    pub to: Option<Moment>,
}

impl Filter for TimeRange {
    fn is_set(&self) -> bool {
        self.from.or(self.to).is_some()
    }

    fn narrow(&self, profile: &Profile, selection: &mut Selection) -> Result<(), QueryError> {
        let [from, to] = self.offsets(profile)?;
        if !profile.has_timestamps() {
            return Err(QueryError::NoTimestamps);
        }
        let (first, end) = (from.max(profile.info.skipped), to.min(profile.elapsed()));
        if to <= profile.info.skipped && to > from {
            return Err(QueryError::BeforeStart { to: to.seconds(), start: first.seconds() });
        } else if first >= end {
            return Err(QueryError::EmptyRange { from: from.seconds(), to: end.seconds() });
        }
        // An event can be a little older than the start, and then belongs with what follows it.
        let origin = profile.info.origin();
        let start = if from > profile.info.skipped { origin + from } else { Nanos(0) };
        selection.keep_range(start..origin + to);
        Ok(())
    }
}

impl TimeRange {
    /// From the start of the run.
    fn offsets(&self, profile: &Profile) -> Result<[Nanos; 2], QueryError> {
        let info = &profile.info;
        let is_by_clock =
            [self.from, self.to].iter().flatten().any(|it| !matches!(it, Moment::AfterStart(_)));
        if is_by_clock && info.unix_start == Nanos(0) {
            return Err(QueryError::NoWallClock);
        }
        let origin = info.unix_start - info.skipped;
        let (start, end) = (origin + info.skipped, origin + profile.elapsed());
        let range = Period { from: self.from, to: self.to }.range(&(origin..end));
        if is_by_clock && range.start.max(start) >= range.end.min(end) {
            return Err(QueryError::OutsideRecording([start, end].map(local_time)));
        }
        Ok([range.start - origin, range.end - origin])
    }
}
