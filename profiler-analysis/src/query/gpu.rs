//! When the GPUs were idle, and what they did during each mark.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::counters::{Area, Curve, pieces};
use super::stretches::{union, without};
use super::{Query, QueryError};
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

/// When a kernel or a span ran, and when none did for certain. `None` if there are none.
fn busy_times(profile: &Profile) -> Option<(Vec<Range<Nanos>>, IdleTimes)> {
    let work =
        || profile.spans().filter(|it| matches!(it.kind, SpanKind::Kernel | SpanKind::GpuSlice));
    let busy = union(work().map(|span| span.start..span.end()));
    let (first, last) = (busy.first()?.start, busy.last()?.end);
    let losses = profile.chunks.iter().flat_map(|chunk| &chunk.losses);
    let lacks_last = losses.clone().any(|it| it.kind == LossKind::GpuWork && it.time >= last);
    let (source, known) = if work().any(|it| it.kind == SpanKind::GpuSlice) {
        // Spans that were begun before the recording, or read after it, are not in it.
        (GpuIdle::BetweenSpans, first..last)
    } else if profile.is_fixed_length() || lacks_last {
        // Until a command exits, its latest kernels have not been reported.
        (GpuIdle::BetweenKernels, profile.info.start..last)
    } else {
        let end = last.max(profile.info.start + profile.duration());
        (GpuIdle::BetweenKernels, profile.info.start..end)
    };
    let unknown = losses.filter(|it| it.kind == LossKind::GpuTime);
    let unknown = unknown.map(|it| it.time..Nanos(it.time.0.saturating_add(it.count)));
    let times = without(&[known], &union(unknown.chain(busy.iter().cloned())));
    Some((busy, IdleTimes { source, times }))
}

/// When every GPU was idle.
pub struct IdleTimes {
    pub source: GpuIdle,
    /// In order.
    pub times: Vec<Range<Nanos>>,
}

pub fn idle_times(profile: &Profile) -> Result<IdleTimes, QueryError> {
    if let Some((_, idle)) = busy_times(profile) {
        return Ok(idle);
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

impl<'a> Query<'a> {
    /// Empty without a GPU.
    pub fn gpu_use_by_mark(&self) -> FxHashMap<(&'a str, SpanKind), GpuUse> {
        let profile = self.profile;
        let mut utilisation =
            Vec::from_iter(curves(profile, gpu_series::UTILISATION).into_values());
        if let Some((busy, idle)) = busy_times(profile) {
            let idle = idle.times.into_iter().map(|times| (times, 0.0));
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
}
