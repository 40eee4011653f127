//! What a person reads when a recording ends, and above a report.

use std::io::{self, Write};

use super::report::{self, module_name};
use crate::model::{LossKind, Nanos};
use crate::query::{Group, Query};
use crate::text::{duration, grouped, percent, printable, shortened};

const TOP_FUNCTIONS: usize = 10;
const TOP_WAITS: usize = 5;
const TOP_MARKS: usize = 5;
const MAX_NAME_CHARS: usize = 100;

/// How much there is, and everything that was cut or lost.
pub fn write_heading(query: &Query, out: &mut dyn Write) -> io::Result<()> {
    let (summary, profile) = (query.summary(), query.profile);
    let cost = summary.cost;
    write!(out, "{} samples", grouped(cost.samples))?;
    if !profile.info.event.is_empty() {
        write!(out, " of {}", printable(&profile.info.event))?;
    }
    if summary.duration > Nanos(0) {
        write!(out, " in {:.1} s", summary.duration.seconds())?;
    }
    // Only rprof says of every stack whether it is whole.
    if cost.samples > 0 && (profile.info.engine == "bpf" || !summary.truncated.is_empty()) {
        write!(out, ", {} whole stacks", percent(summary.whole(), cost.samples))?;
    }
    writeln!(out, ", {} lost", grouped(summary.lost))?;
    for (why, count) in &summary.truncated {
        writeln!(out, "  {} truncated: {}", grouped(*count), why.reason())?;
    }
    let troubles = [
        (LossKind::TaskEvents, "overflows of the buffer of mappings, forks and exits"),
        (LossKind::Scheduling, "scheduler events were dropped, so some off-CPU time is missing"),
        (LossKind::Marks, "marks were lost, so calls are low and some spans are cut"),
        (LossKind::Throttles, "pauses in sampling by the kernel, so counts are low: lower -F"),
    ];
    for (kind, what) in troubles.into_iter().filter(|(kind, _)| profile.lost(*kind) > 0) {
        writeln!(out, "  {} {what}", grouped(profile.lost(kind)))?;
    }
    if profile.info.has_off_cpu {
        let [cpu, sleep, wait] = [cost.cpu, cost.sleep, cost.wait].map(duration);
        writeln!(out, "All threads: {cpu} on a CPU, {sleep} asleep, {wait} waiting")?;
    }
    Ok(())
}

pub fn write_closing(query: &mut Query, out: &mut dyn Write) -> io::Result<()> {
    let summary = query.summary();
    let has_marks = query.profile.spans().next().is_some();
    if summary.cost.is_zero() && summary.lost == 0 && !has_marks {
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
    rows.retain(|(_, share)| share.own.samples > 0);
    rows.sort_by_key(|&(id, share)| {
        (std::cmp::Reverse(share.own.samples), query.functions.name(id))
    });
    if !rows.is_empty() {
        writeln!(out, "\n  Self   Total  Function")?;
    }
    for (function, share) in rows.into_iter().take(TOP_FUNCTIONS) {
        let [own, total] =
            [share.own, share.total].map(|it| percent(it.samples, summary.cost.samples));
        let name = shortened(&printable(query.functions.name(function)), MAX_NAME_CHARS);
        let module = module_name(query, function).map(|it| format!("  ({})", printable(it)));
        writeln!(out, "{own:>6}  {total:>6}  {name}{}", module.unwrap_or_default())?;
    }
    if let Some(waits) = report::waits(query).ok().filter(|_| summary.cost.wait > Nanos(0)) {
        writeln!(out)?;
        waits.write_table(TOP_WAITS, out)?;
    }
    if has_marks {
        writeln!(out)?;
        report::marks(query).write_table(TOP_MARKS, out)?;
    }
    writeln!(out)
}
