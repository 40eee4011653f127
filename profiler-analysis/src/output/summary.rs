//! What stands above a report or a closing summary.

use std::io::{self, Write};

use crate::model::{Cost, GpuIdle, LATE_PROBES, LossKind, Measure, Nanos, RunInfo};
use crate::query::Query;
use crate::text::{duration, grouped, percent};

/// How much there is, and everything that was cut or lost.
pub struct Heading {
    pub totals: String,
    pub troubles: Vec<String>,
    /// Something was lost, or over 1% of the stacks were cut.
    pub is_flawed: bool,
    /// The profile's other measures, if it has any.
    pub times: Option<String>,
    pub heap: Option<String>,
}

/// To follow an amount.
pub fn while_gpu_idle(info: &RunInfo) -> Option<&'static str> {
    info.gpu_idle.map(|source| match source {
        GpuIdle::BetweenKernels => " while no kernel ran",
        GpuIdle::BetweenSpans => " while the GPU was in no span",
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
    match summary.duration.seconds() {
        0.0 => {}
        seconds @ ..10_000.0 => totals += &format!(" in {seconds:.1} s"),
        _ => totals += &format!(" in {}", duration(summary.duration)),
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
        (
            LossKind::Allocations,
            "sampled allocations were lost, so memory is low: raise --heap-interval",
        ),
        (
            LossKind::Frees,
            "frees were lost, so some freed memory counts as live: raise --heap-interval",
        ),
        (
            LossKind::HeapThinnings,
            "× the table of live blocks was thinned, so live memory is less exact",
        ),
        (LossKind::NewCpus, "× a CPU came online, and ran unsampled for a while"),
    ];
    let losses = losses.map(|(kind, what)| (profile.lost(kind), what)).into_iter();
    let losses =
        losses.filter(|it| it.0 > 0).map(|(count, what)| format!("{} {what}", grouped(count)));
    let unknown = Some(profile.lost(LossKind::GpuTime)).filter(|&it| it > 0).map(|nanos| {
        let time = crate::text::duration(crate::model::Nanos(nanos));
        format!("launches have no records, so for {time} it is unknown whether the GPU was idle")
    });
    let burden = query.probe_warning(cost.time(Measure::Cpu));
    Heading {
        is_flawed: burden.is_some()
            || LossKind::ALL.iter().any(|&kind| profile.lost(kind) > 0)
            || cost.samples() - summary.whole() > cost.samples() / 100,
        totals,
        troubles: cuts
            .chain(losses)
            .chain(unknown)
            .chain(burden.map(|it| format!("warning: {it}")))
            .chain(query.untimed_warning())
            .chain(query.throttling_warnings())
            .chain(query.stolen_time_note())
            .collect(),
        times: other_measures(query, [cost, query.idle_cost()].into_iter().sum()),
        heap: super::memory::totals(query, cost),
    }
}

fn other_measures(query: &Query, cost: Cost) -> Option<String> {
    let measures = &query.measures;
    if !measures.has(Measure::Wait) {
        let is_told_apart = |it| measures.has_recorded_heap() && Measure::HEAP.contains(&it);
        let others = measures.menu().filter(|&it| it != measures.main && !is_told_apart(it));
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
    let gpu = measures.amount(Measure::Gpu, cost).map(Nanos);
    let gpu = gpu.map(|it| format!("; {} on a GPU", duration(it))).unwrap_or_default();
    Some(format!("All threads: {on_cpu}{sleep} asleep, {wait} waiting{queued}{gpu}"))
}

pub fn write_heading(query: &Query, out: &mut dyn Write) -> io::Result<()> {
    let Heading { totals, troubles, times, heap, .. } = heading(query);
    writeln!(out, "{totals}")?;
    troubles.iter().try_for_each(|trouble| writeln!(out, "  {trouble}"))?;
    times.iter().chain(&heap).try_for_each(|line| writeln!(out, "{line}"))
}
