//! Places `--from` and `--to` in a profile.

use super::QueryError;
use crate::model::{Moment, Nanos, Period, Profile};
use crate::text::local_time;

impl Period {
    /// From the start of the profile.
    pub fn offsets(self, profile: &Profile) -> Result<[Option<Nanos>; 2], QueryError> {
        let start = profile.info.unix_start;
        let covered = start..start + profile.duration();
        let range = self.range(&covered);
        let is_by_clock =
            [self.from, self.to].iter().flatten().any(|it| !matches!(it, Moment::AfterStart(_)));
        if is_by_clock && start == Nanos(0) {
            return Err(QueryError::NoWallClock);
        } else if is_by_clock && range.start.max(start) >= range.end.min(covered.end) {
            return Err(QueryError::OutsideRecording([covered.start, covered.end].map(local_time)));
        }
        Ok([self.from.map(|_| range.start - start), self.to.map(|_| range.end - start)])
    }
}
