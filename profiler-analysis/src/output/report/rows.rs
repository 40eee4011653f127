//! Rows of values, written as an aligned table, JSON or CSV.

use std::io::{self, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::model::Nanos;
use crate::text::{duration, grouped, printable, shortened};

const MAX_NAME_CHARS: usize = 120;
const MAX_TEXT_CHARS: usize = 28;
/// Deeper rows show their depth as a number.
const MAX_INDENT: u64 = 48;

/// How a table shows a value. JSON and CSV have every column, unformatted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Shown last, because it can be long.
    Name,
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
    Hidden,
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
}

impl<'a> Rows<'a> {
    pub fn new(columns: Vec<Column>, rows: impl Iterator<Item = Vec<Value>> + 'a) -> Self {
        Self { columns, rows: Box::new(rows), more: 0 }
    }

    pub fn and_more(self, more: usize) -> Self {
        Self { more, ..self }
    }

    /// The last is the number of rows that were not made.
    pub fn into_parts(self) -> (Vec<Column>, impl Iterator<Item = Vec<Value>>, usize) {
        (self.columns, self.rows, self.more)
    }

    pub fn take(self, count: usize) -> Self {
        Self::new(self.columns, self.rows.take(count))
    }

    /// `{"rows": [...]}`, after the members of `header`.
    pub fn write_json(self, header: &[(&str, Value)], out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{{")?;
        header.iter().try_for_each(|(key, value)| write!(out, r#""{key}": {value}, "#))?;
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
        let rows: Vec<Vec<Value>> = self.rows.by_ref().take(limit).collect();
        let depth_at = self.columns.iter().position(|column| column.style == Style::Depth);
        let mut shown: Vec<(usize, &Column)> = self.columns.iter().enumerate().collect();
        shown.retain(|&(index, column)| rows.iter().any(|row| column.shows(&row[index])));
        shown.sort_by_key(|(_, column)| column.style == Style::Name);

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
                let is_text = matches!(column.style, Style::Name | Style::Text | Style::Path);
                text.extend(if is_text { [cell, &padding, "  "] } else { [&padding, cell, "  "] });
            }
            writeln!(out, "{}", text.trim_end())?;
        }
        Ok(self.rows.count() + self.more)
    }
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
            Style::Name if depth > MAX_INDENT => {
                format!(
                    "{:1$}{depth}: {2}",
                    "",
                    MAX_INDENT as usize,
                    shortened(&text, MAX_NAME_CHARS)
                )
            }
            Style::Name => {
                format!("{:1$}{2}", "", depth as usize, shortened(&text, MAX_NAME_CHARS))
            }
            Style::Path => shortened(text.rsplit('/').next().unwrap_or_default(), MAX_TEXT_CHARS),
            _ => shortened(&text, MAX_TEXT_CHARS),
        };
    }
    let Some(number) = value.as_f64() else { return String::new() };
    let (sign, size) = (if number < 0.0 { "-" } else { "" }, number.abs().round() as u64);
    match style {
        Style::Percent => format!("{number:.1}%"),
        Style::Time => format!("{sign}{}", duration(Nanos(size))),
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
