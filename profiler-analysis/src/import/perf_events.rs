//! The events that perf samples on. Each counts a different thing, so one of a file's is read.

use super::{Options, Problem};
use crate::model::{ForeignMeasure, Measure, Profile, Unit};
use crate::text::{grouped, printable};

pub(super) const UNNAMED: &str = "samples";

/// Only the period of a clock is a time.
pub fn is_clock(event: &str) -> bool {
    event.starts_with("cpu-clock") || event.starts_with("task-clock")
}

/// `cycles` means `cycles:ppp` and `cycles/period=99/` too.
pub fn is_called(event: &str, asked: &str) -> bool {
    event.strip_prefix(asked).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
}

/// `counts` has the samples of each event.
fn all_but(event: &str, counts: &[(&str, u64)]) -> String {
    let others = counts.iter().filter(|it| it.0 != event);
    Vec::from_iter(others.map(|(name, count)| format!("{} ({})", printable(name), grouped(*count))))
        .join(", ")
}

pub fn no_such_event(asked: &str, counts: &[(&str, u64)]) -> Problem {
    Problem::NoSuchEvent { asked: asked.into(), present: all_but(asked, counts) }
}

pub fn choice_notice(event: &str, counts: &[(&str, u64)]) -> Option<String> {
    let others = Some(all_but(event, counts)).filter(|it| !it.is_empty())?;
    Some(format!(
        "read the samples of {}, and not those of {others}; choose with --event",
        printable(event)
    ))
}

/// perf varies the period to hold its rate, so a sample counts for its period and not for one.
pub fn set_measures(profile: &mut Profile, event: &str, has_periods: bool, options: &Options) {
    let measures = &mut profile.info.measures;
    if is_clock(event) && has_periods {
        measures.add_main(Measure::Cpu);
    } else if !is_clock(event) && event != UNNAMED {
        measures.event = event.split_once(":p").map_or(event, |(name, _)| name).into();
        if has_periods && options.frequency.is_none() {
            let name = measures.event.clone();
            measures.foreign = Some(ForeignMeasure { name, unit: Unit::Count, is_sampled: true });
            measures.add_main(Measure::Foreign);
        }
    }
}
