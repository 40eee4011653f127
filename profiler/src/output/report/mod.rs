//! The views of `rprof report`, as rows.

mod gpu;
mod marks;
mod probes;
mod rows;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde_json::json;

pub use self::gpu::kernels;
pub use self::marks::{is_listed_span, kind_name, marks, tags_json};
pub use self::probes::{exceptions, probes};
pub use self::rows::{Column, Rows, Style, tags_text};
use crate::model::{Calls, CodeKind, Cost, GpuIdle, Id, LossKind, Nanos, Profile, SpanKind, Waker};
use crate::query::{
    FunctionId, FunctionKind, Group, NodeId, Query, QueryError, Share, Tree, Weight,
};

/// In a table, a tree leaves out nodes below this share, unless every row is asked for.
const SMALLEST_PERCENT: f64 = 0.5;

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
    /// Rows after this many need only be counted.
    pub limit: usize,
}

pub fn rows<'q>(query: &'q mut Query, request: &Request) -> Result<Rows<'q>, QueryError> {
    let is_tree = matches!(request.view, View::Tree | View::Callers);
    let weight = request.weight.unwrap_or(if is_tree {
        Weight::fullest(query.profile)
    } else {
        Weight::Cpu
    });
    let costs =
        Costs { weight, whole: weight.of(query.summary().cost), hide_small: request.hide_small };
    Ok(match request.view {
        View::Summary => summary(query),
        View::Flat => {
            let mut rows = query.flat(request.by);
            let mut calls = query.calls_by_function();
            calls.retain(|_, _| !request.by.is_of_threads());
            let mut unsampled = calls.clone();
            rows.iter().for_each(|(function, _)| _ = unsampled.remove(function));
            if request.by == Group::Function {
                query.add_counted(&mut rows, &mut calls);
            }
            rows.extend(unsampled.into_keys().map(|mark| (mark, Share::default())));
            if let Some(name) = request.function {
                let chosen =
                    query.functions.find(name, rows.iter().map(|(function, _)| *function))?;
                rows.retain(|(function, _)| chosen.contains(function));
            }
            rows.sort_by_key(|&(function, share)| {
                (costs.rank(share), query.functions.name(function), function)
            });
            costs.table(
                query,
                &[],
                rows.into_iter()
                    .map(move |(id, share)| (id, share, calls.get(&id).copied(), Vec::new())),
            )
        }
        View::Tree => {
            let mut tree = query.grouped_tree(request.threads, request.by);
            let calls = match request.by {
                Group::Process | Group::Container => FxHashMap::default(),
                _ => query.calls_in(&mut tree, request.threads),
            };
            let totals = tree.totals();
            costs.tree(query, tree, calls, move |tree, node| Share {
                own: tree.own(node),
                total: totals[node.index()],
            })
        }
        View::Callers => {
            let tree = query.callers(request.function.unwrap_or_default(), request.by)?;
            let totals = tree.totals();
            costs.tree(query, tree, FxHashMap::default(), move |_, node| totals[node.index()])
        }
        View::Lines => {
            let mut rows = query.lines(request.function)?;
            rows.sort_by_key(|(line, share)| {
                (Reverse(weight.of(share.total)), line.function, line.file, line.number)
            });
            let strings = &query.profile.strings;
            let rows = rows.into_iter().map(|(line, share)| {
                let place = vec![
                    json!(line.file.map(|it| &strings[it])),
                    json!((line.number > 0).then_some(line.number)),
                ];
                (line.function, share, None, place)
            });
            const PLACE: &[Column] =
                &[Column::new("file", "File", Style::Path), Column::new("line", "Line", Style::Id)];
            costs.table(query, PLACE, rows)
        }
        View::Threads => threads(query),
        View::Waits => waits(query)?,
        View::Marks => marks(query),
        View::Spans => marks::spans(query, is_listed_span, request.limit),
        View::Frames => marks::spans(query, |it| it.kind == SpanKind::Frame, request.limit),
        View::Logs => marks::logs(query),
        View::Counters => gpu::counters(query),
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

pub fn module_name<'a>(query: &'a Query, function: FunctionId) -> Option<&'a str> {
    let function = query.functions.get(function);
    let kernel = (function.kind == FunctionKind::Code(CodeKind::Kernel)).then_some("kernel");
    function.module.map(|module| query.profile.modules[module].file_name()).or(kernel)
}

/// The views whose rows are functions.
#[derive(Clone, Copy)]
struct Costs {
    weight: Weight,
    whole: u64,
    hide_small: bool,
}

impl Costs {
    fn rank(self, share: Share) -> Reverse<[u64; 3]> {
        Reverse([self.weight.of(share.own), self.weight.of(share.total), share.total.wall().0])
    }

    fn percent(self, cost: Cost) -> f64 {
        100.0 * self.weight.of(cost) as f64 / self.whole.max(1) as f64
    }

    fn table<'q>(
        self,
        query: &'q Query,
        extra: &[Column],
        rows: impl Iterator<Item = (FunctionId, Share, Option<Calls>, Vec<serde_json::Value>)> + 'q,
    ) -> Rows<'q> {
        let counts = if query.profile.info.has_cpu_time { Style::Hidden } else { Style::Count };
        let columns = [
            Column::new("name", "Function", Style::Name),
            Column::new("self_percent", "Self", Style::Percent),
            Column::new("total_percent", "Total", Style::Percent),
            Column::new("self_samples", "Self samples", counts),
            Column::new("samples", "Total samples", counts),
            Column::new("calls", "Calls", Style::Count),
            Column::new("self_cpu_ns", "Self CPU", Style::Time),
            Column::new("total_cpu_ns", "CPU", Style::Time),
            Column::new("self_wall_ns", "Self wall", Style::Hidden),
            Column::new("total_wall_ns", "Wall", Style::Time),
            Column::new("sleep_ns", "Sleep", Style::Time),
            Column::new("wait_ns", "Wait", Style::Time),
            Column::new("marked_ns", "In mark", Style::Time),
            Column::new("gpu_ns", "GPU", Style::Time),
            Column::new("module", "Module", Style::Path),
        ];
        let has_gpu_time = query.profile.has_gpu_time();
        let rows = rows.map(move |(function, Share { own, total }, calls, extra)| {
            let ([own_cpu, own_wall, ..], [cpu, wall, sleep, wait]) =
                (times(query.profile, own), times(query.profile, total));
            let [own_percent, percent] =
                [own, total].map(|cost| (self.percent(cost) * 1e4).round() / 1e4);
            let mut row =
                vec![json!(query.functions.name(function)), json!(own_percent), json!(percent)];
            let is_mark = query.functions.get(function).kind == FunctionKind::Mark;
            let numbers = [
                Some(own.samples),
                Some(total.samples),
                calls.map(|it| it.count),
                own_cpu,
                cpu,
                own_wall,
                wall,
                sleep,
                wait,
                calls.filter(|_| is_mark).map(|it| it.wall.0),
                has_gpu_time.then_some(total.gpu.0),
            ];
            row.extend(numbers.map(|number| json!(number)));
            row.push(json!(module_name(query, function)));
            row.extend(extra);
            row
        });
        Rows::new([&columns, extra].concat(), rows)
    }

    fn tree<'q, V: Copy + Default + PartialEq + std::ops::AddAssign + 'q>(
        self,
        query: &'q Query,
        tree: Tree<FunctionId, V>,
        calls: FxHashMap<NodeId, Calls>,
        share: impl Fn(&Tree<FunctionId, V>, NodeId) -> Share + 'q,
    ) -> Rows<'q> {
        let order = tree.depth_first(|node| {
            (
                Reverse(self.weight.of(share(&tree, node).total)),
                query.functions.name(tree.key(node)),
            )
        });
        let rows = order.into_iter().map(move |(node, depth)| {
            (tree.key(node), share(&tree, node), calls.get(&node).copied(), vec![json!(depth)])
        });
        let rows = rows.filter(move |(_, share, calls, _)| {
            !self.hide_small || calls.is_some() || self.percent(share.total) >= SMALLEST_PERCENT
        });
        self.table(query, &[Column::new("depth", "", Style::Depth)], rows)
    }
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

fn threads<'q>(query: &'q Query) -> Rows<'q> {
    let mut rows = query.threads();
    rows.sort_by_key(|row| Reverse((row.cost.cpu, row.cost.samples)));
    let columns = vec![
        Column::new("pid", "PID", Style::Id),
        Column::new("tid", "TID", Style::Id),
        Column::new("name", "Thread", Style::Name),
        Column::new("samples", "Samples", Style::Count),
        Column::new("cpu_ns", "CPU", Style::Time),
        Column::new("sleep_ns", "Sleep", Style::Time),
        Column::new("wait_ns", "Wait", Style::Time),
        Column::new("runnable_ns", "Runnable", Style::Time),
        Column::new("process", "Process", Style::Text),
        Column::new("container", "Container", Style::Text),
    ];
    let profile = query.profile;
    Rows::new(
        columns,
        rows.into_iter().map(move |row| {
            let (track, [cpu, _, sleep, wait]) =
                (profile.track(row.track), times(profile, row.cost));
            let mut values =
                Vec::from([track.pid.0, track.tid.0].map(|id| json!((id != 0).then_some(id))));
            values.push(json!(profile.strings[track.thread_name]));
            values.extend(
                [Some(row.cost.samples), cpu, sleep, wait, row.runnable.map(|it| it.0)]
                    .map(|it| json!(it)),
            );
            values.push(json!(profile.strings[track.process_name]));
            values.push(json!(track.container.map(|it| &profile.strings[it])));
            values
        }),
    )
}

pub fn waits<'q>(query: &'q mut Query) -> Result<Rows<'q>, QueryError> {
    if !query.profile.info.has_off_cpu {
        return Err(QueryError::NoOffCpu("--view waits"));
    }
    let (rows, query) = (query.waits(), &*query);
    let columns = vec![
        Column::new("wait_ns", "Wait", Style::Time),
        Column::new("tid", "TID", Style::Id),
        Column::new("thread", "Thread", Style::Text),
        Column::new("waker", "Woken by", Style::Text),
        Column::new("waker_tid", "Its TID", Style::Id),
        Column::new("name", "Waiting in", Style::Name),
    ];
    Ok(Rows::new(
        columns,
        rows.into_iter().map(move |(wait, time)| {
            let tid = |track| query.profile.track(track).tid.0;
            let waker_tid =
                if let Waker::Thread(track) = wait.waker { Some(tid(track)) } else { None };
            vec![
                json!(time.0),
                json!(tid(wait.track)),
                json!(query.thread_name(wait.track, false)),
                json!(query.waker_name(wait.waker, false)),
                json!(waker_tid),
                json!(wait.function.map(|function| query.functions.name(function))),
            ]
        }),
    ))
}
