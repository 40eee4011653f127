//! The views of `rprof report`, as rows.

mod blame;
mod containers;
mod counters;
mod functions;
mod gpu;
mod marks;
pub(super) mod measures;
mod probes;
mod processes;
mod rows;
mod table;
mod threads;

use serde_json::json;

pub use self::functions::line_rows;
pub use self::gpu::kernels;
pub use self::marks::{is_listed_span, kind_name, marks, spans, tags_json};
pub use self::probes::{exceptions, probes};
pub use self::rows::{Column, Rows, Style, tags_text};
pub use self::table::abbreviations;
pub use self::threads::wait_paths;
use crate::model::{GpuIdle, LossKind, Measure, SpanKind, Unit};
use crate::query::{Group, Query, QueryError, abbreviated_apart};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum View {
    /// How much was recorded, and how much was cut or lost
    Summary,
    /// Each function, with recursion counted once
    Flat,
    /// The calling-context tree
    Tree,
    /// Who calls --function, and who calls them
    Callers,
    /// What --function calls, and what they call
    Callees,
    /// The hottest source lines, of --function or of everything
    Lines,
    /// Each thread's CPU, sleep, wait and runnable time
    Threads,
    /// Where threads waited, and which thread ended each wait
    Waits,
    /// The chains of calls in which threads waited, summed over threads
    WaitPaths,
    /// Each mark's exact calls, total time and percentiles
    Marks,
    /// The slowest single spans, with their tags
    Spans,
    /// The slowest frames
    Frames,
    /// The text that programs logged through marks
    Logs,
    /// The least, mean, most and last value of each counter and property
    Counters,
    /// Each CUDA kernel's and copy's launches and GPU time, and where they came from
    Kernels,
    /// Each probed function's exact calls, and its gross, injected and net time
    Probes,
    /// C++ throws and Rust panics by type, with and without subclasses
    Exceptions,
    /// The stacks that threw
    Throws,
    /// Each process, with its command line
    Processes,
}

impl View {
    /// Whether it goes by when each sample was taken.
    pub fn needs_times(self) -> bool {
        matches!(self, Self::Spans | Self::Frames)
    }

    /// Whether it can be drawn from CPU samples alone.
    pub fn needs_only_samples(self) -> bool {
        use View::{Callees, Callers, Flat, Lines, Processes, Summary, Threads, Tree};
        matches!(self, Flat | Tree | Callers | Callees | Lines | Threads | Processes | Summary)
    }

    /// Whether hidden frames or idle threads make a difference to it.
    pub fn has_stacks(self) -> bool {
        !matches!(self, Self::Marks | Self::Frames | Self::Logs | Self::Counters | Self::Probes)
    }
}

/// What the rows of the flat view and of lines are ordered by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Sort {
    /// What each took itself
    #[value(name = "self")]
    Own,
    /// With all that it called
    Total,
}

pub struct Request<'a> {
    pub view: View,
    pub by: Group,
    pub function: Option<&'a str>,
    pub threads: bool,
    pub weight: Option<Measure>,
    /// By default functions go by their own cost, and lines by their total.
    pub sort: Option<Sort>,
    pub hide_small: bool,
    /// It is for people, and not for JSON or CSV.
    pub is_table: bool,
    /// Rows after this many need only be counted.
    pub limit: usize,
}

pub fn rows<'q>(query: &'q mut Query, request: &Request) -> Result<Rows<'q>, QueryError> {
    Ok(match request.view {
        View::Summary => summary(query),
        View::Flat => functions::flat(query, request)?,
        View::Tree => functions::tree(query, request),
        View::Callers => functions::callers(query, request)?,
        View::Callees => functions::callees(query, request)?,
        View::Lines => functions::lines(query, request)?,
        View::Threads => threads::threads(query),
        View::Processes => processes::processes(query, request),
        View::Waits => threads::waits(query)?,
        View::WaitPaths => wait_paths(query)?,
        View::Marks => marks(query),
        View::Spans => marks::spans(query, is_listed_span, request.limit),
        View::Frames => marks::spans(query, |it| it.kind == SpanKind::Frame, request.limit),
        View::Logs => marks::logs(query),
        View::Counters => counters::counters(query, request.is_table),
        View::Kernels => kernels(query),
        View::Probes => probes(query),
        View::Exceptions => exceptions(query),
        View::Throws => probes::throws(query, request.is_table),
    })
}

/// For people, if `--function` was not simply the name of one function.
pub fn matched_in_words(wanted: &str, matched: &[String]) -> Option<String> {
    const MOST_LISTED: usize = 5;
    let listed = abbreviated_apart(&matched[..matched.len().min(MOST_LISTED)], 80).join(", ");
    let more = if matched.len() > MOST_LISTED { ", …" } else { "" };
    match matched {
        [] => None,
        [only] => (only != wanted).then(|| format!("`{wanted}` is {listed}")),
        _ => Some(format!(
            "`{wanted}` matches {} functions, shown apart: {listed}{more}",
            matched.len()
        )),
    }
}

fn summary<'q>(query: &Query) -> Rows<'q> {
    let (summary, info) = (query.summary(), &query.profile.info);
    let (measures, samples) = (&query.measures, summary.cost.samples());
    // JSON has counts with their fractions.
    let unit = Some(measures.unit(measures.main))
        .filter(|&it| it != Unit::Millionths)
        .unwrap_or(Unit::Count)
        .name();
    let fields = [
        (
            Column::new("duration_ns", "Duration", Style::Time),
            json!(Some(summary.duration.0).filter(|&it| it > 0)),
        ),
        (Column::new("truncated", "Truncated", Style::Count), json!(samples - summary.whole())),
        (Column::new("lost", "Lost", Style::Count), json!(summary.lost)),
        (
            Column::new("marks_lost", "Marks lost", Style::CountIfAny),
            json!(query.profile.lost(LossKind::Marks)),
        ),
        (
            Column::new("gpu_lost", "GPU work lost", Style::CountIfAny),
            json!(query.profile.lost(LossKind::GpuWork)),
        ),
        (Column::new("gpu_idle", "GPU idle", Style::Text), json!(info.gpu_idle.map(GpuIdle::name))),
        (
            Column::new("frequency", "Hz", Style::Count),
            json!(Some(info.frequency).filter(|&it| it > 0)),
        ),
        (Column::new("engine", "Engine", Style::Text), json!(info.engine)),
        (Column::new("target", "Target", Style::Name), json!(info.target)),
        (
            Column::new("from_ns", "From", Style::Time),
            json!(Some(info.skipped.0).filter(|&it| it > 0)),
        ),
        (Column::new("measure", "", Style::Hidden), json!(measures.title(measures.main))),
        (Column::new("unit", "", Style::Hidden), json!(unit)),
    ];
    let of_measures =
        measures::overall_columns(measures).zip(measures::overall_values(measures, summary.cost));
    let (columns, row): (Vec<_>, Vec<_>) = fields.into_iter().chain(of_measures).unzip();
    Rows::new(columns, std::iter::once(row)).led_by(
        "duration_ns samples truncated lost marks_lost cpu_ns sleep_ns wait_ns gpu_ns gpu_lost \
         gpu_idle frequency engine target",
    )
}
