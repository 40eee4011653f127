//! What a person reads when a recording ends, and above a report.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::report;
use crate::model::{
    CodeKind, Cost, GpuIdle, LATE_PROBES, LossKind, Measure, Nanos, ProbeKind, RunInfo, Span,
    span_flag,
};
use crate::query::{FunctionId, FunctionKind, Group, Query, Share, abbreviated_apart};
use crate::text::{duration, grouped, percent, printable};

const TOP_FUNCTIONS: usize = 10;
const TOP_WAITS: usize = 5;
const TOP_MARKS: usize = 5;
const FEWEST_FOR_ADVICE: u64 = 100;
const MAX_NAME_CHARS: usize = 80;

/// How much there is, and everything that was cut or lost.
pub struct Heading {
    pub totals: String,
    pub troubles: Vec<String>,
    /// Something was lost, or over 1% of the stacks were cut.
    pub is_flawed: bool,
    /// The profile's other measures, if it has any.
    pub times: Option<String>,
}

/// To follow an amount.
pub fn while_gpu_idle(info: &RunInfo) -> Option<&'static str> {
    info.gpu_idle.map(|source| match source {
        GpuIdle::BetweenKernels => " while no kernel ran",
        GpuIdle::Coarse => " while the GPU was idle (coarse: by its utilisation)",
    })
}

pub fn heading(query: &Query) -> Heading {
    let (summary, profile) = (query.summary(), query.profile);
    let (cost, measures) = (summary.cost, &query.measures);
    let in_words = |measure| measures.in_words(measure, cost.get(measure));
    let mut totals = match (query.counted_for(measures.main), measures.has_real_samples()) {
        (Measure::Samples, _) => in_words(Measure::Samples),
        (main, true) => format!("{}, from {} samples", in_words(main), grouped(cost.samples())),
        (main, false) => in_words(main),
    };
    if summary.duration > Nanos(0) {
        totals += &format!(" in {:.1} s", summary.duration.seconds());
    }
    totals.extend(while_gpu_idle(&profile.info));
    // Only rprof says of every stack whether it is whole.
    if cost.samples() > 0
        && (matches!(&*profile.info.engine, "bpf" | "perf") || !summary.truncated.is_empty())
    {
        totals += &format!(", {} whole stacks", percent(summary.whole(), cost.samples()));
    }
    if measures.has_real_samples() {
        totals += &format!(", {} lost", grouped(summary.lost));
    }

    let cuts = summary.truncated.iter();
    let cuts = cuts.map(|(why, count)| format!("{} truncated: {}", grouped(*count), why.reason()));
    let losses = [
        (LossKind::TaskEvents, "overflows of the buffer of mappings, forks and exits"),
        (LossKind::Scheduling, "scheduler events were dropped, so some off-CPU time is missing"),
        (LossKind::Marks, "marks were lost, so calls are low and some spans are cut"),
        (LossKind::Probes, "hits of probes were lost, so some calls are untimed or uncounted"),
        (LossKind::LateProbes, &format!("× {LATE_PROBES}")),
        (LossKind::Throttles, "pauses in sampling by the kernel, so counts are low: lower -F"),
        (LossKind::Readings, "readings of counters failed"),
        (LossKind::GpuWork, "records of GPU work were lost, so its time is low"),
        (LossKind::NewCpus, "× a CPU came online, and ran unsampled for a while"),
    ];
    let losses = losses.map(|(kind, what)| (profile.lost(kind), what)).into_iter();
    let losses =
        losses.filter(|it| it.0 > 0).map(|(count, what)| format!("{} {what}", grouped(count)));
    let burden = query.probe_warning(cost.time(Measure::Cpu));
    Heading {
        is_flawed: burden.is_some()
            || LossKind::ALL.iter().any(|&kind| profile.lost(kind) > 0)
            || cost.samples() - summary.whole() > cost.samples() / 100,
        totals,
        troubles: cuts
            .chain(losses)
            .chain(burden.map(|it| format!("warning: {it}")))
            .chain(query.untimed_warning())
            .chain(query.throttling_warnings())
            .collect(),
        times: other_measures(query, cost),
    }
}

fn other_measures(query: &Query, cost: Cost) -> Option<String> {
    let measures = &query.measures;
    if !measures.has(Measure::Wait) {
        let others = measures.menu().filter(|&it| it != measures.main);
        let others = Vec::from_iter(others.map(|it| measures.in_words(it, cost.get(it))));
        return (!others.is_empty()).then(|| format!("Also {}", others.join(", ")));
    }
    let [cpu, sleep, wait] =
        [Measure::Cpu, Measure::Sleep, Measure::Wait].map(|it| duration(cost.time(it)));
    let on_cpu =
        if measures.has(Measure::Cpu) { format!("{cpu} on a CPU, ") } else { String::new() };
    let of_threads = query.profile.chunks.iter().flat_map(|chunk| &chunk.thread_times);
    let runnable = measures.amount(Measure::Runnable, cost).map(Nanos);
    let runnable = runnable.or_else(|| of_threads.map(|it| it.runnable).reduce(|a, b| a + b));
    let queued =
        runnable.map(|it| format!(", {} queued for a CPU", duration(it))).unwrap_or_default();
    Some(format!("All threads: {on_cpu}{sleep} asleep, {wait} waiting{queued}"))
}

pub fn write_heading(query: &Query, out: &mut dyn Write) -> io::Result<()> {
    let Heading { totals, troubles, times, .. } = heading(query);
    writeln!(out, "{totals}")?;
    troubles.iter().try_for_each(|trouble| writeln!(out, "  {trouble}"))?;
    times.iter().try_for_each(|times| writeln!(out, "{times}"))
}

pub fn write_closing(query: &mut Query, out: &mut dyn Write) -> io::Result<()> {
    let summary = query.summary();
    let has_span = |is_wanted: fn(&Span) -> bool| query.profile.spans().any(is_wanted);
    let has_marks =
        has_span(|it| it.kind.is_mark() && !it.has(span_flag::PROBED | span_flag::THROW));
    let has_kernels = has_span(|it| !it.kind.is_mark());
    let has_throws = has_span(|it| it.has(span_flag::THROW));
    let has_probes = query.profile.probe_hits().any(|it| it.kind != ProbeKind::Support);
    let is_empty =
        summary.cost.is_zero() && !(has_marks || has_kernels || has_throws || has_probes);
    if is_empty && summary.lost == 0 && query.measures.has(Measure::Cpu) {
        return writeln!(
            out,
            "No samples in {:.1} s: the target was asleep, blocked or gone at every tick of the \
             {} Hz clock. Record while it works, or add --off-cpu to see what it waits for.",
            summary.duration.seconds(),
            query.profile.info.frequency
        );
    }
    write_heading(query, out)?;

    let mut rows = query.flat(Group::Function);
    rows.retain(|(_, share)| share.own.samples() > 0);
    rows.sort_by_key(|&(id, share)| {
        (std::cmp::Reverse(share.own.samples()), query.functions.name(id))
    });
    if !rows.is_empty() {
        writeln!(out, "\n  Self   Total  Function")?;
    }
    let labels =
        rows.iter().take(TOP_FUNCTIONS).map(|&(id, _)| printable(&query.label(id)).into_owned());
    for (&(function, share), name) in
        rows.iter().zip(abbreviated_apart(&Vec::from_iter(labels), MAX_NAME_CHARS))
    {
        let [own, total] =
            [share.own, share.total].map(|it| percent(it.samples(), summary.cost.samples()));
        let module = query.module_name(function).filter(|it| {
            !query.functions.is_unnamed(query.profile, function)
                && !name.ends_with(&format!("{it})"))
        });
        let module = module.map(|it| format!("  ({})", printable(it)));
        writeln!(out, "{own:>6}  {total:>6}  {name}{}", module.unwrap_or_default())?;
    }
    write_advice(query, &rows, summary.cost.samples(), out)?;
    if let Some(waits) = report::wait_paths(query).ok().filter(|_| summary.cost[Measure::Wait] > 0)
    {
        writeln!(out)?;
        waits.write_table(TOP_WAITS, out)?;
    }
    if has_marks {
        writeln!(out)?;
        report::marks(query).write_table(TOP_MARKS, out)?;
    }
    if has_kernels {
        writeln!(out)?;
        report::kernels(query).write_table(TOP_MARKS, out)?;
    }
    if has_probes {
        writeln!(out)?;
        report::probes(query).write_table(TOP_FUNCTIONS, out)?;
    }
    if has_throws {
        writeln!(out)?;
        report::exceptions(query).write_table(TOP_FUNCTIONS, out)?;
    }
    writeln!(out)
}

/// What would make the list of functions say more.
fn write_advice(
    query: &Query,
    rows: &[(FunctionId, Share)],
    samples: u64,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut in_kernel, mut unnamed) = (0, BTreeMap::<&str, u64>::new());
    for &(function, share) in rows {
        if query.functions.get(function).kind == FunctionKind::Code(CodeKind::Kernel) {
            in_kernel += share.own.samples();
        } else if query.functions.is_unnamed(query.profile, function) {
            *unnamed.entry(query.module_name(function).unwrap_or_default()).or_default() +=
                share.own.samples();
        }
    }
    if samples < FEWEST_FOR_ADVICE {
        return Ok(());
    }
    if in_kernel > samples / 3 {
        let share = percent(in_kernel, samples);
        writeln!(
            out,
            "{share} is in the kernel. `rprof report --no-kernel` charges it to its callers."
        )?;
    }
    match unnamed.into_iter().max_by_key(|it| it.1).filter(|it| it.1 > samples / 20) {
        Some((file, count)) => writeln!(
            out,
            "{} has no name in {}. Install its debug symbols, or see --debug-dir.",
            percent(count, samples),
            printable(file)
        ),
        None => Ok(()),
    }
}
