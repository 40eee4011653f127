//! Keeps the share of each estimated block that falls in the times that a selection keeps.
//!
//! An estimate stands for many short blocks whose stacks were not taken, so it has an amount and
//! no moment.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Selection;
use crate::model::{Block, Chunk, MarkId, Nanos, Profile, SpanKind, TrackId};
use crate::query::estimates::Estimates;
use crate::query::stretches::{Stretches, intersection, total, within};

/// When the marks that estimates are in were open.
pub struct Placement(Stretches<(TrackId, MarkId)>);

pub struct ChunkPlacement<'a> {
    placement: &'a Placement,
    estimates: Estimates,
    /// The estimates of one period and mark all have the same.
    shares: FxHashMap<(TrackId, Option<MarkId>, Range<Nanos>), Option<Share>>,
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
    pub fn new(profile: &Profile, selection: &Selection) -> Self {
        let estimates =
            profile.blocks().take_while(|_| selection.cuts_time()).filter(|it| it.is_estimate);
        let marked = FxHashSet::from_iter(estimates.filter_map(|it| Some((it.track, it.marks?))));
        let spans = profile.spans().take_while(|_| !marked.is_empty());
        let spans = spans.filter(|it| !matches!(it.kind, SpanKind::Async | SpanKind::Frame));
        let spans = spans.map(|it| ((it.track, it.mark), it.start..it.end()));
        Self(spans.filter(|it| marked.contains(&it.0)).collect())
    }

    pub fn in_chunk(&self, chunk: &Chunk) -> ChunkPlacement<'_> {
        ChunkPlacement {
            placement: self,
            estimates: Estimates::of(chunk),
            shares: FxHashMap::default(),
        }
    }
}

impl ChunkPlacement<'_> {
    /// The times over which an estimate is spread evenly.
    pub fn times_of(&self, estimate: &Block) -> Vec<Range<Nanos>> {
        let times = self.estimates.times_of(estimate);
        let inside = |mark| intersection(&times, self.placement.0.on((estimate.track, mark)));
        estimate.marks.map(inside).filter(|it| !it.is_empty()).unwrap_or(times)
    }

    pub fn share(&mut self, selection: &Selection, estimate: Block) -> Option<Block> {
        let key = (estimate.track, estimate.marks, self.estimates.period_of(&estimate));
        let share = self.shares.get(&key).copied().unwrap_or_else(|| {
            let times = self.times_of(&estimate);
            Share::of(&times, &selection.parts(estimate.track, estimate.marks, &times))
        });
        let Share { start, earlier, kept, all } = (*self.shares.entry(key).or_insert(share))?;
        // Rounded so that the two sides of a moment add up.
        let length = estimate.length.part(earlier + kept, all) - estimate.length.part(earlier, all);
        (length > Nanos(0)).then_some(Block { start, length, ..estimate })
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
    use crate::model::*;
    use crate::testing::filters;

    fn millis(count: u64) -> Nanos {
        Nanos::from_millis(count)
    }

    /// In ms. A thread sleeps from 600 to 1,000 and from 450 to 460. It also waits for 295, in
    /// blocks that were not taken. Two of its spans are from 0 to 100 and from 200 to 405.
    fn waits_left_by(options: &str, is_marked: bool) -> u64 {
        let mut profile = Profile::default();
        let name = profile.strings.intern_str("request");
        let (pid, process_name, thread_name) = (Pid(1), name, name);
        let track = Track {
            pid,
            tid: pid,
            birth: 0,
            execs: 0,
            process_name,
            thread_name,
            container: None,
            container_names: Default::default(),
            command: None,
        };
        let track = profile.add_track(track);
        let mark = profile.marks.intern(MarkNode { outer: None, name });
        let [start, cpu, runnable, sleep, wait] = [0, 295, 0, 410, 295].map(millis);
        let (kind, waker, marks) = (BlockKind::Wait, Waker::Unknown, is_marked.then_some(mark));
        let (length, stack, is_estimate) = (wait, None, true);
        let estimate = Block {
            start,
            length,
            track,
            stack,
            marks,
            kind,
            waker,
            cause: Default::default(),
            is_estimate,
        };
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
        filters(options).apply(&mut profile).unwrap();
        let waits = profile.blocks().filter(|it| it.kind == BlockKind::Wait);
        waits.map(|it| it.length.0).sum::<u64>() / millis(1).0
    }

    fn between([from, to]: [u64; 2]) -> String {
        format!("--from {from}ms --to {to}ms")
    }

    #[test]
    fn a_time_range_gets_its_share_and_none_during_a_long_block() {
        let ranges = [[0, 100], [400, 700], [450, 460], [600, 1000]];
        assert_eq!(ranges.map(|it| waits_left_by(&between(it), false)), [50, 95, 0, 0]);
    }

    #[test]
    fn a_time_range_gets_marked_waits_only_while_their_mark_is_open() {
        let ranges = [[0, 100], [100, 200], [405, 1000]];
        assert_eq!(ranges.map(|it| waits_left_by(&between(it), true)), [96, 0, 0]);
    }

    #[test]
    fn the_slowest_spans_get_their_share_whatever_else_is_filtered() {
        for focus in ["", "--focus request"] {
            let inside = |more| waits_left_by(&format!("--mark request {focus} {more}"), true);
            assert_eq!(["", "--slowest 50", "--slowest 50 --to 300ms"].map(inside), [295, 198, 96]);
        }
    }
}
