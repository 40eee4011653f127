//! The views of `rprof report`, as rows.

mod counters;
mod functions;
mod gpu;
mod marks;
mod probes;
mod rows;
mod threads;

use serde_json::json;

pub use self::functions::module_name;
pub use self::gpu::kernels;
pub use self::marks::{is_listed_span, kind_name, marks, tags_json};
pub use self::probes::{exceptions, probes};
pub use self::rows::{Column, Rows, Style, tags_text};
pub use self::threads::wait_paths;
use crate::model::{Cost, GpuIdle, LossKind, Nanos, Profile, SpanKind};
use crate::query::{Group, Query, QueryError, Weight};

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
}

pub struct Request<'a> {
    pub view: View,
    pub by: Group,
    pub function: Option<&'a str>,
    pub threads: bool,
    pub weight: Option<Weight>,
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
        View::Lines => functions::lines(query, request)?,
        View::Threads => threads::threads(query),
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
        View::Throws => probes::throws(query),
    })
}

/// CPU time, and the times that need `--off-cpu`. What was not measured is absent, not 0.
fn times(profile: &Profile, cost: Cost) -> [Option<u64>; 4] {
    let off_cpu = |time: Nanos| profile.info.has_off_cpu.then_some(time.0);
    [
        profile.info.has_cpu_time.then_some(cost.cpu.0),
        off_cpu(cost.wall()),
        off_cpu(cost.sleep),
        off_cpu(cost.wait),
    ]
}

fn summary<'q>(query: &Query) -> Rows<'q> {
    let (summary, info) = (query.summary(), &query.profile.info);
    let [cpu, _, sleep, wait] = times(query.profile, summary.cost);
    let fields = [
        (
            Column::new("duration_ns", "Duration", Style::Time),
            json!(Some(summary.duration.0).filter(|&it| it > 0)),
        ),
        (Column::new("samples", "Samples", Style::Count), json!(summary.cost.samples)),
        (
            Column::new("truncated", "Truncated", Style::Count),
            json!(summary.cost.samples - summary.whole()),
        ),
        (Column::new("lost", "Lost", Style::Count), json!(summary.lost)),
        (
            Column::new("marks_lost", "Marks lost", Style::CountIfAny),
            json!(query.profile.lost(LossKind::Marks)),
        ),
        (Column::new("cpu_ns", "CPU", Style::Time), json!(cpu)),
        (Column::new("sleep_ns", "Sleep", Style::Time), json!(sleep)),
        (Column::new("wait_ns", "Wait", Style::Time), json!(wait)),
        (
            Column::new("gpu_ns", "GPU", Style::Time),
            json!(Some(summary.cost.gpu.0).filter(|&it| it > 0)),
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
    ];
    let (columns, row): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    Rows::new(columns, std::iter::once(row))
}
