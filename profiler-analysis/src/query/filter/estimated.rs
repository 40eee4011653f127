//! Keeps the share of each estimated block that falls in the times that a filter keeps.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Block, MarkId, Nanos, Profile, SpanKind, TrackId};
use crate::query::estimates::Estimates;
use crate::query::stretches::{Stretches, intersection, total, within};

type Times = Vec<Range<Nanos>>;

/// What tells when estimates happened. It is taken first, because filters drop some of it.
pub struct Placement {
    by_chunk: Vec<Estimates>,
    spans: Stretches<(TrackId, MarkId)>,
}

/// Of `all` the times over which something is spread, those that are `kept` and those `earlier`.
#[derive(Clone, Copy)]
struct Share {
    start: Nanos,
    earlier: Nanos,
    kept: Nanos,
    all: Nanos,
}

impl Placement {
    pub fn of(profile: &Profile) -> Self {
        let estimates = profile.blocks().filter(|it| it.is_estimate);
        let marked = FxHashSet::from_iter(estimates.filter_map(|it| Some((it.track, it.marks?))));
        let spans =
            profile.spans().filter(|it| !matches!(it.kind, SpanKind::Async | SpanKind::Frame));
        let spans = spans.map(|it| ((it.track, it.mark), it.start..it.end()));
        Self {
            by_chunk: profile.chunks.iter().map(Estimates::of).collect(),
            spans: spans.filter(|it| marked.contains(&it.0)).collect(),
        }
    }

    /// `narrow` returns what is kept of some times, by a block's track and marks alone.
    pub fn keep(&self, profile: &mut Profile, narrow: impl Fn(&Block, Times) -> Times) {
        for (chunk, estimates) in profile.chunks.iter_mut().zip(&self.by_chunk) {
            let mut shares = FxHashMap::default();
            chunk.blocks.retain_mut(|block| {
                if !block.is_estimate {
                    return true;
                }
                let key = (block.track, block.marks, estimates.period_of(block));
                let share = shares.entry(key).or_insert_with(|| {
                    let times = self.in_its_mark(block, estimates.times_of(block));
                    Share::of(&times, &narrow(block, times.clone()))
                });
                let Some(Share { start, earlier, kept, all }) = *share else { return false };
                // Rounded so that the two sides of a moment add up.
                let length =
                    block.length.part(earlier + kept, all) - block.length.part(earlier, all);
                (block.start, block.length) = (start, length);
                length > Nanos(0)
            });
        }
    }

    fn in_its_mark(&self, estimate: &Block, times: Times) -> Times {
        let inside = |mark| intersection(&times, self.spans.on((estimate.track, mark)));
        estimate.marks.map(inside).filter(|it| !it.is_empty()).unwrap_or(times)
    }
}

impl Share {
    fn of(all: &[Range<Nanos>], kept: &[Range<Nanos>]) -> Option<Self> {
        let start = kept.first()?.start;
        let earlier = total(&Vec::from_iter(within(all, Nanos(0)..start)));
        Some(Self { start, earlier, kept: total(kept), all: total(all) })
    }
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use crate::model::*;
    use crate::query::Filter;

    fn millis(count: u64) -> Nanos {
        Nanos::from_millis(count)
    }

    /// In ms. A thread sleeps from 600 to 1,000 and from 450 to 460. It also waits for 295, in
    /// blocks that were not taken. Two of its spans are from 0 to 100 and from 200 to 405.
    fn waits_left_by(filter: Filter, is_marked: bool) -> u64 {
        let mut profile = Profile::new(RunInfo { has_off_cpu: true, ..RunInfo::default() });
        let name = profile.strings.intern_str("request");
        let (pid, process_name, thread_name) = (Pid(1), name, name);
        let track =
            Track { pid, tid: pid, birth: 0, execs: 0, process_name, thread_name, container: None };
        let track = profile.add_track(track);
        let mark = profile.marks.intern(MarkNode { outer: None, name });
        let [start, cpu, runnable, sleep, wait] = [0, 295, 0, 410, 295].map(millis);
        let (kind, waker, marks) = (BlockKind::Wait, Waker::Unknown, is_marked.then_some(mark));
        let (length, stack, is_estimate) = (wait, None, true);
        let estimate = Block { start, length, track, stack, marks, kind, waker, is_estimate };
        let asleep = |times: [u64; 2]| {
            let [start, length] = times.map(millis);
            Block {
                start,
                length,
                marks: None,
                kind: BlockKind::Sleep,
                is_estimate: false,
                ..estimate
            }
        };
        let span = |times: [u64; 2]| {
            let ([start, length], injected, kind) = (times.map(millis), Nanos(0), SpanKind::ALL[0]);
            Span {
                start,
                length,
                injected,
                track,
                mark,
                stack,
                tags: None,
                task: 0,
                kind,
                flags: 0,
            }
        };
        profile.chunks.push(Chunk {
            end: millis(1000),
            thread_times: vec![ThreadTimes { start, track, cpu, runnable, sleep, wait }],
            blocks: vec![estimate, asleep([450, 10]), asleep([600, 400])],
            spans: [[0, 100], [200, 205]].map(span).into(),
            ..Chunk::default()
        });
        filter.apply(&mut profile).unwrap();
        let waits = profile.blocks().filter(|it| it.kind == BlockKind::Wait);
        waits.map(|it| it.length.0).sum::<u64>() / millis(1).0
    }

    fn between([from, to]: [u64; 2]) -> Filter {
        Filter { from: Some(millis(from)), to: Some(millis(to)), ..Filter::default() }
    }

    #[test]
    fn a_time_range_gets_its_share_and_none_during_a_long_block() {
        let ranges = [[0, 100], [400, 700], [450, 460], [600, 1000]];
        assert_eq!(ranges.map(|it| waits_left_by(between(it), false)), [50, 95, 0, 0]);
    }

    #[test]
    fn a_time_range_gets_marked_waits_only_while_their_mark_is_open() {
        let ranges = [[0, 100], [100, 200], [405, 1000]];
        assert_eq!(ranges.map(|it| waits_left_by(between(it), true)), [96, 0, 0]);
    }

    #[test]
    fn the_slowest_spans_get_their_share_whatever_else_is_filtered() {
        for focus in [None, Regex::new("request").ok()] {
            let inside = |slowest, filter| {
                let (mark, focus) = (Some("request".into()), focus.clone());
                waits_left_by(Filter { mark, slowest, focus, ..filter }, true)
            };
            assert_eq!([None, Some(50.0)].map(|it| inside(it, Filter::default())), [295, 198]);
            assert_eq!(inside(Some(50.0), between([0, 300])), 96);
        }
    }
}
