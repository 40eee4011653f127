//! Compares two profiles.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::function::match_functions;
use super::{Group, Query, Share};
use crate::model::{Cost, Kind, LossKind, Measure, Profile, Unit};

/// Counts of samples vary by chance. A difference within this many standard deviations is noise.
const NOISE_DEVIATIONS: f64 = 3.0;

#[derive(Debug, thiserror::Error)]
pub enum DiffError {
    #[error("cannot compare {0} with {1}; choose with --event or --weight")]
    Unlike(String, String),
    #[error("--per-second needs the length of both profiles")]
    NoLength,
    #[error("--per-second does not apply to {0}, which is a level and has no rate")]
    NoRate(String),
}

/// Puts both profiles' costs into one unit.
#[derive(Clone, Debug)]
pub struct Scale {
    pub measure: Measure,
    pub unit: Unit,
    /// The measure in words.
    pub title: String,
    /// The length of each in seconds, if they are compared by the second.
    pub seconds: Option<[f64; 2]>,
}

impl Scale {
    /// Whole runs of a command are compared as they are, and stretches of ongoing work by the
    /// second, unless `per_second` says which. That needs both lengths.
    pub fn of(
        queries: &[Query; 2],
        weight: Option<Measure>,
        per_second: Option<bool>,
    ) -> Result<Self, DiffError> {
        let (measure, measures) = (common_measure(queries, weight)?, &queries[1].measures);
        let title = measures.title(measure).into_owned();
        let profiles = queries.each_ref().map(|query| query.profile);
        let seconds =
            Some(profiles.map(|it| it.duration().seconds())).filter(|it| !it.contains(&0.0));
        let seconds = match (per_second, measure.definition().kind) {
            (Some(true), Kind::Level) => return Err(DiffError::NoRate(title)),
            (Some(true), _) => Some(seconds.ok_or(DiffError::NoLength)?),
            (Some(false), _) | (_, Kind::Level) => None,
            (None, _) => seconds.filter(|_| profiles.iter().any(|it| it.is_fixed_length())),
        };
        Ok(Self { measure, unit: measures.unit(measure), title, seconds })
    }

    /// `side` is 0 for before and 1 for after.
    pub fn value(&self, side: usize, cost: Cost) -> f64 {
        cost.get(self.measure) as f64 / self.seconds.map_or(1.0, |seconds| seconds[side])
    }
}

/// What is asked for, or else what either goes by, or else their counts of samples.
fn common_measure(queries: &[Query; 2], weight: Option<Measure>) -> Result<Measure, DiffError> {
    let [before, after] = queries.each_ref().map(|query| &query.measures);
    let own = [after, before].map(|it| it.weight(weight));
    let is_comparable = |&it: &Measure| {
        // A filter can leave one of them without any of a measure that comes from events.
        (before.has(it) && after.has(it) || own == [it; 2])
            && (before.title(it), before.unit(it)) == (after.title(it), after.unit(it))
    };
    // Counts with fractions are of the same kind as whole ones.
    let counts_alike = [before, after]
        .iter()
        .all(|it| it.has_real_samples() || it.unit(it.main) == Unit::Millionths);
    let fallback =
        (weight.is_none_or(|it| it == Measure::Cpu) && counts_alike).then_some(Measure::Samples);
    let unlike = || DiffError::Unlike(before.title(own[1]).into(), after.title(own[0]).into());
    own.into_iter().chain(fallback).find(is_comparable).ok_or_else(unlike)
}

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub name: String,
    /// The name, with a file or module if another row has it too.
    pub label: String,
    pub file: Option<String>,
    pub module: Option<String>,
    /// Before and after.
    pub own: [f64; 2],
    pub total: [f64; 2],
    /// Of its own growth, from the luck of sampling.
    variance: f64,
}

impl Change {
    pub fn is_beyond_noise(&self) -> bool {
        self.own_growth().abs() > NOISE_DEVIATIONS * self.variance.sqrt()
    }

    pub fn own_growth(&self) -> f64 {
        self.own[1] - self.own[0]
    }

    pub fn total_growth(&self) -> f64 {
        self.total[1] - self.total[0]
    }
}

#[derive(Clone, Debug)]
pub struct Diff {
    pub scale: Scale,
    /// What grew most first, and what shrank most last.
    pub changes: Vec<Change>,
    pub totals: [f64; 2],
    /// How far the totals can differ by chance alone.
    pub noise: f64,
}

/// Two builds may have two names. If each profile has just one, it is the same program.
pub fn match_processes(before: &mut Profile, after: &Profile) {
    fn names(profile: &Profile) -> BTreeSet<&str> {
        // A filter leaves the tracks that it has emptied.
        let totals = profile.chunks.iter().flat_map(|chunk| &chunk.totals).map(|it| it.track);
        let (running, blocked) = (profile.samples(), profile.blocks());
        let tracks = running.map(|it| it.track).chain(blocked.map(|it| it.track)).chain(totals);
        let tracks = FxHashSet::from_iter(tracks.chain(profile.heap_changes().map(|it| it.track)));
        tracks.into_iter().map(|it| &*profile.strings[profile.track(it).process_name]).collect()
    }
    let both = [names(before), names(after)].map(Vec::from_iter);
    let [&[old], &[new]] = both.each_ref().map(Vec::as_slice) else { return };
    if !old.is_empty() && !new.is_empty() {
        let [old, new] = [old, new].map(str::to_owned).map(|it| before.strings.intern_str(&it));
        let names =
            before.tracks.iter_mut().flat_map(|it| [&mut it.process_name, &mut it.thread_name]);
        names.filter(|name| **name == old).for_each(|name| *name = new);
    }
}

impl Diff {
    /// It gives the queries labels in common, so that their graphs can be laid over each other.
    pub fn of(queries: &mut [Query; 2], scale: Scale, by: Group) -> Self {
        match_functions(queries);
        let mut changes = BTreeMap::<String, Change>::new();
        let (mut totals, mut variance) = ([0.0; 2], 0.0);
        for (side, query) in queries.iter_mut().enumerate() {
            let squared_length = scale.seconds.map_or(1.0, |it| it[side].powi(2));
            for (id, Share { own, total }) in query.flat_by_label(by) {
                let change = changes.entry(query.unique_label(id).into()).or_default();
                change.variance += query.measures.variance(scale.measure, own) / squared_length;
                change.name = query.matched_name(id).into();
                change.file = query.functions.file(query.profile, id).map(Into::into);
                change.module = query.module_name(id).map(Into::into);
                (change.own[side], change.total[side]) =
                    (scale.value(side, own), scale.value(side, total));
            }
            totals[side] = scale.value(side, query.whole());
            let of_stacks =
                query.costs.iter().map(|it| query.measures.variance(scale.measure, it.cost));
            variance += of_stacks.sum::<f64>() / squared_length;
        }
        let labelled = changes.into_iter().map(|(label, change)| Change { label, ..change });
        let mut changes: Vec<Change> = labelled.collect();
        changes.sort_by(|a, b| {
            b.own_growth()
                .total_cmp(&a.own_growth())
                .then(b.total_growth().total_cmp(&a.total_growth()))
        });
        Self { scale, changes, totals, noise: NOISE_DEVIATIONS * f64::sqrt(variance) }
    }

    pub fn growth(&self) -> f64 {
        self.totals[1] - self.totals[0]
    }

    pub fn grew_by_more_than(&self, percent: f64) -> bool {
        self.growth() > self.noise.max(self.totals[0] * percent / 100.0)
    }

    /// Why one of the profiles is unfit to judge by. A gate that passes because time is missing is
    /// worse than one that refuses.
    pub fn flaw(&self, queries: &[Query; 2]) -> Option<&'static str> {
        // Losses belong to no stack, so they are a share of all samples, whatever the filters keep.
        let lost_too_many = |query: &Query| {
            let taken = query.whole().samples().saturating_add(query.profile.info.samples_left_out);
            query.profile.lost(LossKind::Samples) > taken / 100
        };
        if self.totals.contains(&0.0) {
            Some("is empty")
        } else if self.scale.seconds.is_none()
            && queries.iter().any(|it| it.profile.info.is_cut_short)
        {
            Some("is cut short")
        } else if Measure::HEAP.contains(&self.scale.measure) {
            let lost = |query: &Query| {
                [LossKind::Allocations, LossKind::Frees]
                    .iter()
                    .any(|&it| query.profile.lost(it) > 0)
            };
            queries.iter().any(lost).then_some("lost some allocations or frees")
        } else {
            queries.iter().any(lost_too_many).then_some("lost over 1% of its samples")
        }
    }
}
