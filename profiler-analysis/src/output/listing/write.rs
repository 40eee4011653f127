//! Listings as text for people, and as rows for programs.

use std::io::{self, Write};

use serde_json::json;

use super::extent::CONTEXT;
use super::{Listing, Row};
use crate::model::Measure;
use crate::order::SortRows;
use crate::output::report::{Column, Rows, Style, measures};
use crate::query::{Query, abbreviated};
use crate::text::{cut_to_width, grouped, percent, printable};

/// A longer listing loses the stretches in which nothing was sampled.
const LONGEST_WHOLE: usize = 80;
/// A longer one ends by saying where to look.
const SCREENFUL: usize = 30;
const TAB_STOP: usize = 4;
const NAME_CHARS: usize = 120;

/// With instructions, each row is one of them.
pub fn rows<'q>(query: &'q Query, listings: Vec<Listing>) -> Rows<'q> {
    let keys = ["file", "line", "text", "function", "address", "target"];
    let has_code = listings.iter().flat_map(|it| &it.rows).any(|it| it.address.is_some());
    let plain = if has_code { keys.len() } else { keys.len() - 2 };
    let mut columns =
        Vec::from_iter(keys[..plain].iter().map(|key| Column::new(key, "", Style::Text)));
    for &measure in Measure::ALL {
        let fields = [measure.definition().own, measure.definition().total];
        columns.extend(fields.map(|it| measures::column(&query.measures, measure, it, measure)));
    }
    let rows = listings.into_iter().flat_map(move |Listing { function, mut rows, .. }| {
        if rows.iter().any(|it| it.address.is_some()) {
            rows.retain(|it| it.address.is_some());
        }
        rows.into_iter().map(move |Row { file, line, text, share, address, target, .. }| {
            let (file, line) = (json!(file.as_deref()), json!((line > 0).then_some(line)));
            let label = json!(query.unique_label(function));
            let mut row = vec![file, line, json!(text), label, json!(address), json!(target)];
            row.truncate(plain);
            for &measure in Measure::ALL {
                row.extend(
                    [share.own, share.total]
                        .map(|it| measures::value(&query.measures, measure, it)),
                );
            }
            row
        })
    });
    Rows::new(columns, rows)
}

/// A line of source as it is safe to show, with its tabs expanded.
pub fn shown_text(text: &str) -> String {
    let mut shown = String::new();
    for (at, piece) in text.trim_end().split('\t').enumerate() {
        if at > 0 {
            shown += &" ".repeat(TAB_STOP - shown.chars().count() % TAB_STOP);
        }
        shown += &printable(piece);
    }
    shown
}

/// Percentages are of the function's total.
pub fn write_text(
    query: &Query,
    listing: &Listing,
    weight: Measure,
    is_whole: bool,
    width: Option<usize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Listing { function, share, rows, notes } = listing;
    let (total, whole) = (share.total.get(weight), query.whole().get(weight));
    let name = abbreviated(&printable(&query.unique_label(*function)), NAME_CHARS);
    let amount = query.measures.in_words(weight, total);
    writeln!(out, "{name}: {amount} with what it calls, {} of the whole", percent(total, whole))?;
    notes.iter().try_for_each(|note| writeln!(out, "Note: {}", printable(note)))?;
    if rows.is_empty() {
        return Ok(());
    }
    let has_code = rows.iter().any(|it| it.address.is_some());
    let label = |row: &Row| match (row.address, row.line) {
        (Some(address), _) => format!("{address:x}"),
        (None, 1..) if !has_code => row.line.to_string(),
        (None, _) => String::new(),
    };
    let heading = if has_code { "Address" } else { "Line" };
    let room = rows.iter().map(|it| label(it).len()).fold(heading.len(), usize::max);
    writeln!(out, "\n  Self   Total  {heading:>room$}  (shares of this function's total)")?;

    let has_cost = |row: &Row| row.share.total.get(weight) > 0;
    let is_shown = |at: usize| {
        let near = &rows[at.saturating_sub(CONTEXT)..rows.len().min(at + CONTEXT + 1)];
        is_whole || rows.len() <= LONGEST_WHOLE || at == 0 || near.iter().any(has_cost)
    };
    let (mut last, mut left_out) = (None::<&Row>, 0);
    for (at, row) in rows.iter().enumerate() {
        if !is_shown(at) {
            left_out += 1;
            continue;
        }
        let is_new_file = last.is_none_or(|it| it.file != row.file);
        if !has_code && is_new_file {
            writeln!(out, "{}", printable(row.file.as_deref().unwrap_or("No line:")))?;
        } else if at > 0
            && (!is_shown(at - 1)
                || !has_code && last.is_some_and(|it| it.text.is_some() && it.line + 1 != row.line))
        {
            writeln!(out, "{:16}{:>room$}", "", "…")?;
        }
        let [own, all] = [row.share.own, row.share.total].map(|it| match it.get(weight) {
            0 => String::new(),
            amount => percent(amount, total),
        });
        let text = row.text.as_deref().map(shown_text).unwrap_or_default();
        let text = match (row.address, &row.file) {
            (None, Some(file)) if has_code => {
                let file = printable(file.rsplit('/').next().unwrap_or_default());
                format!("{} {file}:{}  {}", row.margin, row.line, text.trim_start())
            }
            (Some(_), _) => format!("{}   {text}", row.margin),
            (None, _) => text,
        };
        let line = format!("{own:>6}  {all:>6}  {:>room$}  {text}", label(row));
        writeln!(out, "{}", cut_to_width(line.trim_end(), width.unwrap_or(usize::MAX)))?;
        last = Some(row);
    }
    if rows.len() - left_out > SCREENFUL {
        let mut costliest = Vec::from_iter(rows.iter().filter(|it| has_cost(it)));
        costliest.sort_rows_by_key(|it| std::cmp::Reverse(it.share.total.get(weight)));
        let words =
            |it: &&Row| format!("{} ({})", label(it), percent(it.share.total.get(weight), total));
        writeln!(
            out,
            "\nCostliest: {}",
            Vec::from_iter(costliest.iter().take(3).map(words)).join(", ")
        )?;
    }
    if left_out > 0 {
        writeln!(
            out,
            "{} rows with no cost are left out; --all shows them",
            grouped(left_out as u64)
        )?;
    }
    Ok(())
}
