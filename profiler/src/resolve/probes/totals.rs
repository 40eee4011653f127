//! The running totals of probed calls and of throws, which `rprof ctl` reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Calls, Nanos, Profile, Span, SpanKind, TagId, span_flag};

#[derive(Clone, Copy, Debug, Default)]
pub struct FunctionTotals {
    pub calls: u64,
    /// How many calls were timed from start to end.
    pub timed: u64,
    pub gross: Nanos,
    pub injected: Nanos,
}

#[derive(Clone, Debug, Default)]
pub struct ThrowTotals {
    pub throws: u64,
    pub rethrows: u64,
    pub bases: Vec<String>,
}

/// The totals since the recording began, by the name of the function or thrown type.
#[derive(Clone, Debug, Default)]
pub struct Totals {
    pub functions: FxHashMap<Arc<str>, FunctionTotals>,
    pub thrown: BTreeMap<String, ThrowTotals>,
    pub lost_hits: u64,
    /// How often a process ran before its probes were in place.
    pub late: u64,
}

impl Totals {
    pub fn add_spans(&mut self, profile: &Profile, spans: &[Span]) {
        let mut throws = FxHashMap::<Option<TagId>, u64>::default();
        for span in spans {
            if span.has(span_flag::THROW) {
                *throws.entry(span.tags).or_default() += 1;
            } else if span.has(span_flag::PROBED) && span.kind != SpanKind::Instant {
                let name = profile.mark_name(span.mark);
                let totals = match self.functions.get_mut(name) {
                    Some(known) => known,
                    None => self.functions.entry(name.into()).or_default(),
                };
                let calls = Calls::by_name(span, profile.is_recursive(span.mark));
                totals.timed += u64::from(!span.is_repaired());
                totals.gross += calls.wall + calls.injected;
                totals.injected += calls.injected;
            }
        }
        for (tags, count) in throws {
            let thrown = profile.thrown(tags);
            let totals = self.thrown.entry(thrown.name.into()).or_default();
            *if thrown.is_rethrow { &mut totals.rethrows } else { &mut totals.throws } += count;
            totals.bases = thrown.bases.into_iter().map(Into::into).collect();
        }
    }
}
