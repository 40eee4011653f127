//! Says when the samples of a target that switches very often disagree with the kernel's count.

use super::Query;
use crate::model::{Measure, Nanos, Owner, target_series};
use crate::text::duration;

/// With fewer switches in a second of CPU time, a tick seldom meets one.
const LEAST_RATE: f64 = 10_000.0;
/// With less CPU time, chance alone could make the difference.
const FEWEST_SAMPLES: f64 = 900.0;
const NOTABLE: f64 = 0.1;

impl Query<'_> {
    /// Only for a whole recording, since filters do not divide the counters.
    pub fn sample_bias_note(&self) -> Option<String> {
        let profile = self.profile;
        let (mut counted, mut switches) = (0.0, 0.0);
        for piece in super::counters::pieces(profile) {
            let series = &profile.series[piece.series];
            let amount = piece.level * (piece.times.end - piece.times.start).seconds();
            match (series.owner, &*profile.strings[series.group], &*profile.strings[series.name]) {
                (Owner::Process, target_series::GROUP, target_series::CPU_TIME) => {
                    counted += amount
                }
                (Owner::Process, target_series::GROUP, target_series::SWITCHES) => {
                    switches += amount
                }
                _ => {}
            }
        }
        let summary = self.summary();
        let sampled = summary.cost.time(Measure::Cpu) + self.idle_cost().time(Measure::Cpu);
        let is_biased = self.measures.has(Measure::Cpu)
            && summary.lost == 0
            && counted * f64::from(profile.info.frequency) >= FEWEST_SAMPLES
            && switches >= LEAST_RATE * counted
            && (sampled.seconds() - counted).abs() > NOTABLE * counted;
        is_biased.then(|| {
            format!(
                "the samples make {} of CPU time, and the kernel counted {}: they are rough for threads \
                 that switch this often",
                duration(sampled),
                duration(Nanos((counted * 1e9) as u64))
            )
        })
    }
}
