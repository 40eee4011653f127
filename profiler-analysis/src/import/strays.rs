//! Lines that belong to no format, as when a tool's warnings were redirected with its output.

use super::lines::Lines;
use super::{LineError, Problem};
use crate::model::RunInfo;
use crate::text::{grouped, shortened};

/// A file that begins with more than this many is not read to its end.
const MOST_AT_FIRST: u64 = 1000;

#[derive(Default)]
pub struct Strays {
    good: u64,
    skipped: u64,
    /// The number and text of the first that was skipped, and the error that it would be.
    first: Option<(u64, String, Problem)>,
}

impl Strays {
    /// Takes the outcome of reading a line. Any error but a stray line ends the reading.
    pub fn count(&mut self, lines: &Lines, outcome: Result<(), LineError>) -> Result<(), Problem> {
        let Err(cause) = outcome else {
            self.good += 1;
            return Ok(());
        };
        let (LineError::NotFolded(text) | LineError::NotPerfScript(text)) = &cause else {
            return Err(lines.problem(cause));
        };
        self.skipped += 1;
        if self.first.is_none() {
            self.first = Some((lines.number(), text.clone(), lines.problem(cause)));
        }
        let is_hopeless = self.skipped > self.good + MOST_AT_FIRST;
        self.first.take_if(|_| is_hopeless).map_or(Ok(()), |(.., problem)| Err(problem))
    }

    /// A file that is mostly strays is something else, and is refused.
    pub fn finish(self, info: &mut RunInfo) -> Result<(), Problem> {
        let Some((line, text, problem)) = self.first else { return Ok(()) };
        if self.skipped > self.good {
            return Err(problem);
        }
        info.flaws.push(match self.skipped {
            1 => format!("skipped 1 line that is no part of a stack: line {line}, `{text}`"),
            many => format!(
                "skipped {} lines that are no part of a stack; the first is line {line}, `{text}`",
                grouped(many)
            ),
        });
        Ok(())
    }
}

/// As much of a line as a message needs.
pub fn quoted(line: &str) -> String {
    shortened(line.trim_start(), 60)
}
