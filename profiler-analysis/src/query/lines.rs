//! The hottest source lines.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Call, CallId, FunctionId, Query, QueryError, Share};
use crate::model::{Cost, Frame, FrameId, Id, Profile, StackTotal, StringId};

/// Without line information, a function is one line numbered 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub function: FunctionId,
    pub file: Option<StringId>,
    pub number: u32,
}

impl Line {
    /// As in `cart.py:12`.
    pub fn place(self, profile: &Profile) -> Option<String> {
        let file = profile.strings[self.file?].rsplit('/').next()?;
        (self.number > 0).then(|| format!("{file}:{}", self.number))
    }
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
        if let Some(name) = name {
            return Ok(self.lines_of(self.find(name, self.labels.used.iter().copied())?));
        }
        let mut rows = FxHashMap::<Line, Share>::default();
        for at in 0..self.costs.len() {
            let StackTotal { stack, cost, .. } = self.costs[at];
            let line = self.innermost_call(stack).map(|it| self.line_of(it));
            let line = line.unwrap_or_else(|| Line {
                function: self.functions.no_stack(),
                file: None,
                number: 0,
            });
            *rows.entry(line).or_default() += Share { own: cost, total: cost };
        }
        Ok(Lines { matched: Vec::new(), rows: rows.into_iter().collect() })
    }

    pub fn lines_of(&mut self, matched: Vec<FunctionId>) -> Lines {
        let mut rows = FxHashMap::<Line, Share>::default();
        self.visit_calls(&matched, |query, call, innermost, total| {
            let own = if call == innermost { total } else { Cost::default() };
            *rows.entry(query.line_of(call)).or_default() += Share { own, total };
        });
        Lines { matched, rows: rows.into_iter().collect() }
    }

    /// Gives `visit` the innermost call of each of `functions` in each stack, with the stack's
    /// innermost call and its cost.
    pub(super) fn visit_calls(
        &mut self,
        functions: &[FunctionId],
        mut visit: impl FnMut(&mut Self, CallId, CallId, Cost),
    ) {
        let (chosen, mut seen) = (FxHashSet::from_iter(functions), FxHashSet::default());
        // By call: itself or its nearest caller that is of a chosen function.
        let mut nearest: Vec<Option<CallId>> = Vec::new();
        for at in 0..self.costs.len() {
            let StackTotal { stack, cost, .. } = self.costs[at];
            let Some(innermost) = self.innermost_call(stack) else { continue };
            for id in (nearest.len()..=innermost.index()).map(CallId::from_index) {
                let Call { caller, function, .. } = self.call(id);
                let is_chosen = chosen.contains(&self.functions.not_inlined(function));
                let above = caller.and_then(|it| nearest[it.index()]);
                nearest.push(is_chosen.then_some(id).or(above));
            }
            let (mut next, from) = (Some(innermost), |call: Option<CallId>| nearest[call?.index()]);
            seen.clear();
            while let Some(call) = from(next).filter(|_| seen.len() < chosen.len()) {
                let Call { caller, function, .. } = self.call(call);
                if seen.insert(self.functions.not_inlined(function)) {
                    visit(self, call, innermost, cost);
                }
                next = caller;
            }
        }
    }

    pub fn line_of(&mut self, call: CallId) -> Line {
        let Call { function, frame, level, .. } = self.call(call);
        self.line(function, frame, level as usize)
    }

    /// Outermost first.
    pub fn lines_at(&mut self, frame: FrameId) -> Vec<Line> {
        let functions = self.functions.at_frame(self.profile, frame).to_vec();
        functions
            .into_iter()
            .enumerate()
            .map(|(level, function)| self.line(function, frame, level))
            .collect()
    }

    fn line(&mut self, function: FunctionId, frame: FrameId, level: usize) -> Line {
        let symbol = match &self.profile.frames[frame] {
            Frame::Named { symbol, .. } => Some(symbol),
            _ => self.profile.symbols(frame).get(level),
        };
        let (file, number) = symbol.map_or((None, 0), |symbol| (symbol.file, symbol.line));
        Line { function: self.functions.not_inlined(function), file, number }
    }
}
