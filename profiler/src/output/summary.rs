//! What a person reads when a recording ends.

use std::io::{self, Write};

use crate::model::Profile;
use crate::query::{CallTree, FunctionKind, Functions, Summary, flat_profile};
use crate::text::{grouped, percent, printable, shortened};

const TOP_FUNCTIONS: usize = 10;
const MAX_NAME_CHARS: usize = 100;

pub fn write(
    profile: &Profile,
    tree: &CallTree,
    functions: &mut Functions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let summary = Summary::of(profile);
    let (samples, seconds) = (summary.samples, summary.duration.seconds());
    if samples == 0 && summary.lost == 0 {
        return writeln!(
            out,
            "No samples in {seconds:.1} s: the target was asleep, blocked or gone at every tick of \
             the {} Hz clock. Record while it works, for longer, or with a higher -F.",
            profile.info.frequency
        );
    }
    writeln!(
        out,
        "{} samples in {seconds:.1} s, {} whole stacks, {} lost",
        grouped(samples),
        percent(summary.whole(), samples),
        grouped(summary.lost),
    )?;
    for (why, count) in &summary.truncated {
        writeln!(out, "  {} truncated: {}", grouped(*count), why.reason())?;
    }
    if summary.task_event_overflows > 0 {
        let times = grouped(summary.task_event_overflows);
        writeln!(out, "  {times} overflows of the buffer of mappings, forks and exits")?;
    }
    if summary.throttles > 0 {
        let times = grouped(summary.throttles);
        writeln!(out, "  the kernel paused sampling {times} times, so counts are low: lower -F")?;
    }

    writeln!(out, "\n  Self   Total  Function")?;
    let rows = flat_profile(tree, functions);
    for row in rows.iter().take(TOP_FUNCTIONS).filter(|row| row.own > 0) {
        let function = functions.get(row.function);
        let place = match function.module {
            Some(module) => profile.modules[module].file_name(),
            None if function.kind == FunctionKind::Kernel => "kernel",
            None => "no file",
        };
        writeln!(
            out,
            "{:>6}  {:>6}  {}  ({})",
            percent(row.own, samples),
            percent(row.total, samples),
            shortened(&printable(functions.name(row.function)), MAX_NAME_CHARS),
            printable(place),
        )?;
    }
    writeln!(out)
}
