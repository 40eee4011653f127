//! What the GPUs ran, and from where it was launched.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::{FunctionId, Query};
use crate::model::{Nanos, SpanKind};
use crate::order::SortRows;

pub struct KernelRow {
    pub name: FunctionId,
    pub kind: SpanKind,
    pub launches: u64,
    pub time: Nanos,
    pub longest: Nanos,
    /// Each outermost first, with its launches and time. The costliest is first.
    pub stacks: Vec<(Vec<FunctionId>, u64, Nanos)>,
}

impl Query<'_> {
    /// The most GPU time first, and then the most launches.
    pub fn kernels(&mut self) -> Vec<KernelRow> {
        let mut by_stack = FxHashMap::<_, (u64, Nanos, Nanos)>::default();
        for span in self.profile.spans().filter(|span| span.kind.is_launched()) {
            let (count, time, longest) = by_stack.entry((span.kind, span.stack)).or_default();
            (*count, *time, *longest) = (
                *count + 1,
                *time + self.profile.info.part_in_range(span),
                span.length.max(*longest),
            );
        }
        let mut by_name = BTreeMap::<_, (Nanos, BTreeMap<_, (u64, Nanos)>)>::new();
        for ((kind, stack), (count, time, longest)) in BTreeMap::from_iter(by_stack) {
            let mut stack = self.functions_of(stack);
            let Some(name) = stack.pop() else { continue };
            let (most, stacks) = by_name.entry((name, kind)).or_default();
            let sums = stacks.entry(stack).or_default();
            (*most, *sums) = (longest.max(*most), (sums.0 + count, sums.1 + time));
        }
        let mut rows = Vec::new();
        for ((name, kind), (longest, stacks)) in by_name {
            let mut stacks =
                Vec::from_iter(stacks.into_iter().map(|(stack, (n, time))| (stack, n, time)));
            stacks.sort_rows_by_key(|&(_, launches, time)| Reverse((time, launches)));
            let (launches, time) =
                stacks.iter().fold((0, Nanos(0)), |sum, it| (sum.0 + it.1, sum.1 + it.2));
            rows.push(KernelRow { name, kind, launches, time, longest, stacks });
        }
        rows.sort_rows_by_key(|row| Reverse((row.time, row.launches)));
        rows
    }
}
