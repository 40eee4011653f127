//! Views of a profile. They need no privilege and know nothing of how it was made.

mod annotation;
mod blame;
mod blocked;
mod callees;
mod callers;
mod causes;
mod condense;
mod contexts;
mod counters;
pub mod diff;
mod estimates;
mod exceptions;
pub mod filter;
mod flat;
mod function;
mod gpu;
mod group;
mod kernels;
mod lines;
mod marks;
mod own_code;
mod probes;
mod processes;
mod sample_bias;
mod selection;
mod show;
mod span_work;
mod stack_costs;
mod stolen;
mod stretches;
mod summary;
#[cfg(test)]
mod tests;
mod threads;
mod throttling;
mod transform;
mod tree;
mod wait_kind;
mod wait_rank;
mod waits;

pub use annotation::{Annotation, Site};
pub use blame::Blame;
pub use condense::{Condenser, SUMMED_WITH_WAITS};
pub use contexts::CallTree;
pub use counters::{Piece, pieces};
pub use estimates::Estimates;
pub use exceptions::ThrowSite;
pub use filter::Filters;
pub use flat::Share;
pub use function::{
    Function, FunctionId, FunctionKind, Functions, Language, abbreviated, abbreviated_apart,
    match_functions, short_name,
};
pub use group::Group;
pub use lines::{Line, Lines};
pub use marks::link_pairs;
pub use show::{Call, CallId, Frames, Show, ShowOptions};
pub use span_work::Work;
pub use stack_costs::without_scheduler_hook;
pub use summary::Summary;
pub use transform::{Action, Targets, Transform};
pub use tree::{NodeId, Tree};
pub use wait_kind::{WaitKinds, wait_kind, wait_kind_of_stack};

use self::function::Labels;
use crate::model::{Cost, Measure, Measures, Profile, StackTotal};

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("--from and --to need timed samples, and this profile has only sums")]
    NoTimestamps,
    #[error("--to {to:.3} s is not after {start:.3} s, where this part of the run begins")]
    BeforeStart { to: f64, start: f64 },
    #[error("--from {from:.3} s is not before the end of the range, at {to:.3} s")]
    EmptyRange { from: f64, to: f64 },
    #[error("this profile does not say when it was made; give --from and --to from its start")]
    NoWallClock,
    #[error("it has nothing for that time: it is from {} to {}", .0[0], .0[1])]
    OutsideRecording([String; 2]),
    #[error("{0} needs off-CPU time: record with --off-cpu")]
    NoOffCpu(&'static str),
    #[error("no function `{name}` in the profile{hint}")]
    NoSuchFunction { name: String, hint: String },
    #[error("no mark `{0}` in the profile; `--view marks` lists them")]
    NoSuchMark(String),
    #[error("--gpu-idle needs a GPU's utilisation, kernels or spans, and this profile has none")]
    NoGpu,
    #[error("--weight {} needs {}", .0.name(), .0.definition().needs)]
    NoSuchMeasure(Measure),
    #[error("no span {0} in the profile; `--view spans` and `--view frames` list their ids")]
    NoSuchSpan(u64),
}

/// Whether a profile with these measures can be shown by `weight`.
pub fn check_weight(measures: &Measures, weight: Option<Measure>) -> Result<(), QueryError> {
    let weight = measures.weight(weight);
    if measures.has(weight) { Ok(()) } else { Err(QueryError::NoSuchMeasure(weight)) }
}

/// A profile with its events summed by thread and stack, from which every view starts.
pub struct Query<'a> {
    pub profile: &'a Profile,
    pub measures: Measures,
    pub functions: Functions,
    /// Sorted by track.
    pub costs: Vec<StackTotal>,
    labels: Labels,
    shown: show::Shown,
}

impl<'a> Query<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self::with_functions(profile, Functions::default())
    }

    /// `functions` are those of an earlier query of this profile, which saves naming its frames again.
    pub fn with_functions(profile: &'a Profile, mut functions: Functions) -> Self {
        let costs = stack_costs::sum(profile);
        let labels = Labels::new(profile, &mut functions, &costs);
        Self {
            profile,
            measures: profile.measures(),
            functions,
            costs,
            labels,
            shown: Default::default(),
        }
    }

    /// Of those that have a cost.
    pub fn function_count(&self) -> usize {
        self.labels.used.len()
    }

    pub fn whole(&self) -> Cost {
        self.costs.iter().map(|it| it.cost).sum()
    }

    /// What a flame graph or folded stacks count for `weight`. That is samples, if they all stand
    /// for the same amount of it and so have the same shares.
    pub fn counted_for(&self, weight: Measure) -> Measure {
        if weight != self.measures.of_sample_weights() || !self.measures.has_real_samples() {
            return weight;
        }
        let sampled = self.costs.iter().filter(|it| it.cost.samples() > 0 || it.cost[weight] > 0);
        let each = sampled.map(|it| it.cost[weight] as f64 / it.cost.samples() as f64);
        let (least, most) = each.fold((f64::MAX, 0.0), |all, it| (it.min(all.0), it.max(all.1)));
        // Times that were worked out from counts are rounded.
        if most <= least * 1.001 { Measure::Samples } else { weight }
    }
}
