use std::collections::BTreeMap;

use super::Query;
use crate::model::{Cost, Frame, Id, LossKind, Nanos, Truncation};

/// How much was recorded, and how much of it can be trusted.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// 0 if unknown.
    pub duration: Nanos,
    pub cost: Cost,
    /// Of samples.
    pub truncated: BTreeMap<Truncation, u64>,
    pub lost: u64,
}

impl Summary {
    pub fn whole(&self) -> u64 {
        self.truncated.values().fold(self.cost.samples(), |rest, cut| rest.saturating_sub(*cut))
    }
}

impl Query<'_> {
    pub fn summary(&self) -> Summary {
        let profile = self.profile;
        let cut_by = profile.fold_stacks(None, |outer, frame| match profile.frames[frame] {
            Frame::Truncated(why) => Some(why),
            _ => outer,
        });
        let (duration, lost) = (profile.duration(), profile.lost(LossKind::Samples));
        let mut summary = Summary { duration, lost, ..Summary::default() };
        for entry in &self.costs {
            summary.cost += entry.cost;
            let why = entry.stack.and_then(|stack| cut_by[stack.index()]);
            if let Some(why) = why.filter(|_| entry.cost.samples() > 0) {
                let count = summary.truncated.entry(why).or_default();
                *count = count.saturating_add(entry.cost.samples());
            }
        }
        summary
    }
}
