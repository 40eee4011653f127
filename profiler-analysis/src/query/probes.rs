//! What probes counted and timed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::marks::MarkRow;
use super::{FunctionId, FunctionKind, Query, Share, abbreviated};
use crate::model::{Calls, CodeKind, Nanos, ProbeKind, Span, SpanKind, heavy_probes, span_flag};
use crate::order::SortRows;
use crate::text::grouped;

/// All the probes of one name.
pub struct ProbeRow<'a> {
    pub name: &'a str,
    pub kind: ProbeKind,
    pub calls: u64,
    /// Those of the calls that came while it was only counted.
    only_counted: u64,
    /// What the probes took from the target, in the function and around it.
    pub cost: Nanos,
    pub spans: Option<MarkRow<'a>>,
}

impl<'a> ProbeRow<'a> {
    fn new(name: &'a str, kind: ProbeKind) -> Self {
        Self { name, kind, calls: 0, only_counted: 0, cost: Nanos(0), spans: None }
    }

    fn calls_while_timed(&self) -> u64 {
        self.calls.saturating_sub(self.only_counted)
    }

    /// The calls that should have a whole span and have none. `None` if it is not timed.
    pub fn untimed(&self) -> Option<u64> {
        let whole = self.spans.as_ref().map(|it| it.calls.count - it.repaired());
        whole
            .or((self.kind == ProbeKind::Time).then_some(0))
            .map(|whole| self.calls_while_timed().saturating_sub(whole))
    }
}

impl<'a> Query<'a> {
    fn counted(&self) -> BTreeMap<&'a str, ProbeRow<'a>> {
        let mut rows = BTreeMap::new();
        for hits in self.profile.probe_hits() {
            let (name, kind) = (&*self.profile.strings[hits.name], hits.kind);
            let row = rows.entry(name).or_insert(ProbeRow::new(name, kind));
            row.calls = row.calls.saturating_add(hits.calls);
            if kind == ProbeKind::Count {
                row.only_counted = row.only_counted.saturating_add(hits.calls);
            }
            (row.kind, row.cost) = (row.kind.max(kind), row.cost + hits.cost);
        }
        rows
    }

    /// The most time first, and then the most calls.
    pub fn probes(&self) -> Vec<ProbeRow<'a>> {
        let mut rows = self.counted();
        // A call that was suspended goes with the others.
        let kind_of = |span: &Span| {
            let kind = if span.kind == SpanKind::Async { SpanKind::Nested } else { span.kind };
            span.has(span_flag::PROBED).then_some(kind)
        };
        for spans in self.marks_by(kind_of) {
            let name = spans.name;
            let kind =
                if spans.kind == SpanKind::Nested { ProbeKind::Time } else { ProbeKind::Usdt };
            let row = rows.entry(name).or_insert(ProbeRow::new(name, kind));
            // Filters leave spans where they cannot tell which of the kernel's counts to keep.
            row.calls = row.calls.max(row.only_counted.saturating_add(spans.calls.count));
            row.spans = row.spans.take().or(Some(spans).filter(|it| it.kind == SpanKind::Nested));
        }
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_rows_by_key(|row| {
            let time = row.spans.as_ref().map(|spans| spans.calls.wall);
            Reverse((row.kind != ProbeKind::Support, time, row.calls))
        });
        rows
    }

    pub fn probe_warning(&self, cpu: Nanos) -> Option<String> {
        let rows = self.counted();

        let costs = rows.values().map(|row| (row.name, row.cost));
        heavy_probes(costs, cpu, self.profile.duration()).map(|(_, warning)| warning)
    }

    /// A few calls are always open at the end.
    pub fn untimed_warning(&self) -> Option<String> {
        self.profile.probe_hits().find(|it| it.kind == ProbeKind::Time)?;
        let is_many = |row: &&ProbeRow| {
            row.untimed().is_some_and(|it| it > 10 && it > row.calls_while_timed() / 10)
        };
        let rows = self.probes();
        let row = rows.iter().find(is_many)?;
        Some(format!(
            "warning: {} of {} calls of {} were not seen to end, so its time is low",
            grouped(row.untimed()?),
            grouped(row.calls_while_timed()),
            abbreviated(row.name, 100)
        ))
    }

    /// Gives each counted function its calls, and a row if no sample fell in it.
    pub fn add_counted(
        &mut self,
        rows: &mut Vec<(FunctionId, Share)>,
        calls: &mut FxHashMap<FunctionId, Calls>,
    ) {
        let native = FunctionKind::Code(CodeKind::Native);
        let is_function = |row: &ProbeRow| matches!(row.kind, ProbeKind::Count | ProbeKind::Time);
        for ProbeRow { name, calls: count, .. } in self.probes().into_iter().filter(is_function) {
            let (profile, functions) = (self.profile, &self.functions);
            let is_it = |&id: &FunctionId| {
                let has_name = functions.name(id) == name
                    || functions.aliases(profile, id).any(|it| it == name);
                functions.get(id).kind == native && has_name
            };
            let mut found = Vec::from_iter(rows.iter().map(|(id, _)| *id).filter(is_it));
            if found.len() > 1 {
                // The loader has copies of some of libc's functions, which programs do not call.
                found.retain(|&id| !functions.is_loaders(profile, id));
            }
            // The calls of several namesakes are known only as a sum, which gets a row of its own.
            let function = match found[..] {
                [only] => only,
                _ => rows.push_mut((self.functions.label(name, native), Share::default())).0,
            };
            calls.insert(function, Calls { count, ..Calls::default() });
        }
    }
}
