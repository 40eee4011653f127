//! A report's rows as lines of text, of which one is selected.

use serde_json::Value;

use super::content::Subject;
use crate::output::report::{Rows, Style};

pub struct Table {
    pub heading: String,
    pub rows: Vec<Row>,
    pub selected: usize,
    /// The first row on the screen.
    pub scroll: usize,
}

pub struct Row {
    pub text: String,
    /// A search marks the rows of a tree, since leaving the others out would make it false.
    pub is_marked: bool,
    subject: Option<Subject>,
}

/// A search is for plain text, in any case.
pub fn matches(text: &str, search: &str) -> bool {
    text.to_lowercase().contains(&search.to_lowercase())
}

impl Table {
    /// `keys` are those of the columns to show.
    pub fn new(rows: Rows, keys: &str, search: &str, limit: usize, width: u16) -> Self {
        let (mut columns, rows, _) = rows.into_parts();
        let [label, tid, process, depth] = ["label", "tid", "process", "depth"]
            .map(|key| columns.iter().position(|it| it.key == key));
        let unwanted = columns.iter_mut().filter(|it| !keys.split(' ').any(|key| key == it.key));
        unwanted.for_each(|column| column.style = Style::Hidden);
        let is_match = |row: &[Value]| {
            let shown = row.iter().zip(&columns).filter(|(_, it)| it.style != Style::Hidden);
            search.is_empty()
                || shown.filter_map(|(it, _)| it.as_str()).any(|it| matches(it, search))
        };
        let rows = Vec::from_iter(rows.filter(|row| depth.is_some() || is_match(row)).take(limit));

        let subject = |row: &[Value]| {
            let text = |at: Option<usize>| Some(row[at?].as_str()?.to_owned());
            let thread = || Some(Subject::Thread(row[tid?].as_u64()? as u32));
            text(label)
                .map(Subject::Function)
                .or_else(thread)
                .or_else(|| text(process).map(Subject::Process))
        };
        let details = Vec::from_iter(
            rows.iter()
                .map(|row| (depth.is_some() && !search.is_empty() && is_match(row), subject(row))),
        );
        let mut text = Vec::new();
        // Writing to memory cannot fail.
        let _ =
            Rows::new(columns, rows.into_iter()).write_table(limit, Some(width.into()), &mut text);
        let text = String::from_utf8_lossy(&text);
        let mut lines = text.lines().map(str::to_owned);
        let heading = lines.next().unwrap_or_default();
        let rows =
            lines.zip(details).map(|(text, (is_marked, subject))| Row { text, is_marked, subject });
        Self { heading, rows: rows.collect(), selected: 0, scroll: 0 }
    }

    pub fn subject(&self) -> Option<&Subject> {
        self.rows.get(self.selected)?.subject.as_ref()
    }

    pub fn move_down(&mut self, rows: isize) {
        self.selected =
            self.selected.saturating_add_signed(rows).min(self.rows.len().saturating_sub(1));
    }

    /// A selection in the first row stays there, and so on whatever is hottest.
    pub fn take_selection_from(&mut self, earlier: &Self) {
        let same =
            (0..self.rows.len()).filter(|&at| self.rows[at].subject.as_ref() == earlier.subject());
        let nearest = same.min_by_key(|at| at.abs_diff(earlier.selected));
        self.selected = nearest.filter(|_| earlier.selected > 0).unwrap_or(earlier.selected);
        self.scroll = earlier.scroll;
        self.move_down(0);
    }
}
