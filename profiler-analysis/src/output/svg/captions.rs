//! The words above a flame graph.

use crate::model::{Measure, Measures, Nanos, RunInfo, Unit};
use crate::output::summary::while_gpu_idle;
use crate::query::{Query, Summary};
use crate::text::{self, duration, grouped, percent};

const MAX_TARGET_CHARS: usize = 70;

pub struct Captions {
    pub title: String,
    pub subtitle: String,
    /// What frames and threads are hidden.
    pub note: Option<String>,
    pub unit: String,
}

impl Captions {
    pub fn of(query: &mut Query, counted: Measure) -> Self {
        let (info, summary) = (&query.profile.info, query.summary());
        Self {
            title: title(info, &summary),
            subtitle: subtitle(info, &query.measures, &summary, counted),
            note: query.hidden_note(),
            unit: unit(&query.measures, counted),
        }
    }
}

/// What follows the number in a frame's tooltip.
pub fn unit(measures: &Measures, counted: Measure) -> String {
    match measures.unit(counted) {
        Unit::Nanoseconds => "µs".into(),
        Unit::Bytes => "bytes".into(),
        _ if counted == Measure::Samples => "samples".into(),
        _ => measures.title(counted).into(),
    }
}

pub fn target(info: &RunInfo) -> String {
    text::shortened(&text::printable(&info.target), MAX_TARGET_CHARS)
}

fn title(info: &RunInfo, summary: &Summary) -> String {
    let event = Some(&info.measures.event).filter(|it| !it.is_empty());
    let event = event.map(|it| format!(", {}", text::printable(it)));
    let rate = (info.frequency > 0).then(|| format!(", {} Hz", info.frequency)).or(event);
    let length =
        (summary.duration > Nanos(0)).then(|| format!(", {:.1} s", summary.duration.seconds()));
    [Some(target(info)), rate, length].into_iter().flatten().collect()
}

fn subtitle(info: &RunInfo, measures: &Measures, summary: &Summary, counted: Measure) -> String {
    let cost = summary.cost;
    let [cpu, sleep, wait] =
        [Measure::Cpu, Measure::Sleep, Measure::Wait].map(|it| duration(cost.time(it)));
    let amount = match counted {
        Measure::Samples => format!(
            "{} samples, {} whole stacks",
            grouped(cost.samples()),
            percent(summary.whole(), cost.samples())
        ),
        Measure::Wall if measures.has(Measure::Wait) => {
            let queued = measures.amount(Measure::Runnable, cost);
            let queued = queued.map(|it| format!(", {} queued for a CPU", duration(Nanos(it))));
            let queued = queued.unwrap_or_default();
            format!("Wall time: {cpu} on a CPU, {sleep} asleep, {wait} waiting{queued}")
        }
        Measure::OffCpu => format!("Off-CPU time: {sleep} asleep, {wait} waiting"),
        Measure::Gpu => {
            format!("GPU time: {} of kernels and copies", duration(cost.time(counted)))
        }
        _ => measures.in_words(counted, cost.get(counted)),
    };
    let idle = while_gpu_idle(info).unwrap_or_default();
    let lost = if measures.has_real_samples() {
        format!(", {} lost", grouped(summary.lost))
    } else {
        String::new()
    };
    let flaw = info.flaws.first().map(|flaw| {
        format!(". Note: {}.", text::shortened(&text::printable(flaw), MAX_TARGET_CHARS))
    });
    format!("{amount}{idle}{lost}{}", flaw.unwrap_or_default())
}
