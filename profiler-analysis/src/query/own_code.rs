//! The user's own functions, each charged with what it calls in libraries and the kernel.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::lines::Line;
use super::show::is_of_system;
use super::{CallId, FunctionId, Query};
use crate::model::{Measure, StackId, StackTotal};
use crate::order::SortRows;

pub struct OwnFunction {
    pub function: FunctionId,
    pub amount: u64,
    /// The one that is charged with most of that.
    pub line: Line,
}

impl Query<'_> {
    /// The amounts of [`Self::own_code`] in no order, and how much of them all is in what those
    /// functions call. It finds no lines, and so is much quicker.
    pub fn own_totals(&mut self, measure: Measure) -> (Vec<(FunctionId, u64)>, u64) {
        let (mut by_function, mut below) = (FxHashMap::<FunctionId, u64>::default(), 0_u64);
        for at in 0..self.costs.len() {
            let (stack, amount) = (self.costs[at].stack, self.costs[at].cost.get(measure));
            let Some(innermost) = self.innermost_call(stack) else { continue };
            let Some(own) = self.shown.stacks.nearest_own(self.profile, &self.functions, innermost)
            else {
                continue;
            };
            let sum = by_function.entry(self.call(own).function).or_default();
            *sum = sum.saturating_add(amount);
            below = below.saturating_add(if own == innermost { 0 } else { amount });
        }
        let mut joined = FxHashMap::<FunctionId, u64>::default();
        for (function, amount) in by_function {
            let sum = joined.entry(self.functions.not_inlined(function)).or_default();
            *sum = sum.saturating_add(amount);
        }
        (Vec::from_iter(joined), below)
    }

    /// The costliest first.
    pub fn own_code(&mut self, measure: Measure) -> Vec<OwnFunction> {
        self.charge(measure, Self::own_call)
    }

    /// As [`Self::own_code`], but a stack that has none of it goes by its innermost function outside
    /// the C library, if it has one.
    pub fn allocation_sites(&mut self, measure: Measure) -> Vec<OwnFunction> {
        self.charge(measure, |query, stack| {
            query.own_call(stack).or_else(|| {
                let innermost = query.innermost_call(stack);
                let is_outside = |&it: &CallId| {
                    !query.module_name(query.call(it).function).is_some_and(is_of_system)
                };
                query.call_and_callers(innermost).find(is_outside).or(innermost)
            })
        })
    }

    fn charge(
        &mut self,
        measure: Measure,
        call_of: impl Fn(&mut Self, Option<StackId>) -> Option<CallId>,
    ) -> Vec<OwnFunction> {
        let mut by_line = FxHashMap::<Line, u64>::default();
        for at in 0..self.costs.len() {
            let StackTotal { stack, cost, .. } = self.costs[at];
            if cost.get(measure) > 0
                && let Some(call) = call_of(self, stack)
            {
                let sum = by_line.entry(self.line_of(call)).or_default();
                *sum = sum.saturating_add(cost.get(measure));
            }
        }
        let mut lines = Vec::from_iter(by_line);
        lines.sort_unstable_by_key(|&(line, amount)| (line.function, Reverse(amount), line.number));
        let function = |lines: &[(Line, u64)]| OwnFunction {
            function: lines[0].0.function,
            amount: lines.iter().fold(0, |sum: u64, it| sum.saturating_add(it.1)),
            line: lines[0].0,
        };
        let mut all =
            Vec::from_iter(lines.chunk_by(|a, b| a.0.function == b.0.function).map(function));
        all.sort_rows_by_key(|it| (Reverse(it.amount), self.functions.name(it.function)));
        all
    }
}
