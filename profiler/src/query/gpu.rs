//! What the GPUs ran, when they were idle, and what they did during each mark.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::{Area, Curve, pieces};
use super::{FunctionId, Query, QueryError};
use crate::model::{
    GpuIdle, Id, LossKind, Nanos, Owner, Profile, Span, SpanKind, StringId, gpu_series, span_flag,
};

/// Below this utilisation, a GPU counts as idle.
const IDLE_PERCENT: f64 = 10.0;
const LEAST_COVERAGE: f64 = 0.95;

/// The groups of the devices that the target is known to use, or else of all.
fn devices(profile: &Profile) -> FxHashSet<StringId> {
    let all = || profile.series.iter().map(|(_, series)| series);
    let is_used = |group: &StringId| {
        // A process's share of `GPU 0: NAME` is called `GPU 0/memory`.
        let prefix = format!("{}/", profile.strings[*group].split(':').next().unwrap_or_default());
        all().any(|it| it.owner == Owner::Process && profile.strings[it.name].starts_with(&prefix))
    };
    let groups: FxHashSet<_> =
        all().filter(|it| it.owner == Owner::Device).map(|it| it.group).collect();
    Some(FxHashSet::from_iter(groups.iter().copied().filter(is_used)))
        .filter(|it| !it.is_empty())
        .unwrap_or(groups)
}

/// By device.
fn curves(profile: &Profile, name: &str) -> BTreeMap<StringId, Curve> {
    let (devices, mut curves) = (devices(profile), BTreeMap::<_, Curve>::new());
    for piece in pieces(profile).filter(|_| !devices.is_empty()) {
        let series = &profile.series[piece.series];
        if devices.contains(&series.group) && *profile.strings[series.name] == *name {
            curves.entry(series.group).or_default().push(piece.times, piece.level);
        }
    }
    curves
}

/// In order, and apart.
fn union(times: impl Iterator<Item = Range<Nanos>>) -> Vec<Range<Nanos>> {
    let mut times = Vec::from_iter(times);
    times.sort_by_key(|it| it.start);
    times.dedup_by(|next, kept| {
        let overlaps = next.start <= kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    times
}

/// What is in `within` and not in `taken`. Both are in order.
fn without(within: &[Range<Nanos>], taken: &[Range<Nanos>]) -> Vec<Range<Nanos>> {
    let mut rest = Vec::new();
    for range in within {
        let mut start = range.start;
        let later = &taken[taken.partition_point(|it| it.end <= start)..];
        for it in later.iter().take_while(|it| it.start < range.end) {
            rest.push(start..it.start);
            start = it.end;
        }
        rest.push(start..range.end);
    }
    rest.retain(|it| !it.is_empty());
    rest
}

/// When some kernel ran, and the time of which that is known. `None` if CUPTI saw none.
fn kernel_times(profile: &Profile) -> Option<(Vec<Range<Nanos>>, Range<Nanos>)> {
    let kernels = profile.spans().filter(|span| span.kind == SpanKind::Kernel);
    let busy = union(kernels.map(|span| span.start..span.end()));
    // Until a command exits, its latest kernels have not been reported.
    let last = busy.last()?.end;
    let mut losses = profile.chunks.iter().flat_map(|chunk| &chunk.losses);
    let lacks_last = losses.any(|it| it.kind == LossKind::GpuWork && it.time >= last);
    let end = if profile.is_fixed_length() || lacks_last {
        last
    } else {
        last.max(profile.info.start + profile.duration())
    };
    Some((busy, profile.info.start..end))
}

/// When every GPU was idle.
pub struct IdleTimes {
    pub source: GpuIdle,
    /// In order.
    pub times: Vec<Range<Nanos>>,
}

pub fn idle_times(profile: &Profile) -> Result<IdleTimes, QueryError> {
    if let Some((busy, known)) = kernel_times(profile) {
        return Ok(IdleTimes { source: GpuIdle::BetweenKernels, times: without(&[known], &busy) });
    }
    let devices = devices(profile);
    let all = Vec::from_iter(pieces(profile).filter(|piece| {
        let series = &profile.series[piece.series];
        devices.contains(&series.group) && *profile.strings[series.name] == *gpu_series::UTILISATION
    }));
    let known = union(all.iter().map(|piece| piece.times.clone()));
    let busy = union(all.iter().filter(|it| it.level >= IDLE_PERCENT).map(|it| it.times.clone()));
    if known.is_empty() {
        return Err(QueryError::NoGpu);
    }
    Ok(IdleTimes { source: GpuIdle::Coarse, times: without(&known, &busy) })
}

/// What the GPUs did while the marks of one name were open.
#[derive(Clone, Copy, Debug, Default)]
pub struct GpuUse {
    utilisation: Area,
    energy: Area,
    /// Those that `energy` would have, if every GPU had been read throughout.
    energy_seconds: f64,
}

impl GpuUse {
    pub fn percent(self) -> Option<f64> {
        self.utilisation.mean()
    }

    /// `None` where gaps in the readings would make it much too low.
    pub fn joules(self) -> Option<f64> {
        (self.energy.seconds > LEAST_COVERAGE * self.energy_seconds).then_some(self.energy.amount)
    }
}

pub struct KernelRow {
    pub name: FunctionId,
    pub kind: SpanKind,
    pub launches: u64,
    pub time: Nanos,
    pub longest: Nanos,
    /// Each outermost first, with its launches and time. The costliest is first.
    pub stacks: Vec<(Vec<FunctionId>, u64, Nanos)>,
}

impl<'a> Query<'a> {
    /// Empty without a GPU.
    pub fn gpu_use_by_mark(&self) -> FxHashMap<(&'a str, SpanKind), GpuUse> {
        let profile = self.profile;
        let mut utilisation =
            Vec::from_iter(curves(profile, gpu_series::UTILISATION).into_values());
        if let Some((busy, known)) = kernel_times(profile) {
            let idle = without(&[known], &busy).into_iter().map(|times| (times, 0.0));
            let mut all = Vec::from_iter(busy.into_iter().map(|times| (times, 100.0)).chain(idle));
            all.sort_by_key(|(times, _)| times.start);
            utilisation = vec![Curve::default()];
            all.into_iter().for_each(|(times, level)| utilisation[0].push(times, level));
        }
        let mut watts = curves(profile, gpu_series::POWER);
        watts.append(&mut curves(profile, gpu_series::ENERGY));

        let mut uses = FxHashMap::<_, GpuUse>::default();
        if utilisation.is_empty() && watts.is_empty() {
            return uses;
        }
        let is_recursive = self.recursive_marks();
        let is_outermost =
            |it: &&Span| !is_recursive[it.mark.index()] && !it.has(span_flag::REENTRY);
        for span in profile.spans().filter(|it| it.kind.is_mark()).filter(is_outermost) {
            let own = uses.entry((profile.mark_name(span.mark), span.kind)).or_default();
            utilisation.iter().for_each(|it| own.utilisation.add(it.over(span.start..span.end())));
            watts.values().for_each(|it| own.energy.add(it.over(span.start..span.end())));
            own.energy_seconds += watts.len() as f64 * span.length.seconds();
        }
        uses
    }

    /// The most GPU time first, and then the most launches.
    pub fn kernels(&mut self) -> Vec<KernelRow> {
        let mut by_stack = FxHashMap::<_, (u64, Nanos, Nanos)>::default();
        for span in self.profile.spans().filter(|span| !span.kind.is_mark()) {
            let (count, time, longest) = by_stack.entry((span.kind, span.stack)).or_default();
            (*count, *time, *longest) =
                (*count + 1, *time + span.length, span.length.max(*longest));
        }
        let mut by_name = BTreeMap::<_, (Nanos, BTreeMap<_, (u64, Nanos)>)>::new();
        for ((kind, stack), (count, time, longest)) in BTreeMap::from_iter(by_stack) {
            let mut stack = self.functions_of(stack);
            let Some(name) = stack.pop() else { continue };
            let (most, stacks) = by_name.entry((name, kind)).or_default();
            let sums = stacks.entry(stack).or_default();
            (*most, *sums) = (longest.max(*most), (sums.0 + count, sums.1 + time));
        }
        let mut rows = Vec::new();
        for ((name, kind), (longest, stacks)) in by_name {
            let mut stacks =
                Vec::from_iter(stacks.into_iter().map(|(stack, (n, time))| (stack, n, time)));
            stacks.sort_by_key(|&(_, launches, time)| Reverse((time, launches)));
            let (launches, time) =
                stacks.iter().fold((0, Nanos(0)), |sum, it| (sum.0 + it.1, sum.1 + it.2));
            rows.push(KernelRow { name, kind, launches, time, longest, stacks });
        }
        rows.sort_by_key(|row| Reverse((row.time, row.launches)));
        rows
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn what_is_left_is_in_one_list_and_not_the_other(
            lists in [prop::collection::vec((0..40_u64, 0..9_u64), 0..6), prop::collection::vec((0..40_u64, 0..9_u64), 0..6)]
        ) {
            let [known, busy] = lists.each_ref().map(|it| union(it.iter().map(|&(at, n)| Nanos(at)..Nanos(at + n))));
            let rest = without(&known, &busy);
            for time in 0..50 {
                let [is_known, is_busy] = lists.each_ref().map(|it| it.iter().any(|&(at, n)| (at..at + n).contains(&time)));
                prop_assert_eq!(rest.iter().filter(|it| it.contains(&Nanos(time))).count(), usize::from(is_known && !is_busy));
            }
        }
    }
}
