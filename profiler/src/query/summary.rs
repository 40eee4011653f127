use std::collections::BTreeMap;

use crate::model::{Frame, Id, LossKind, Nanos, Profile, Truncation};

/// How much was recorded, and how much of it can be trusted.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub duration: Nanos,
    pub samples: u64,
    pub truncated: BTreeMap<Truncation, u64>,
    pub lost: u64,
    pub task_event_overflows: u64,
    pub throttles: u64,
}

impl Summary {
    pub fn of(profile: &Profile) -> Self {
        let mut cut_by: Vec<Option<Truncation>> = Vec::with_capacity(profile.stacks.len());
        for (_, node) in profile.stacks.iter() {
            cut_by.push(match (node.caller, profile.frames[node.frame]) {
                (Some(caller), _) => cut_by[caller.index()],
                (None, Frame::Truncated(why)) => Some(why),
                (None, _) => None,
            });
        }
        let mut summary = Self {
            duration: profile.duration(),
            lost: profile.lost(LossKind::Samples),
            task_event_overflows: profile.lost(LossKind::TaskEvents),
            throttles: profile.lost(LossKind::Throttles),
            ..Self::default()
        };
        for sample in profile.samples() {
            summary.samples += 1;
            if let Some(why) = sample.stack.and_then(|stack| cut_by[stack.index()]) {
                *summary.truncated.entry(why).or_default() += 1;
            }
        }
        summary
    }

    pub fn whole(&self) -> u64 {
        self.samples - self.truncated.values().sum::<u64>()
    }
}
