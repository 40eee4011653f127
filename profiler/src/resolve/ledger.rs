//! What the resolver is told about probes, and the running totals that `rprof ctl` reads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use rustc_hash::{FxHashMap, FxHashSet};
use tracing::warn;

use super::Role;
use crate::capture::probes::NewHits;
use crate::model::{
    Calls, Nanos, Pid, ProbeKind, Profile, Span, SpanKind, TagId, heavy_probes, span_flag,
};

/// The shortest stretch over which the probes' share of the time is judged.
const JUDGED: Nanos = Nanos::from_millis(1000);

#[derive(Clone, Debug)]
pub struct Probe {
    pub name: Arc<str>,
    pub kind: ProbeKind,
    pub role: Role,
}

pub enum ProbeNews {
    /// Probes are numbered in the order of these.
    Defined(Probe),
    On(u32),
    Off(u32, Nanos),
    Counted {
        start: Nanos,
        end: Nanos,
        hits: Vec<NewHits>,
    },
    /// A process ran before its probes were in place.
    Late,
    /// A process has had its probes taken out for a while.
    Interrupted(Pid, Nanos),
    /// Is answered once all that happened before the time is in.
    Question(Nanos, Sender<Totals>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FunctionTotals {
    pub calls: u64,
    /// Whole spans.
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

/// Since the recording began, by name.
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

pub struct Ledger {
    pub news: Receiver<ProbeNews>,
    pub probes: Vec<Probe>,
    pub questions: Vec<(Nanos, Sender<Totals>)>,
    /// They take effect once the hits before them are in.
    /// The probes whose open calls are to be ended, in one process or in all, and when.
    pub retirements: Vec<(u32, Option<Pid>, Nanos)>,
    pub totals: Totals,
    /// By name, since the time and the CPU time in `judged_from`.
    costs: FxHashMap<Arc<str>, Nanos>,
    judged_from: Option<(Nanos, Nanos)>,
    warned_of: FxHashSet<String>,
}

impl Ledger {
    pub fn new(news: Receiver<ProbeNews>) -> Self {
        let (probes, questions, retirements, totals, costs, warned_of) = Default::default();
        let judged_from = None;
        Self { news, probes, questions, retirements, totals, costs, judged_from, warned_of }
    }

    pub fn add_hits(&mut self, name: &Arc<str>, hits: &NewHits) {
        self.totals.functions.entry(Arc::clone(name)).or_default().calls += hits.calls;
        *self.costs.entry(Arc::clone(name)).or_default() += hits.cost;
    }

    /// Calls that are still open add their time so far, so that a reset leaves that behind.
    pub fn answer(
        &mut self,
        complete_until: Nanos,
        profile: &Profile,
        open: impl Fn() -> Vec<Span>,
    ) {
        for (_, reply) in self.questions.extract_if(.., |(time, _)| *time <= complete_until) {
            let mut totals = self.totals.clone();
            totals.add_spans(profile, &open());
            let _ = reply.send(totals);
        }
    }

    /// Warns once of each function. `cpu` is all that has been sampled so far.
    pub fn judge(&mut self, (start, end): (Nanos, Nanos), cpu: Nanos) {
        let Some((since, cpu_before)) = self.judged_from.filter(|(since, _)| *since <= start)
        else {
            self.costs.clear();
            return self.judged_from = Some((end, cpu));
        };
        if end - since < JUDGED {
            return;
        }
        let costs = self.costs.iter().map(|(name, &cost)| (&**name, cost));
        if let Some((name, warning)) = heavy_probes(costs, cpu - cpu_before, end - since)
            && self.warned_of.insert(name.into())
        {
            warn!("warning: {warning}");
        }
        self.costs.clear();
        self.judged_from = Some((end, cpu));
    }
}
