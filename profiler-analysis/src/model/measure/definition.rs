//! All that rprof needs to know of a measure.

use super::{Measure, Measures, Unit};
use crate::model::{Cost, MarkId, Profile, StackId, TrackId};

/// Where a cost arose: on which thread, inside which marks, and in which code.
pub type Context = (TrackId, Option<MarkId>, Option<StackId>);

pub type Amounts<'a> = Box<dyn Iterator<Item = (Context, u64)> + 'a>;

pub struct Definition {
    /// What `--weight` takes, and what recordings store.
    pub name: &'static str,
    /// A noun for the middle of a sentence, such as `wall time`.
    pub title: &'static str,
    pub help: &'static str,
    pub unit: Unit,
    pub kind: Kind,
    /// The measures that this one includes. They have no parts themselves.
    pub parts: &'static [Measure],
    /// The viewer and exported pages offer it as a weight.
    pub is_in_menu: bool,
    /// The names of pprof's sample types that are read as it. The first is the one written.
    pub pprof_types: &'static [&'static str],
    /// Its column for a thread or a whole profile.
    pub overall: Field,
    /// Its column for what a function took itself.
    pub own: Field,
    /// Its column for what a function took with all that it called.
    pub total: Field,
    /// Finishes the sentence "--weight NAME needs", for a profile that lacks it.
    pub needs: &'static str,
    /// How much one stack's amount, without its parts, varies between runs by the luck of sampling.
    pub variance: fn(Cost, &Measures) -> f64,
    /// Finds it in a profile's events. Samples, blocks and imported sums need no such function.
    pub from_events: Option<fn(&Profile) -> Amounts<'_>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It adds up over time, so a longer recording has more of it.
    Sum,
    /// It is a state at one moment, so it has no rate.
    Level,
}

/// A column of a report.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// In JSON and CSV.
    pub key: &'static str,
    pub heading: &'static str,
    /// Otherwise a table has it only when its measure is the weight.
    pub is_always_shown: bool,
}

impl Field {
    pub const fn shown(key: &'static str, heading: &'static str) -> Self {
        Self { key, heading, is_always_shown: true }
    }

    pub const fn as_weight(key: &'static str, heading: &'static str) -> Self {
        Self { key, heading, is_always_shown: false }
    }
}

/// The variance of what is counted in full.
pub fn exact(_: Cost, _: &Measures) -> f64 {
    0.0
}

/// The variance of an amount that was estimated from samples, whose number is a Poisson variable.
pub fn from_samples(measure: Measure, cost: Cost) -> f64 {
    match cost.samples() {
        0 => 0.0,
        samples => (cost[measure] as f64).powi(2) / samples as f64,
    }
}

/// The variances of some objects' number and bytes. A heap profiler takes an object of `size` with
/// the probability `p = 1 - exp(-size / interval)`, and scales what it takes by `1 / p`.
pub fn from_heap_samples(objects: u64, bytes: u64, measures: &Measures) -> [f64; 2] {
    if measures.bytes_per_sample <= 1 || bytes == 0 {
        return [0.0; 2];
    }
    // Objects of unknown size are taken to be small, which gives the most variance.
    let objects = if objects == 0 { bytes } else { objects } as f64;
    let size = bytes as f64 / objects;
    let of_number = objects / (size / measures.bytes_per_sample as f64).exp_m1();
    [of_number, of_number * size * size]
}

/// The variance of some of the bytes that were allocated, whose objects are taken to be like the rest.
pub fn of_part_of_heap(measure: Measure, cost: Cost, measures: &Measures) -> f64 {
    let (objects, bytes) = (cost[Measure::AllocObjects], cost[Measure::AllocBytes]);
    from_heap_samples(objects, bytes, measures)[1] * cost[measure] as f64 / bytes.max(1) as f64
}
