//! Rows of values, written as an aligned table, JSON or CSV.

use std::io::{self, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::model::{Nanos, Unit};
use crate::query::abbreviated_apart;
use crate::text::{bytes, cut_in_middle, duration, grouped, printable, shortened};

const MAX_NAME_CHARS: usize = 120;
const MAX_FUNCTION_CHARS: usize = 90;
const MAX_TEXT_CHARS: usize = 28;
/// Deeper rows show their depth as a number.
const MAX_INDENT: u64 = 48;

/// How a table shows a value. JSON and CSV have every column, unformatted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Shown last, because it can be long.
    Name,
    /// A name that is abbreviated as a function's.
    Function,
    /// A function's name in a narrow column.
    ShortFunction,
    /// Indents the name.
    Depth,
    Text,
    /// Only its last part is shown.
    Path,
    Id,
    Count,
    /// The column is left out if it holds only zeros.
    CountIfAny,
    Number,
    Percent,
    Time,
    /// A time from the start of the run, to the millisecond or better.
    Moment,
    Bytes,
    Hidden,
}

impl Style {
    pub fn of(unit: Unit) -> Self {
        match unit {
            Unit::Count => Self::Count,
            Unit::Nanoseconds => Self::Time,
            Unit::Bytes => Self::Bytes,
            Unit::Millionths => Self::Number,
        }
    }

    fn is_last(self) -> bool {
        matches!(self, Self::Name | Self::Function)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Column {
    pub key: &'static str,
    pub heading: &'static str,
    pub style: Style,
}

impl Column {
    pub const fn new(key: &'static str, heading: &'static str, style: Style) -> Self {
        Self { key, heading, style }
    }

    /// Whether a table needs the column for this value.
    pub fn shows(&self, value: &Value) -> bool {
        match (self.style, value) {
            (Style::Hidden | Style::Depth, _) | (_, Value::Null) => false,
            (Style::CountIfAny, count) => count != 0,
            (_, Value::Object(members)) => !members.is_empty(),
            _ => true,
        }
    }
}

pub struct Rows<'a> {
    columns: Vec<Column>,
    rows: Box<dyn Iterator<Item = Vec<Value>> + 'a>,
    /// Rows after these, which were not made because they would not be shown.
    more: usize,
    /// What `--function` was taken to mean, each as it would be found alone.
    pub matched: Vec<String>,
}

impl<'a> Rows<'a> {
    pub fn new(columns: Vec<Column>, rows: impl Iterator<Item = Vec<Value>> + 'a) -> Self {
        Self { columns, rows: Box::new(rows), more: 0, matched: Vec::new() }
    }

    pub fn and_more(self, more: usize) -> Self {
        Self { more, ..self }
    }

    pub fn matching(self, matched: Vec<String>) -> Self {
        Self { matched, ..self }
    }

    /// The last is the number of rows that were not made.
    pub fn into_parts(self) -> (Vec<Column>, impl Iterator<Item = Vec<Value>>, usize) {
        (self.columns, self.rows, self.more)
    }

    pub fn take(self, count: usize) -> Self {
        Self { rows: Box::new(self.rows.take(count)), ..self }
    }

    /// Moves the columns that have these keys to the front. A script may read CSV by position, so
    /// the columns of a release keep their places when a measure adds its own.
    pub fn led_by(self, keys: &str) -> Self {
        let rank = |&at: &usize| {
            keys.split_whitespace().position(|it| it == self.columns[at].key).unwrap_or(usize::MAX)
        };
        let mut order = Vec::from_iter(0..self.columns.len());
        order.sort_by_key(rank);
        let columns = order.iter().map(|&at| self.columns[at]).collect();
        let rows = self.rows.map(move |mut row| order.iter().map(|&at| row[at].take()).collect());
        Self { columns, rows: Box::new(rows), ..self }
    }

    /// `{"rows": [...]}`, after the members of `header`.
    pub fn write_json(self, header: &[(&str, Value)], out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{{")?;
        header.iter().try_for_each(|(key, value)| write!(out, r#""{key}": {value}, "#))?;
        if !self.matched.is_empty() {
            write!(out, r#""matched": {}, "#, Value::from(self.matched))?;
        }
        write!(out, r#""rows": ["#)?;
        for (number, row) in self.rows.enumerate() {
            write!(out, "{}\n  {{", if number == 0 { "" } else { "," })?;
            for (index, (column, value)) in self.columns.iter().zip(row).enumerate() {
                write!(out, r#"{}"{}": {value}"#, if index == 0 { "" } else { ", " }, column.key)?;
            }
            write!(out, "}}")?;
        }
        writeln!(out, "\n]}}")
    }

    pub fn write_csv(self, out: &mut dyn Write) -> io::Result<()> {
        // csv's own conversion would hide a closed pipe inside another error.
        let unwrap_io = |error: csv::Error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error,
            other => io::Error::other(format!("{other:?}")),
        };
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(self.columns.iter().map(|column| column.key)).map_err(unwrap_io)?;
        for row in self.rows {
            csv.write_record(row.iter().map(csv_field)).map_err(unwrap_io)?;
        }
        csv.flush()
    }

    /// Leaves out columns with no value. Returns how many rows there were after the first `limit`.
    pub fn write_table(mut self, limit: usize, out: &mut dyn Write) -> io::Result<usize> {
        let mut rows: Vec<Vec<Value>> = self.rows.by_ref().take(limit).collect();
        for (at, column) in self.columns.iter().enumerate() {
            let Some(names) = abbreviations(&rows, at, column.style) else { continue };
            for (row, name) in rows.iter_mut().zip(names).filter(|(row, _)| row[at].is_string()) {
                row[at] = name.into();
            }
        }
        let depth_at = self.columns.iter().position(|column| column.style == Style::Depth);
        let mut shown: Vec<(usize, &Column)> = self.columns.iter().enumerate().collect();
        shown.retain(|&(index, column)| rows.iter().any(|row| column.shows(&row[index])));
        // Figures first, then what they are of. The name is last, because it can be long.
        let is_place = |column: &Column| column.style == Style::Path || column.key == "line";
        shown.sort_by_key(|(_, column)| (column.style.is_last(), is_place(column)));

        let mut lines =
            vec![shown.iter().map(|(_, column)| column.heading.to_owned()).collect::<Vec<_>>()];
        lines.extend(rows.iter().map(|row| {
            let depth = depth_at.and_then(|at| row[at].as_u64()).unwrap_or(0);
            shown.iter().map(|&(index, column)| cell(&row[index], column.style, depth)).collect()
        }));
        let width = |index: usize| lines.iter().map(|line| line[index].width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..shown.len()).map(width).collect();
        for line in lines.iter().filter(|line| !line.is_empty()) {
            let mut text = String::new();
            for ((cell, (_, column)), width) in line.iter().zip(&shown).zip(&widths) {
                let padding = " ".repeat(width - cell.width());
                let is_text = column.style.is_last()
                    || matches!(column.style, Style::ShortFunction | Style::Text | Style::Path);
                text.extend(if is_text { [cell, &padding, "  "] } else { [&padding, cell, "  "] });
            }
            writeln!(out, "{}", text.trim_end())?;
        }
        Ok(self.rows.count() + self.more)
    }
}

/// How each row shows its column `at`, if that holds functions.
pub fn abbreviations(rows: &[Vec<Value>], at: usize, style: Style) -> Option<Vec<String>> {
    let max_chars = match style {
        Style::Function => MAX_FUNCTION_CHARS,
        Style::ShortFunction => MAX_TEXT_CHARS,
        _ => return None,
    };
    let names =
        Vec::from_iter(rows.iter().map(|row| printable(row[at].as_str().unwrap_or_default())));
    Some(abbreviated_apart(&names, max_chars))
}

pub fn tags_text(tags: &serde_json::Map<String, Value>) -> String {
    Vec::from_iter(tags.iter().map(|(key, value)| format!("{key}={value}"))).join(" ")
}

fn cell(value: &Value, style: Style, depth: u64) -> String {
    if let Some(tags) = value.as_object() {
        return cell(&tags_text(tags).into(), style, depth);
    }
    if let Some(text) = value.as_str().map(printable) {
        return match style {
            Style::Function if depth > MAX_INDENT => {
                format!("{:1$}{depth}: {text}", "", MAX_INDENT as usize)
            }
            Style::Function | Style::ShortFunction => format!("{:1$}{text}", "", depth as usize),
            Style::Name => shortened(&text, MAX_NAME_CHARS),
            Style::Path => {
                cut_in_middle(text.rsplit('/').next().unwrap_or_default(), MAX_TEXT_CHARS)
            }
            _ => shortened(&text, MAX_TEXT_CHARS),
        };
    }
    let Some(number) = value.as_f64() else { return String::new() };
    let (sign, size) = (if number < 0.0 { "-" } else { "" }, number.abs().round() as u64);
    match style {
        Style::Percent => format!("{number:.1}%"),
        Style::Moment if number >= 1e9 => format!("{:.3} s", number / 1e9),
        Style::Time | Style::Moment => format!("{sign}{}", duration(Nanos(size))),
        Style::Bytes => format!("{sign}{}", bytes(size)),
        Style::Number if number.abs() < 1000.0 => format!("{}", (number * 1e3).round() / 1e3),
        Style::Count | Style::CountIfAny | Style::Number => {
            format!("{sign}{}", grouped(value.as_u64().unwrap_or(size)))
        }
        _ => value.to_string(),
    }
}

fn csv_field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        // A spreadsheet would run it as a formula.
        Value::String(text) if text.trim_start().starts_with(['=', '+', '-', '@']) => {
            format!("'{}", printable(text))
        }
        Value::String(text) => printable(text).into_owned(),
        other => printable(&other.to_string()).into_owned(),
    }
}
