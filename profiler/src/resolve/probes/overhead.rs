//! Warns, once for each function, when probes take much of the target's time.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tracing::warn;

use crate::model::{Nanos, heavy_probes};

/// The shortest stretch over which the probes' share of the time is judged.
const JUDGED: Nanos = Nanos::from_millis(1000);

#[derive(Default)]
pub struct Overhead {
    /// What each function's probes have cost since the time, and the CPU time, in `judged_from`.
    costs: FxHashMap<Arc<str>, Nanos>,
    judged_from: Option<(Nanos, Nanos)>,
    warned_of: FxHashSet<String>,
}

impl Overhead {
    pub fn add(&mut self, name: &Arc<str>, cost: Nanos) {
        *self.costs.entry(Arc::clone(name)).or_default() += cost;
    }

    /// `cpu` is all the CPU time that has been sampled so far.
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
