//! A comparison, as tables, JSON and a red and blue flame graph.

use std::io::{self, Write};

use serde_json::json;

use super::folded::{Counts, Folded, count_of};
use super::report::{Column, Rows, Style};
use super::svg::{self, Captions};
use super::{Format, Shape};
use crate::model::{Measure, Unit};
use crate::query::Query;
use crate::query::diff::{Change, Diff, Scale};
use crate::text::grouped;

pub const FORMATS: &[Format] = &[Format::Svg, Format::Folded];
const USUAL_ROWS: usize = 15;

fn amount(scale: &Scale, value: f64) -> String {
    let amount = scale.unit.text(value.abs().round() as u64);
    let amount = match scale.unit {
        Unit::Nanoseconds | Unit::Bytes => format!("{amount} of {}", scale.title),
        Unit::Count | Unit::Millionths => format!("{amount} {}", scale.title),
    };
    if scale.seconds.is_some() { amount + " a second" } else { amount }
}

/// As JSON has it.
fn number(scale: &Scale, value: f64) -> f64 {
    if scale.unit == Unit::Millionths { value / 1e6 } else { value }
}

fn growth_percent(diff: &Diff) -> Option<f64> {
    (diff.totals[0] > 0.0).then(|| 100.0 * diff.growth() / diff.totals[0])
}

pub fn verdict(diff: &Diff) -> String {
    let [before, after] = diff.totals.map(|total| amount(&diff.scale, total));
    let change =
        growth_percent(diff).map(|percent| format!(": {percent:+.1}%")).unwrap_or_default();
    let noise = if diff.growth().abs() <= diff.noise { ", within sampling noise" } else { "" };
    format!("{before} before, {after} after{change}{noise}")
}

/// A program that has slowed by waiting shows no change in its CPU time.
pub fn advice(diff: &Diff, queries: &[Query; 2]) -> Option<&'static str> {
    let have_waits = queries.iter().all(|it| it.measures.has(Measure::Wait));
    (have_waits && diff.scale.measure == Measure::Cpu)
        .then_some("Time off the CPU is left out. Compare it too with --weight wall --show own")
}

fn rows<'a>(
    diff: &'a Diff,
    is_table: bool,
    changes: impl Iterator<Item = &'a Change> + 'a,
) -> Rows<'a> {
    let style = Style::of(diff.scale.unit);
    let columns = vec![
        Column::new("name", "Function", Style::Function),
        Column::new("self_change", "Self change", style),
        Column::new("self_before", "Before", style),
        Column::new("self_after", "After", style),
        Column::new("total_change", "Total change", style),
        Column::new("total_before", "Total before", Style::Hidden),
        Column::new("total_after", "Total after", Style::Hidden),
        Column::new("label", "", Style::Hidden),
        Column::new("file", "", Style::Hidden),
        Column::new("module", "", Style::Hidden),
    ];
    Rows::new(
        columns,
        changes.map(move |it| {
            let values = [
                it.own_growth(),
                it.own[0],
                it.own[1],
                it.total_growth(),
                it.total[0],
                it.total[1],
            ];
            let mut row = vec![json!(if is_table { &it.label } else { &it.name })];
            row.extend(values.map(|value| json!(number(&diff.scale, value))));
            row.extend([json!(it.label), json!(it.file), json!(it.module)]);
            row
        }),
    )
}

/// `top` is the most rows each way, and 0 is all of them. `note` says what frames are hidden.
pub fn write_tables(
    diff: &Diff,
    note: Option<&str>,
    top: Option<usize>,
    width: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{}", verdict(diff))?;
    let changed = diff.changes.iter().filter(|it| it.own_growth() != 0.0);
    let (listed, noisy): (Vec<&Change>, Vec<_>) =
        changed.partition(|it| top == Some(0) || it.is_beyond_noise());
    note.iter().filter(|_| !listed.is_empty()).try_for_each(|note| writeln!(out, "{note}"))?;
    let (grew, mut shrank): (Vec<_>, Vec<_>) =
        listed.into_iter().partition(|it| it.own_growth() > 0.0);
    shrank.reverse();
    let limit = top.map_or(USUAL_ROWS, |it| if it == 0 { usize::MAX } else { it });
    for (heading, changes) in [("Grew", grew), ("Shrank", shrank)] {
        if !changes.is_empty() {
            writeln!(out, "\n{heading}")?;
            rows(diff, true, changes.into_iter()).write_table(limit, width, out)?;
        }
    }
    match noisy.len() {
        0 => Ok(()),
        count => writeln!(
            out,
            "\n{} more changed by no more than noise; --top 0 lists them",
            grouped(count as u64)
        ),
    }
}

pub fn write_json(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let unit = match diff.scale.unit {
        _ if diff.scale.measure == Measure::Samples => "samples",
        Unit::Nanoseconds => "ns",
        Unit::Bytes => "bytes",
        Unit::Count | Unit::Millionths => "count",
    };
    let header = [
        (
            "unit",
            json!(if diff.scale.seconds.is_some() { format!("{unit}/s") } else { unit.into() }),
        ),
        ("before", json!(number(&diff.scale, diff.totals[0]))),
        ("after", json!(number(&diff.scale, diff.totals[1]))),
        ("change_percent", json!(growth_percent(diff))),
        ("noise", json!(number(&diff.scale, diff.noise))),
        ("measure", json!(diff.scale.measure.name())),
    ];
    rows(diff, false, diff.changes.iter()).write_json(&header, out)
}

/// Widths are the second profile's, and the first is scaled to the same length.
pub fn write_graph(
    format: Format,
    queries: &mut [Query; 2],
    diff: &Diff,
    shape: Shape,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (scale, unit) = (&diff.scale, svg::unit(&queries[1].measures, diff.scale.measure));
    let length = scale.seconds.map_or(1.0, |seconds| seconds[1]);
    let count =
        |side, cost| count_of((scale.value(side, cost) * length).round() as u64, scale.unit);
    let mut folded = Folded::default();
    (folded.is_comparison, folded.has_fractions) = (true, scale.unit == Unit::Millionths);
    folded.add(&mut queries[0], shape, |cost| Counts { before: count(0, cost), width: 0 });
    folded.add(&mut queries[1], shape, |cost| Counts { before: 0, width: count(1, cost) });
    let captions = Captions {
        title: match queries.each_ref().map(|it| svg::target(&it.profile.info)) {
            [before, after] if before == after => format!("{after}, against before"),
            [before, after] => format!("{after}, against {before}"),
        },
        subtitle: verdict(diff),
        note: queries[1].hidden_note(),
        unit,
    };
    match format {
        Format::Svg => svg::write(&folded, &captions, out),
        _ => folded.write(out),
    }
}
