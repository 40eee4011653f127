//! The web viewer: its files, and the JSON that it draws. The page computes nothing of its own.
//!
//! Times in that JSON are milliseconds from the start of the run.

pub mod assets;
mod baseline;
pub mod chart;
pub mod events;
pub mod lengths;
mod offline;
mod outline;
pub mod source;
pub mod table;
pub mod timeline;

use clap::ValueEnum;
use clap::builder::PossibleValue;
use serde_json::{Value, json};

pub use self::offline::write;
pub use self::outline::{Detail, Outline, TreeKind, TreeShape};
use super::report::is_listed_span;
use super::summary::{self, Heading};
use crate::model::{Measure, Nanos, Owner, Profile, SpanKind, span_flag};
use crate::query::{Query, Show};
use crate::text::printable;

fn millis(time: Nanos) -> f64 {
    time.0 as f64 / 1e6
}

/// A moment on the profile's clock, as the page has it. A repaired span can begin before the run.
fn since_origin(profile: &Profile, time: Nanos) -> f64 {
    time.0.wrapping_sub(profile.info.origin().0) as i64 as f64 / 1e6
}

/// What there is to look at. The profile holds nothing from before `first`.
pub fn status(profile: &Profile, first: Nanos, notices: &[String]) -> Value {
    let (info, chunks) = (&profile.info, || profile.chunks.iter());
    let has_span = |kind| profile.spans().any(|span| span.kind == kind);
    let has_throws = profile.spans().any(|span| span.has(span_flag::THROW));
    let measures = profile.measures();
    let [has_off_cpu, has_gpu_time] = [Measure::Wait, Measure::Gpu].map(|it| measures.has(it));
    let weight = |it: Measure| json!({"name": it.name(), "title": measures.title(it)});
    let tables = [
        ("waits", has_off_cpu),
        ("wait-paths", has_off_cpu),
        ("marks", profile.spans().any(|span| span.kind.is_mark())),
        ("kernels", profile.spans().any(|span| span.kind.is_launched())),
        ("spans", profile.spans().any(is_listed_span)),
        ("frames", has_span(SpanKind::Frame)),
        ("probes", profile.probe_hits().next().is_some()),
        ("exceptions", has_throws),
        ("throws", has_throws),
        ("logs", chunks().any(|chunk| !chunk.logs.is_empty())),
        ("counters", chunks().any(|chunk| !chunk.readings.is_empty())),
    ];
    json!({
        "target": printable(&info.target),
        "run": info.unix_start.0.to_string(),
        "unixOrigin": (info.unix_start > Nanos(0)).then(|| millis(info.unix_start - info.skipped)),
        "from": millis(first.max(info.skipped)),
        "to": millis(profile.elapsed()),
        "frequency": info.frequency,
        "hasTimes": profile.has_timestamps(),
        "hasOffCpu": has_off_cpu,
        "hasGpuTime": has_gpu_time,
        "hasGpu": has_gpu_time || profile.series.iter().any(|(_, it)| it.owner == Owner::Device),
        "weights": Vec::from_iter(measures.menu().map(weight)),
        "tableWeight": measures.weight(None).name(),
        "treeWeight": measures.weight_of_tree(None).name(),
        "tables": Vec::from_iter(tables.iter().filter(|it| it.1).map(|it| it.0)),
        "notices": Vec::from_iter(info.flaws.iter().chain(notices).map(|it| printable(it))),
    })
}

/// Adds to a status how the page starts.
pub fn add_show(status: &mut Value, show: &Show) {
    status["show"] = json!(show.frames.to_possible_value().as_ref().map(PossibleValue::get_name));
    status["hidesIdle"] = json!(show.hides_idle);
}

/// How much a view stands on, and what of that was cut, lost or hidden.
fn basis(query: &mut Query, has_stacks: bool) -> Value {
    let Heading { totals, troubles, is_flawed, times, heap } = summary::heading(query);
    let times = times.into_iter().chain(heap).reduce(|times, heap| format!("{times}. {heap}"));
    let hidden = has_stacks.then(|| query.hidden()).flatten().map(|(what, _)| what);
    let (whole, measures) = (query.whole(), &query.measures);
    let present = measures.menu().filter(|&it| whole.get(it) > 0).map(Measure::name);
    json!({
        "totals": totals,
        "troubles": troubles,
        "isFlawed": is_flawed,
        "times": times,
        "hidden": hidden,
        "matched": null,
        "weights": Vec::from_iter(present),
        "hasIdle": !query.idle_cost().is_zero(),
    })
}
