//! What probes counted in the kernel, and what they cost.

use std::cmp::Reverse;

use super::{Nanos, Profile, StringId, TagId, TagValue, TrackId};
use crate::text::{percent, shortened};

/// Above this share of the target's time, probes change what they measure.
const HEAVY_PERCENT: u64 = 10;

/// What [`super::LossKind::LateProbes`] means to a person.
pub const LATE_PROBES: &str = "a new process or library ran before its probes were in place, or \
    while they were out for a debugger, so calls may be low; PATH:FN probes a library before it \
    is loaded";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ProbeKind {
    /// Serves another feature, and is listed for its cost.
    Support,
    Count,
    Time,
    Usdt,
}

impl ProbeKind {
    /// In the order that recordings number them.
    pub const ALL: [Self; 4] = [Self::Support, Self::Count, Self::Time, Self::Usdt];

    pub fn name(self) -> &'static str {
        match self {
            Self::Support => "support",
            Self::Count => "count",
            Self::Time => "time",
            Self::Usdt => "usdt",
        }
    }
}

/// One thread's passes through the probes of one name, in a stretch of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeHits {
    pub start: Nanos,
    pub length: Nanos,
    /// `None` says only that the probes are on, so that a function without calls is listed too.
    pub track: Option<TrackId>,
    pub name: StringId,
    pub kind: ProbeKind,
    pub calls: u64,
    /// What the probes took from the thread, by calibration.
    pub cost: Nanos,
}

/// The keys of the tags of a span with [`super::span_flag::THROW`].
pub mod throw_tag {
    pub const TYPE: &str = "type";
    /// One for each class that the type derives from, directly or not.
    pub const BASE: &str = "base";
    /// Present in a rethrow.
    pub const AGAIN: &str = "rethrow";
}

/// What a span with [`super::span_flag::THROW`] says.
#[derive(Clone, Debug, Default)]
pub struct Thrown<'a> {
    pub name: &'a str,
    pub bases: Vec<&'a str>,
    pub is_rethrow: bool,
}

impl Profile {
    pub fn probe_hits(&self) -> impl Iterator<Item = &ProbeHits> {
        self.chunks.iter().flat_map(|chunk| &chunk.probe_hits)
    }

    pub fn thrown(&self, tags: Option<TagId>) -> Thrown<'_> {
        let mut thrown = Thrown::default();
        for tag in self.tag_list(tags) {
            match (tag.key.map_or("", |key| &self.strings[key]), tag.value) {
                (throw_tag::TYPE, TagValue::Text(it)) => thrown.name = &self.strings[it],
                (throw_tag::BASE, TagValue::Text(it)) => thrown.bases.push(&self.strings[it]),
                (key, _) => thrown.is_rethrow |= key == throw_tag::AGAIN,
            }
        }
        thrown
    }
}

/// The name of the costliest probe and a warning, if all together took too much. The target's time
/// is its CPU time, or `elapsed` if that is more.
pub fn heavy_probes<'a>(
    costs: impl Iterator<Item = (&'a str, Nanos)> + Clone,
    cpu: Nanos,
    elapsed: Nanos,
) -> Option<(&'a str, String)> {
    let (name, most) = costs.clone().max_by_key(|&(name, cost)| (cost, Reverse(name)))?;
    let (all, whole) = (costs.fold(Nanos(0), |sum, (_, cost)| sum + cost).0, cpu.max(elapsed).0);
    let warning = format!(
        "probes took {} of the target's time, and those of {} took {}",
        percent(all.min(whole), whole),
        shortened(name, 100),
        percent(most.0.min(whole), whole),
    );
    (all > whole / 100 * HEAVY_PERCENT).then_some((name, warning))
}
