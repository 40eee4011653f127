//! Rows as an aligned table that fits a terminal.

use std::io::{self, Write};

use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use super::{Column, Rows, Style, tags_text};
use crate::model::Nanos;
use crate::order::SortRows;
use crate::query::abbreviated_apart;
use crate::text::{bytes, cut_in_middle, cut_to_width, duration, grouped, printable};

const MAX_NAME_CHARS: usize = 120;
const MAX_FUNCTION_CHARS: usize = 90;
const MAX_TEXT_CHARS: usize = 28;
/// Deeper rows show their depth as a number.
const MAX_INDENT: usize = 48;
const GAP: usize = 2;

/// In a narrow terminal other columns give way until names have this much room.
const READABLE_NAME_CHARS: usize = 44;
/// What is left of a name where indenting stops.
const LEAST_NAME_CHARS: usize = 30;
const NARROW_TEXT_CHARS: usize = 16;
/// The columns that give way first, after those that say next to nothing. The rest go from the right.
const SPARE_COLUMNS: &str = "self_samples samples waker_tid waker container runnable_p50_ns pid \
    runnable_max_ns blamed_path threads total_cpu_ns self_wall_ns process runnable_p99_ns sleep_ns \
    runnable_ns wait_ns module self_cpu_ns total_wall_ns";

impl Rows<'_> {
    /// Leaves out columns with no value, and those that do not fit in `width`. Returns how many
    /// rows there were after the first `limit`.
    pub fn write_table(
        self,
        limit: usize,
        width: Option<usize>,
        out: &mut dyn Write,
    ) -> io::Result<usize> {
        let (columns, mut all, unmade) = self.into_parts();
        let rows = Vec::from_iter(all.by_ref().take(limit));
        let depth_at = columns.iter().position(|column| column.style == Style::Depth);
        let depth =
            |row: &Vec<Value>| depth_at.and_then(|at| row[at].as_u64()).unwrap_or(0) as usize;
        let table = Table { depths: rows.iter().map(depth).collect(), rows: &rows };

        let mut shown = Vec::from_iter(columns.into_iter().enumerate());
        shown.retain(|(at, column)| rows.iter().any(|row| column.shows(&row[*at])));
        // Figures first, then what they are of. The name is last, because it can be long.
        let is_place = |column: &Column| column.style == Style::Path || column.key == "line";
        shown.sort_rows_by_key(|(_, column)| (column.style.is_last(), is_place(column)));
        let mut shown =
            Vec::from_iter(shown.into_iter().map(|(at, it)| table.cells(at, it, usize::MAX)));
        let left_out = width.map(|width| table.fit(&mut shown, width)).unwrap_or_default();

        for line in (0..=rows.len()).filter(|_| !shown.is_empty()) {
            let text = String::from_iter(shown.iter().map(|cells| cells.padded(line)));
            writeln!(out, "{}", text.trim_end())?;
        }
        if !left_out.is_empty() {
            writeln!(out, "No room for {}: widen the terminal, or see --csv", left_out.join(", "))?;
        }
        Ok(all.count() + unmade)
    }
}

/// A column as text, from its heading down.
struct Cells {
    at: usize,
    column: Column,
    lines: Vec<String>,
    width: usize,
}

impl Cells {
    fn is_text(&self) -> bool {
        use Style::*;
        matches!(self.column.style, Name | Function | ShortFunction | Text | Path)
    }

    fn padded(&self, line: usize) -> String {
        let cell = &self.lines[line];
        let (padding, gap) = (" ".repeat(self.width - cell.width()), " ".repeat(GAP));
        if self.is_text() {
            format!("{cell}{padding}{gap}")
        } else {
            format!("{padding}{cell}{gap}")
        }
    }
}

struct Table<'a> {
    rows: &'a [Vec<Value>],
    depths: Vec<usize>,
}

impl Table<'_> {
    /// Text is cut to `room`, and figures never are.
    fn cells(&self, at: usize, column: Column, room: usize) -> Cells {
        let most = match column.style {
            Style::Name => MAX_NAME_CHARS,
            Style::Function => MAX_FUNCTION_CHARS,
            _ => MAX_TEXT_CHARS,
        };
        let mut lines = vec![column.heading.to_owned()];
        if matches!(column.style, Style::Function | Style::ShortFunction) {
            lines.extend(self.functions(at, most, room));
        } else {
            lines.extend(self.rows.iter().map(|row| cell(&row[at], column.style, most.min(room))));
        }
        Cells { at, column, width: lines.iter().map(|it| it.width()).max().unwrap_or(0), lines }
    }

    fn deepest(&self) -> usize {
        self.depths.iter().copied().max().unwrap_or(0)
    }

    fn functions(&self, at: usize, most: usize, room: usize) -> impl Iterator<Item = String> {
        let indents = self.deepest().min(MAX_INDENT).min(room.saturating_sub(LEAST_NAME_CHARS));
        // The deepest rows have the least room, and others keep a longer form if that fits.
        let [long, short] =
            [room, room - indents].map(|it| abbreviated_column(self.rows, at, most.min(it)));
        long.into_iter().zip(short).zip(&self.depths).map(move |((long, short), &depth)| {
            let number = if depth > indents { format!("{depth}: ") } else { String::new() };
            let start = " ".repeat(depth.min(indents)) + &number;
            let left = room.saturating_sub(start.len());
            let name = if long.width() <= left { long } else { cut_in_middle(&short, left) };
            cut_to_width(&(start + &name), room)
        })
    }

    /// Times that are tiny beside the table's longest, or one process in every row.
    fn says_little(&self, cells: &Cells, all: &[Cells]) -> bool {
        let most =
            |it: &Cells| self.rows.iter().filter_map(|row| row[it.at].as_u64()).max().unwrap_or(0);
        let is_time = |it: &&Cells| it.column.style == Style::Time;
        match cells.column.key {
            "pid" | "process" => {
                self.rows.iter().all(|row| row[cells.at] == self.rows[0][cells.at])
            }
            // A latency is short by nature.
            key if key.starts_with("runnable_p") || key == "runnable_max_ns" => false,
            _ => {
                is_time(&cells) && all.iter().filter(is_time).any(|it| most(it) / 50 > most(cells))
            }
        }
    }

    /// Returns the headings of the columns that it takes out.
    fn fit(&self, shown: &mut Vec<Cells>, width: usize) -> Vec<&'static str> {
        let Some(mut last) = shown.pop() else { return Vec::new() };
        let room =
            |others: &[Cells]| width.saturating_sub(others.iter().map(|it| it.width + GAP).sum());
        let readable = match last.column.style {
            Style::Function => READABLE_NAME_CHARS + self.deepest(),
            _ => LEAST_NAME_CHARS,
        };
        let needed = last.width.min(readable).min(width * 2 / 3);
        let mut left_out = Vec::new();
        if room(shown) < needed {
            for cells in shown.iter_mut().filter(|it| it.is_text()) {
                *cells = self.cells(cells.at, cells.column, NARROW_TEXT_CHARS);
            }
        }
        while room(shown) < needed && shown.len() > 1 {
            let place =
                |key| shown.iter().skip(1).position(|it| it.column.key == key).map(|at| at + 1);
            let spare =
                shown.iter().rposition(|it| self.says_little(it, shown)).filter(|&at| at > 0);
            let spare = spare.or_else(|| SPARE_COLUMNS.split_whitespace().find_map(place));
            left_out.push(shown.remove(spare.unwrap_or(shown.len() - 1)).column.heading);
        }
        if last.width > room(shown) {
            last = self.cells(last.at, last.column, room(shown).max(needed));
        }
        shown.push(last);
        left_out
    }
}

/// How each row shows its column `at`, if that holds functions.
pub fn abbreviations(rows: &[Vec<Value>], at: usize, style: Style) -> Option<Vec<String>> {
    match style {
        Style::Function => Some(abbreviated_column(rows, at, MAX_FUNCTION_CHARS)),
        Style::ShortFunction => Some(abbreviated_column(rows, at, MAX_TEXT_CHARS)),
        _ => None,
    }
}

fn abbreviated_column(rows: &[Vec<Value>], at: usize, max_chars: usize) -> Vec<String> {
    let names = rows.iter().map(|row| printable(row[at].as_str().unwrap_or_default()));
    abbreviated_apart(&Vec::from_iter(names), max_chars)
}

fn cell(value: &Value, style: Style, room: usize) -> String {
    if let Some(tags) = value.as_object() {
        return cell(&tags_text(tags).into(), style, room);
    }
    if let Some(text) = value.as_str().map(printable) {
        return match style {
            Style::Path => cut_in_middle(text.rsplit('/').next().unwrap_or_default(), room),
            _ => cut_to_width(&text, room),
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
