//! Rows of values, and how they are written as JSON or CSV.

use std::io::{self, Write};

use serde_json::Value;

use crate::model::Unit;
use crate::text::printable;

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

    pub(super) fn is_last(self) -> bool {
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

    /// It takes `&mut self` because rows are made only as they are needed.
    pub fn has_any(&mut self) -> bool {
        let mut rows = std::mem::replace(&mut self.rows, Box::new(std::iter::empty())).peekable();
        let has_any = rows.peek().is_some();
        self.rows = Box::new(rows);
        has_any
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
}

pub fn tags_text(tags: &serde_json::Map<String, Value>) -> String {
    Vec::from_iter(tags.iter().map(|(key, value)| format!("{key}={value}"))).join(" ")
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
