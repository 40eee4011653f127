//! The views of `rprof report`, a page at a time.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use crate::model::{Measure, Span, SpanKind};
use crate::output::report::{self, Column, Request, Style, View};
use crate::query::{FunctionId, Group, Lines, Query, QueryError};
use crate::text::printable;

const MAX_ROWS: usize = 500;
/// Spans are sorted only among this many of the slowest.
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

impl TableRequest {
    fn for_report(&self, limit: usize) -> Request<'_> {
        Request {
            view: self.view,
            by: self.by,
            function: self.function.as_deref(),
            threads: false,
            weight: Some(self.weight),
            sort: None,
            hide_small: false,
            is_table: true,
            limit,
        }
    }
}

pub fn describe(query: &mut Query, request: &TableRequest) -> Result<Value, QueryError> {
    let mut basis = super::basis(query, request.view.has_stacks());
    let search = request.search.to_lowercase();
    let holds = |text: &str| printable(text).to_lowercase().contains(&search);
    let limit = match request.view {
        View::Spans | View::Frames if request.order.is_some() => MAX_CONSIDERED,
        View::Flat if request.order.is_some() || !search.is_empty() => usize::MAX,
        _ => MAX_ROWS,
    };
    let is_of_spans = matches!(request.view, View::Spans | View::Frames);
    let rows = if is_of_spans {
        // Rows are made only for the slowest, so the search must come first.
        let is_match = span_search(query, holds);
        let is_listed = |it: &Span| match request.view {
            View::Frames => it.kind == SpanKind::Frame,
            _ => report::is_listed_span(it),
        };
        report::spans(query, |it| is_listed(it) && (search.is_empty() || is_match(it)), limit)
    } else {
        report::rows(query, &request.for_report(limit))?
    };
    let matched =
        report::matched_in_words(request.function.as_deref().unwrap_or_default(), &rows.matched);
    basis["matched"] = json!(matched.as_deref().map(printable));
    let (columns, rows, mut more) = rows.into_parts();
    if more > 0 && limit == MAX_CONSIDERED {
        basis["matched"] = json!("Only the 50,000 slowest are sorted");
    }

    let is_match = |(column, value): (&Column, &Value)| match (column.style, value) {
        (Style::Hidden, _) => false,
        (_, Value::String(text)) => holds(text),
        (Style::Id, Value::Number(id)) => holds(&id.to_string()),
        _ => false,
    };
    let has_match = |row: &Vec<Value>| columns.iter().zip(row).any(is_match);
    let mut rows = rows.filter(|row| search.is_empty() || is_of_spans || has_match(row)).peekable();
    let order = request.order.as_ref().and_then(|(key, is_ascending)| {
        Some((columns.iter().position(|column| column.key == key)?, *is_ascending))
    });
    let mut kept = Vec::new();
    // A log can be long, so only a part of it is held at a time.
    while rows.peek().is_some() {
        kept.extend(rows.by_ref().take(MAX_CONSIDERED));
        if let Some((at, is_ascending)) = order {
            kept.sort_by(|a, b| {
                if is_ascending { compare(&a[at], &b[at]) } else { compare(&b[at], &a[at]) }
            });
        }
        let surplus = kept.len().saturating_sub(MAX_ROWS);
        let keeps_latest = request.view == View::Logs && order.is_none();
        more += kept
            .drain(if keeps_latest { 0..surplus } else { kept.len() - surplus..kept.len() })
            .count();
    }
    Ok(present(&columns, &kept, more, basis))
}

/// For a page that can ask nothing more: the usual rows, and every function with this share or more.
pub fn describe_for_file(
    query: &mut Query,
    request: &TableRequest,
    least_percent: f64,
) -> Result<Value, QueryError> {
    if request.view != View::Flat {
        return describe(query, request);
    }
    let basis = super::basis(query, true);
    let (columns, rows, _) = report::rows(query, &request.for_report(usize::MAX))?.into_parts();
    let total = columns.iter().position(|it| it.key == "total_percent").unwrap_or_default();
    let is_kept = |(at, row): &(usize, Vec<Value>)| {
        *at < MAX_ROWS || row[total].as_f64() >= Some(least_percent)
    };
    let mut count = 0;
    let kept =
        Vec::from_iter(rows.inspect(|_| count += 1).enumerate().filter(is_kept).map(|it| it.1));
    Ok(present(&columns, &kept, count - kept.len(), basis))
}

/// The lines of all of `functions`, from which such a page takes one function's.
pub fn describe_lines(
    query: &mut Query,
    request: &TableRequest,
    functions: Vec<FunctionId>,
) -> Value {
    let (basis, lines) = (super::basis(query, true), query.lines_of(functions));
    let lines = Lines { matched: Vec::new(), ..lines };
    let (columns, rows, _) =
        report::line_rows(query, &request.for_report(usize::MAX), lines).into_parts();
    present(&columns, &Vec::from_iter(rows), 0, basis)
}

/// Tells whether some text in a span's row passes `holds`.
fn span_search<'a, F: Fn(&str) -> bool>(
    query: &mut Query<'a>,
    holds: F,
) -> impl Fn(&Span) -> bool + use<'a, F> {
    let profile = query.profile;
    let mut stacks = FxHashMap::default();
    for stack in profile.spans().filter_map(|it| it.stack) {
        stacks.entry(stack).or_insert_with(|| {
            query
                .stack_of_mark(Some(stack))
                .last()
                .is_some_and(|&id| holds(query.functions.name(id)))
        });
    }
    move |span| {
        let (track, tags) = (profile.track(span.track), report::tags_json(profile, span.tags));
        holds(profile.mark_name(span.mark))
            || holds(&profile.strings[track.thread_name])
            || holds(&track.tid.0.to_string())
            || span.stack.is_some_and(|it| stacks[&it])
            || span.repair().is_some_and(&holds)
            || tags.as_object().is_some_and(|it| holds(&report::tags_text(it)))
            || holds(&profile.span_id(span).to_string())
    }
}

fn present(columns: &[Column], rows: &[Vec<Value>], more: usize, basis: Value) -> Value {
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
        Some((columns[at].key.into(), json!(report::abbreviations(rows, at, columns[at].style)?)))
    });
    let hidden = |key| {
        let at = columns.iter().position(|column| column.key == key)?;
        Some(Vec::from_iter(rows.iter().map(|row| cell(&row[at]))))
    };
    json!({
        "abbreviations": Map::from_iter(abbreviations),
        "labels": hidden("label"),
        "stacks": hidden("stack"),
        "basis": basis,
        "columns": Vec::from_iter(shown.iter().map(heading)),
        "rows": Vec::from_iter(rows.iter().map(cells)),
        "more": more,
    })
}

fn compare(a: &Value, b: &Value) -> Ordering {
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NEG_INFINITY);
    number(a).total_cmp(&number(b)).then_with(|| a.as_str().cmp(&b.as_str()))
}

fn cell(value: &Value) -> Value {
    match value {
        Value::String(text) => json!(printable(text)),
        Value::Object(tags) => json!(printable(&report::tags_text(tags))),
        Value::Array(items) => items.iter().map(cell).collect(),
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
