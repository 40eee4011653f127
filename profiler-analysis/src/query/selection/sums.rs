//! Cuts what is known only as a sum over a period: threads' times, and the calls that probes count.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::estimated::Placement;
use super::{ALL_TIME, Selection};
use crate::model::{
    BlockKind, Id, Nanos, ProbeHits, ProbeKind, Profile, StringId, ThreadTimes, TrackId, span_flag,
};
use crate::query::stretches::{total, within};

/// How long a thread spent in each kind of block in a period: before the range, until its end, and
/// in all.
type Blocked = [[Nanos; 3]; 3];

pub struct Sums {
    /// By track: the periods that an edge of the range cuts.
    edges: FxHashMap<TrackId, Vec<(Range<Nanos>, Blocked)>>,
    /// The names of the timed functions of which some calls have no span.
    lack_spans: FxHashSet<StringId>,
}

fn period_of(times: &ThreadTimes) -> Range<Nanos> {
    times.start..times.start + times.length()
}

/// The range, moved inside the period.
fn clipped(range: &Range<Nanos>, period: &Range<Nanos>) -> [Nanos; 2] {
    [range.start, range.end].map(|time| time.clamp(period.start, period.end))
}

impl Sums {
    pub fn new(profile: &Profile, selection: &Selection, placement: &Placement) -> Self {
        let mut sums = Self { edges: FxHashMap::default(), lack_spans: FxHashSet::default() };
        if selection.keeps_whole_threads() && selection.range != ALL_TIME {
            sums.find_edges(profile, &selection.range, placement);
            sums.lack_spans = lacking_spans(profile);
        }
        sums
    }

    fn find_edges(&mut self, profile: &Profile, range: &Range<Nanos>, placement: &Placement) {
        let mut earliest = Nanos(u64::MAX);
        for times in profile.chunks.iter().flat_map(|chunk| &chunk.thread_times) {
            let period = period_of(times);
            if [range.start, range.end].iter().any(|&edge| period.start < edge && edge < period.end)
            {
                earliest = earliest.min(period.start);
                self.edges.entry(times.track).or_default().push((period, Blocked::default()));
            }
        }
        for chunk in profile.chunks.iter().filter(|it| it.end >= earliest) {
            let mut estimates = None;
            for block in &chunk.blocks {
                let periods = self.edges.get_mut(&block.track).into_iter().flatten();
                for (period, blocked) in
                    periods.filter(|(it, _)| block.start < it.end && block.times().end > it.start)
                {
                    let times = match block.is_estimate {
                        true => estimates
                            .get_or_insert_with(|| placement.in_chunk(chunk))
                            .times_of(block),
                        false => vec![block.times()],
                    };
                    let until = |end| {
                        block.length.part(
                            total(&Vec::from_iter(within(&times, Nanos(0)..end))),
                            total(&times),
                        )
                    };
                    let ([start, end], kind) = (clipped(range, period), block.kind as usize);
                    for (sums, end) in blocked.iter_mut().zip([start, end, period.end]) {
                        sums[kind] += until(end) - until(period.start);
                    }
                }
            }
        }
    }

    /// At an edge, each kind of time goes where the thread's blocks of that kind are, and its other
    /// time is spread over the rest. So a range inside a wait has no CPU time, and the views agree.
    pub fn thread_times(&self, selection: &Selection, times: &ThreadTimes) -> Option<ThreadTimes> {
        if !selection.keeps_whole_threads() || !selection.tracks[times.track.index()] {
            return None;
        }
        let period = period_of(times);
        let mut edges = self.edges.get(&times.track).into_iter().flatten();
        let Some((_, blocked)) = edges.find(|it| it.0 == period) else {
            return selection.range.contains(&times.start).then_some(*times);
        };
        let [start, end] = clipped(&selection.range, &period);
        let passed = [start, end, period.end].map(|time| time - period.start);
        let share = |amount: Nanos, basis: [Nanos; 3]| {
            let [before, until, all] = if basis[2] > Nanos(0) { basis } else { passed };
            amount.part(until.min(all), all) - amount.part(before.min(all), all)
        };
        let awake = std::array::from_fn(|at| blocked[at].iter().fold(passed[at], |a, &b| a - b));
        let of = |kind: BlockKind| blocked.map(|it| it[kind as usize]);
        // Recordings of version 0.1.0 have no blocks in the run queue.
        let queued = Some(of(BlockKind::Runnable)).filter(|it| it[2] > Nanos(0));
        Some(ThreadTimes {
            start,
            track: times.track,
            cpu: share(times.cpu, awake),
            runnable: share(times.runnable, queued.unwrap_or(awake)),
            sleep: share(times.sleep, of(BlockKind::Sleep)),
            wait: share(times.wait, of(BlockKind::Wait)),
        })
    }

    /// An edge takes an even share.
    pub fn probe_hits(&self, selection: &Selection, hits: &ProbeHits) -> Option<ProbeHits> {
        if !selection.keeps_whole_threads()
            || hits.track.is_some_and(|it| !selection.tracks[it.index()])
        {
            return None;
        } else if selection.range == ALL_TIME {
            return Some(*hits);
        }
        let period = hits.start..hits.start + hits.length.max(Nanos(1));
        let ([start, end], whole) = (clipped(&selection.range, &period), period.end - period.start);
        let share = |all: Nanos| {
            all.part(end - period.start, whole) - all.part(start - period.start, whole)
        };
        // Spans say exactly which of the timed calls are in the range, unless some have none.
        let is_counted = hits.kind == ProbeKind::Count || self.lack_spans.contains(&hits.name);
        let calls = if is_counted { share(Nanos(hits.calls)).0 } else { 0 };
        let start_in_range = start.max(selection.range.start).min(selection.range.end);
        let kept = ProbeHits {
            start: start_in_range,
            length: end - start,
            calls,
            cost: share(hits.cost),
            ..*hits
        };
        (start < end || hits.track.is_none()).then_some(kept)
    }
}

fn lacking_spans(profile: &Profile) -> FxHashSet<StringId> {
    let mut calls = FxHashMap::<StringId, u64>::default();
    for hits in profile.probe_hits().filter(|it| it.kind != ProbeKind::Count) {
        let sum = calls.entry(hits.name).or_default();
        *sum = sum.saturating_add(hits.calls);
    }
    let has_any = !calls.is_empty();
    for span in profile.spans().take_while(|_| has_any).filter(|it| it.has(span_flag::PROBED)) {
        calls.entry(profile.marks[span.mark].name).and_modify(|it| *it = it.saturating_sub(1));
    }
    calls.into_iter().filter(|&(_, without_span)| without_span > 0).map(|it| it.0).collect()
}
