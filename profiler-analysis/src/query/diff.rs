//! Compares two profiles.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;

use super::{Group, Query, Share, Weight};
use crate::model::{Cost, Profile};

/// Counts of samples vary by chance. A difference within this many standard deviations is noise.
const NOISE_DEVIATIONS: f64 = 3.0;

/// Puts both profiles' costs into one unit.
#[derive(Clone, Copy, Debug)]
pub struct Scale {
    weight: Weight,
    /// Nanoseconds if both profiles know their times, and samples otherwise.
    pub is_time: bool,
    /// The length of each in seconds, if they are compared by the second.
    pub seconds: Option<[f64; 2]>,
}

impl Scale {
    /// Whole runs of a command are compared as they are, and stretches of ongoing work by the
    /// second, unless `per_second` says which. That needs both lengths.
    pub fn of(queries: &[Query; 2], weight: Weight, per_second: Option<bool>) -> Option<Self> {
        let profiles = queries.each_ref().map(|query| query.profile);
        let seconds =
            Some(profiles.map(|it| it.duration().seconds())).filter(|it| !it.contains(&0.0));
        let seconds = match per_second {
            Some(true) => Some(seconds?),
            Some(false) => None,
            None => seconds.filter(|_| profiles.iter().any(|it| it.is_fixed_length())),
        };
        Some(Self { weight, is_time: profiles.iter().all(|it| it.info.has_cpu_time), seconds })
    }

    /// `side` is 0 for before and 1 for after.
    pub fn value(&self, side: usize, cost: Cost) -> f64 {
        self.weight.amount(cost, self.is_time) as f64
            / self.seconds.map_or(1.0, |seconds| seconds[side])
    }
}

#[derive(Clone, Debug, Default)]
pub struct Change {
    pub name: String,
    /// Before and after.
    pub own: [f64; 2],
    pub total: [f64; 2],
}

impl Change {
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
        let tracks = FxHashSet::from_iter(tracks);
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
    /// Functions are matched by name, because addresses and files change between builds.
    pub fn of(queries: &mut [Query; 2], scale: Scale, by: Group) -> Self {
        let mut changes = BTreeMap::<String, Change>::new();
        let (mut totals, mut variance) = ([0.0; 2], 0.0);
        for (side, query) in queries.iter_mut().enumerate() {
            for (name, Share { own, total }) in query.flat_by_name(by) {
                let change = changes.entry(name).or_default();
                (change.own[side], change.total[side]) =
                    (scale.value(side, own), scale.value(side, total));
            }
            let cost = query.summary().cost;
            // Blocked time and GPU time are counted exactly, so only the samples vary by chance.
            let on_cpu =
                scale.value(side, Cost { samples: cost.samples, cpu: cost.cpu, ..Cost::default() });
            totals[side] = scale.value(side, cost);
            variance += on_cpu * on_cpu / cost.samples.max(1) as f64;
        }
        let named = changes.into_iter().map(|(name, change)| Change { name, ..change });
        let mut changes: Vec<Change> = named.collect();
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
}
