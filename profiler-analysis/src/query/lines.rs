//! The hottest source lines.

use rustc_hash::FxHashMap;

use super::{FunctionId, Query, QueryError, Share};
use crate::model::{Cost, Frame, FrameId, Id, StringId, Symbol};

/// Without line information, a function is one line numbered 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub function: FunctionId,
    pub file: Option<StringId>,
    pub number: u32,
}

impl Query<'_> {
    /// The lines of the functions called `name`, where a line's total includes what it calls. With
    /// no name, the line at which each sample ended.
    pub fn lines(&mut self, name: Option<&str>) -> Result<Vec<(Line, Share)>, QueryError> {
        let profile = self.profile;
        let by_frame: Vec<Vec<Line>> =
            profile.frames.iter().map(|(id, _)| self.lines_at(id)).collect();
        let all = by_frame.iter().flatten().map(|line| line.function);
        let chosen = name.map(|name| self.functions.find(name, all)).transpose()?;
        let is_chosen = |line: &&Line| chosen.as_ref().is_none_or(|it| it.contains(&line.function));

        // For each stack, the innermost chosen line and whether the stack ends there.
        let innermost = profile.fold_stacks(None, |outer: Option<(&Line, bool)>, frame| {
            let lines = &by_frame[frame.index()];
            let here = lines.iter().rev().enumerate().find(|(_, line)| is_chosen(line));
            here.map(|(depth, line)| (line, depth == 0)).or(outer.map(|(line, _)| (line, false)))
        });
        let mut rows = FxHashMap::<Line, Share>::default();
        for entry in &self.costs {
            if let Some((line, is_own)) = entry.stack.and_then(|stack| innermost[stack.index()]) {
                let own = if is_own { entry.cost } else { Cost::default() };
                *rows.entry(*line).or_default() += Share { own, total: entry.cost };
            }
        }
        Ok(rows.into_iter().collect())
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
