//! Views of a profile. They need no privilege and know nothing of how it was made.

mod callers;
mod contexts;
mod counters;
pub mod diff;
mod estimates;
mod exceptions;
mod filter;
mod flat;
mod function;
mod gpu;
mod group;
mod kernels;
mod lines;
mod marks;
mod names;
mod period;
mod probes;
mod span_work;
mod stack_costs;
mod stretches;
mod summary;
#[cfg(test)]
mod tests;
mod threads;
mod tree;
mod waits;
mod weight;

pub use contexts::CallTree;
pub use counters::{Piece, pieces};
pub use estimates::Estimates;
pub use filter::Filter;
pub use flat::Share;
pub use function::{Function, FunctionId, FunctionKind, Functions};
pub use group::Group;
pub use marks::link_pairs;
pub use names::short_name;
pub use span_work::Work;
pub use stack_costs::{StackCost, without_scheduler_hook};
pub use summary::Summary;
pub use tree::{NodeId, Tree};
pub use weight::Weight;

use crate::model::Profile;

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("--from and --to need timed samples, and this profile has only sums")]
    NoTimestamps,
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
    #[error("--gpu-idle needs a GPU's utilisation or kernels, and this profile has neither")]
    NoGpu,
    #[error("--weight gpu needs the times of kernels: record with --cuda -- COMMAND")]
    NoGpuTime,
}

/// A profile with its events summed by thread and stack, from which every view starts.
pub struct Query<'a> {
    pub profile: &'a Profile,
    pub functions: Functions,
    /// Sorted by track.
    pub costs: Vec<StackCost>,
}

impl<'a> Query<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, functions: Functions::default(), costs: stack_costs::sum(profile) }
    }
}
