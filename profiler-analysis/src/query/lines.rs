//! The hottest source lines.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{FunctionId, Query, QueryError, Share};
use crate::model::{Cost, Frame, FrameId, Id, StackId, StringId, Symbol};

/// Without line information, a function is one line numbered 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub function: FunctionId,
    pub file: Option<StringId>,
    pub number: u32,
}

pub struct Lines {
    /// Empty unless a function was asked for.
    pub matched: Vec<FunctionId>,
    pub rows: Vec<(Line, Share)>,
}

impl Query<'_> {
    /// The lines of the functions called `name`, where a line's total includes what it calls. With
    /// no name, the line at which each sample ended.
    pub fn lines(&mut self, name: Option<&str>) -> Result<Lines, QueryError> {
        let mut rows = FxHashMap::<Line, Share>::default();
        let Some(name) = name else {
            for at in 0..self.costs.len() {
                let entry = self.costs[at];
                let last =
                    entry.stack.and_then(|it| self.lines_at(self.profile.stacks[it].frame).pop());
                let none = || Line { function: self.functions.no_stack(), file: None, number: 0 };
                *rows.entry(last.unwrap_or_else(none)).or_default() +=
                    Share { own: entry.cost, total: entry.cost };
            }
            return Ok(Lines { matched: Vec::new(), rows: rows.into_iter().collect() });
        };
        let matched = self.find(name, self.labels.used.iter().copied())?;
        let (profile, chosen) = (self.profile, FxHashSet::from_iter(matched.iter().copied()));
        // By frame, innermost first: its chosen lines, each with whether the frame ends there.
        let of_frame = |(frame, _)| {
            let lines = self.lines_at(frame).into_iter().rev().enumerate();
            lines
                .filter(|(_, line)| chosen.contains(&line.function))
                .map(|(depth, line)| (line, depth == 0))
                .collect()
        };
        let by_frame: Vec<Vec<(Line, bool)>> = profile.frames.iter().map(of_frame).collect();
        let lines_of = |stack: StackId| &by_frame[profile.stacks[stack].frame.index()];
        // By stack: itself or its nearest caller that has such a line.
        let mut nearest: Vec<Option<StackId>> = Vec::with_capacity(profile.stacks.len());
        for (id, node) in profile.stacks.iter() {
            let outer = node.caller.and_then(|it| nearest[it.index()]);
            nearest.push(if lines_of(id).is_empty() { outer } else { Some(id) });
        }

        // Each function's innermost call has the time, whichever others are around or inside it.
        let (from, mut seen) =
            (|stack: Option<StackId>| nearest[stack?.index()], FxHashSet::default());
        for entry in &self.costs {
            seen.clear();
            let calls =
                std::iter::successors(from(entry.stack), |&it| from(profile.stacks[it].caller));
            for call in calls {
                for &(line, is_last) in
                    lines_of(call).iter().filter(|it| seen.insert(it.0.function))
                {
                    let own = if is_last && entry.stack == Some(call) {
                        entry.cost
                    } else {
                        Cost::default()
                    };
                    *rows.entry(line).or_default() += Share { own, total: entry.cost };
                }
                if seen.len() == chosen.len() {
                    break;
                }
            }
        }
        Ok(Lines { matched, rows: rows.into_iter().collect() })
    }

    /// Outermost first.
    pub fn lines_at(&mut self, frame: FrameId) -> Vec<Line> {
        let symbols = match &self.profile.frames[frame] {
            Frame::Named { symbol, .. } => std::slice::from_ref(symbol),
            _ => self.profile.symbols(frame),
        };
        let functions = self.functions.at_frame(self.profile, frame).to_vec();
        let line = |(index, function)| {
            let symbol: Option<&Symbol> = symbols.get(index);
            let (file, number) = symbol.map_or((None, 0), |symbol| (symbol.file, symbol.line));
            Line { function: self.functions.not_inlined(function), file, number }
        };
        functions.into_iter().enumerate().map(line).collect()
    }
}
