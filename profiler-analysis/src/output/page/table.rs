//! The views of `rprof report`, a page at a time.

use std::cmp::Ordering;

use serde_json::{Map, Value, json};

use crate::model::Measure;
use crate::output::report::{self, Column, Request, Style, View};
use crate::query::{Group, Query, QueryError};
use crate::text::printable;

const MAX_ROWS: usize = 500;
/// A search or an order sees only this many of the slowest spans, or of the latest lines.
const MAX_CONSIDERED: usize = 50_000;

pub struct TableRequest {
    pub view: View,
    pub by: Group,
    pub weight: Measure,
    pub function: Option<String>,
    /// A column's key, and whether the least comes first.
    pub order: Option<(String, bool)>,
    pub search: String,
}

pub fn describe(query: &mut Query, request: &TableRequest) -> Result<Value, QueryError> {
    let mut basis = super::basis(query, request.view.has_stacks());
    let is_rearranged = request.order.is_some() || !request.search.is_empty();
    let all = Request {
        view: request.view,
        by: request.by,
        function: request.function.as_deref(),
        threads: false,
        weight: Some(request.weight),
        sort: None,
        hide_small: false,
        is_table: true,
        limit: match request.view {
            _ if !is_rearranged => MAX_ROWS,
            View::Flat => usize::MAX,
            _ => MAX_CONSIDERED,
        },
    };
    let lines: usize = query.profile.chunks.iter().map(|chunk| chunk.logs.len()).sum();
    let earlier = if request.view == View::Logs { lines.saturating_sub(all.limit) } else { 0 };
    let rows = report::rows(query, &all)?;
    let matched = report::matched_in_words(all.function.unwrap_or_default(), &rows.matched);
    basis["matched"] = json!(matched.as_deref().map(printable));
    let (columns, rows, unmade) = rows.into_parts();

    let search = request.search.to_lowercase();
    let holds = |value: &Value| match value {
        Value::String(text) => text.to_lowercase().contains(&search),
        Value::Object(_) => value.to_string().to_lowercase().contains(&search),
        _ => false,
    };
    let is_searched = |(column, _): &(&Column, &Value)| column.style != Style::Hidden;
    let has_match =
        |row: &Vec<Value>| columns.iter().zip(row).filter(is_searched).any(|it| holds(it.1));
    let mut rows =
        Vec::from_iter(rows.skip(earlier).filter(|row| search.is_empty() || has_match(row)));
    if let Some((key, is_ascending)) = &request.order
        && let Some(at) = columns.iter().position(|column| column.key == key)
    {
        rows.sort_by(
            |a, b| {
                if *is_ascending { compare(&a[at], &b[at]) } else { compare(&b[at], &a[at]) }
            },
        );
    }
    let more = rows.len().saturating_sub(MAX_ROWS) + unmade + earlier;
    rows.truncate(MAX_ROWS);

    // A terminal has no room for the waker beside the thread to blame, and the page has.
    let is_shown = |&at: &usize| {
        columns[at].key == "waker" || rows.iter().any(|row| columns[at].shows(&row[at]))
    };
    let shown: Vec<usize> = (0..columns.len()).filter(is_shown).collect();
    let heading = |&at: &usize| {
        let column = columns[at];
        json!({"key": column.key, "heading": column.heading, "style": style_name(column.style)})
    };
    let cells = |row: &Vec<Value>| Vec::from_iter(shown.iter().map(|&at| cell(&row[at])));
    // By key: how each row shows the function in that column.
    let abbreviations = shown.iter().filter_map(|&at| {
        Some((columns[at].key.into(), json!(report::abbreviations(&rows, at, columns[at].style)?)))
    });
    let labels = columns.iter().position(|column| column.key == "label");
    Ok(json!({
        "abbreviations": Map::from_iter(abbreviations),
        "labels": labels.map(|at| Vec::from_iter(rows.iter().map(|row| cell(&row[at])))),
        "basis": basis,
        "columns": Vec::from_iter(shown.iter().map(heading)),
        "rows": Vec::from_iter(rows.iter().map(cells)),
        "more": more,
    }))
}

fn compare(a: &Value, b: &Value) -> Ordering {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NEG_INFINITY);
    number(a).total_cmp(&number(b)).then_with(|| a.as_str().cmp(&b.as_str()))
}

fn cell(value: &Value) -> Value {
    match value {
        Value::String(text) => json!(printable(text)),
        Value::Object(tags) => json!(printable(&report::tags_text(tags))),
        other => other.clone(),
    }
}

fn style_name(style: Style) -> &'static str {
    match style {
        Style::Name | Style::Function => "name",
        Style::Text | Style::ShortFunction | Style::Hidden => "text",
        Style::Path => "path",
        Style::Id | Style::Depth => "id",
        Style::Count | Style::CountIfAny | Style::Number => "number",
        Style::Percent => "percent",
        Style::Time => "time",
        Style::Moment => "moment",
        Style::Bytes => "bytes",
    }
}
