//! Applies a selection to every kind of event.

use rustc_hash::{FxHashMap, FxHashSet};

use super::estimated::Placement;
use super::sums::Sums;
use super::{ALL_TIME, OpenMarks, Selection, readings};
use crate::model::{
    Block, Cause, Chunk, HeapChange, HeapStep, Id, Link, MarkId, Nanos, Profile, Reading, RunInfo,
    Sample, Span, StackTotal, TrackId, Waker,
};
use crate::query::causes;
use crate::query::stack_costs::with_wakers;
use crate::query::stretches::{Stretches, within};
use crate::query::wait_kind::WaitKinds;

/// A selection, with all that it needs to know from outside any one chunk.
pub struct Cut {
    selection: Selection,
    /// By track and start, for the pieces of blocks whose last piece may be left out.
    wakers: FxHashMap<(TrackId, Nanos), Waker>,
    /// By chunk and block.
    causes: Vec<Vec<Cause>>,
    placement: Placement,
    sums: Sums,
    /// By chunk.
    readings: Vec<Vec<Reading>>,
    /// When the kept spans that links may be in were open. `None` if no span is cut from its links.
    linked: Option<Stretches<(TrackId, MarkId)>>,
    open_spans: Vec<Span>,
}

impl Cut {
    pub fn new(profile: &Profile, mut selection: Selection) -> Self {
        describe(profile, &mut selection);
        let mut open_spans = profile.open_spans.clone();
        open_spans.retain(|span| selection.keeps_span(span));
        let placement = Placement::new(profile, &selection);
        Self {
            wakers: later_wakers(profile, &selection),
            causes: kept_causes(profile, &selection),
            sums: Sums::new(profile, &selection, &placement),
            placement,
            readings: readings::kept(profile, &selection.range, &selection.series),
            linked: (!selection.times.is_empty()).then(|| linked_spans(profile, &selection)),
            open_spans,
            selection,
        }
    }

    /// What is kept of the profile's chunk number `index`.
    pub fn chunk(&mut self, index: usize, chunk: &Chunk) -> Chunk {
        // No `..`, so that the compiler notices a kind of event that is not dealt with.
        let Chunk {
            start,
            end,
            samples,
            blocks: _,
            thread_times,
            latencies,
            totals,
            losses,
            spans,
            links,
            logs,
            readings: _,
            probe_hits,
            heap,
        } = chunk;
        let (samples, totals) = (self.samples(samples), self.totals(totals));
        let (readings, selection) = (std::mem::take(&mut self.readings[index]), &self.selection);
        let clamp = |time: Nanos| time.max(selection.range.start).min(selection.range.end);
        Chunk {
            start: clamp(*start),
            end: clamp(*end),
            samples,
            blocks: self.blocks(chunk, &self.causes[index]),
            thread_times: thread_times
                .iter()
                .filter_map(|it| self.sums.thread_times(selection, it))
                .collect(),
            // A histogram has no stacks, and each bucket goes where its longest wait ended.
            latencies: kept(latencies, |it| {
                selection.keeps_whole_threads()
                    && selection.range.contains(&it.time)
                    && selection.tracks[it.track.index()]
            }),
            totals,
            losses: kept(losses, |it| selection.range.contains(&it.time)),
            spans: kept(spans, |it| selection.keeps_span(it)),
            links: kept(links, |it| self.keeps_link(it)),
            logs: kept(logs, |it| {
                selection.keeps_moment(it.track, OpenMarks::Unknown, it.time)
                    && selection.keeps_context((it.track, None, None))
            }),
            readings,
            heap: heap.iter().filter_map(|it| self.heap_change(it)).collect(),
            probe_hits: probe_hits
                .iter()
                .filter_map(|it| self.sums.probe_hits(selection, it))
                .collect(),
        }
    }

    /// Once every chunk has been cut.
    pub fn finish(self) -> (RunInfo, Vec<Span>) {
        (self.selection.info, self.open_spans)
    }

    fn samples(&mut self, samples: &[Sample]) -> Vec<Sample> {
        let (selection, mut kept, mut left_out) = (&self.selection, Vec::new(), 0);
        for sample in samples.iter().filter(|it| selection.range.contains(&it.time)) {
            let &Sample { time, track, marks, stack, .. } = sample;
            if selection.keeps_context((track, marks, stack))
                && selection.keeps_moment(track, OpenMarks::Known(marks), time)
            {
                kept.push(Sample { stack: selection.replaced(stack), ..*sample });
            } else {
                left_out += 1;
            }
        }
        self.count_left_out(left_out);
        kept
    }

    /// An imported sum has no time, so it is kept only where all of time is.
    fn totals(&mut self, totals: &[StackTotal]) -> Vec<StackTotal> {
        let mut kept = Vec::new();
        for total in totals {
            let (selection, &StackTotal { track, marks, stack, .. }) = (&self.selection, total);
            if selection.keeps_context((track, marks, stack))
                && selection.parts(track, marks, &[ALL_TIME]) == [ALL_TIME]
            {
                kept.push(StackTotal { stack: selection.replaced(stack), ..*total });
            } else {
                self.count_left_out(total.cost.samples());
            }
        }
        kept
    }

    fn count_left_out(&mut self, samples: u64) {
        let sum = &mut self.selection.info.samples_left_out;
        *sum = sum.saturating_add(samples);
    }

    fn blocks(&self, chunk: &Chunk, causes: &[Cause]) -> Vec<Block> {
        let (selection, mut kept) = (&self.selection, Vec::new());
        let mut estimates = self.placement.in_chunk(chunk);
        for (block, &cause) in chunk
            .blocks
            .iter()
            .zip(causes)
            .filter(|(it, _)| selection.keeps_context((it.track, it.marks, it.stack)))
        {
            let block = Block { stack: selection.replaced(block.stack), cause, ..*block };
            if !selection.cuts_time() {
                kept.push(block);
            } else if block.is_estimate {
                kept.extend(estimates.share(selection, block));
            } else if block.start < selection.range.end && block.times().end > selection.range.start
            {
                let waker =
                    self.wakers.get(&(block.track, block.start)).copied().unwrap_or(block.waker);
                for part in selection.parts(block.track, block.marks, &[block.times()]) {
                    kept.push(Block {
                        start: part.start,
                        length: part.end - part.start,
                        waker,
                        ..block
                    });
                }
            }
        }
        kept
    }

    /// Blocks go by where and when they were allocated.
    fn heap_change(&self, change: &HeapChange) -> Option<HeapChange> {
        let (selection, marks) = (&self.selection, OpenMarks::Known(change.marks));
        let is_kept = selection.keeps_context(change.context())
            && selection.keeps_moment(change.track, marks, change.born);
        let change =
            HeapChange { stack: selection.replaced(change.stack), ..*is_kept.then_some(change)? };
        match change.step {
            _ if change.time < selection.range.end => Some(change),
            HeapStep::Allocated | HeapStep::Abandoned => None,
            HeapStep::Freed | HeapStep::FreedLater => {
                Some(HeapChange { time: selection.range.end, step: HeapStep::FreedLater, ..change })
            }
        }
    }

    fn keeps_link(&self, &Link { time, track, mark, .. }: &Link) -> bool {
        let has_span = |spans: &Stretches<_>| {
            within(spans.on((track, mark)), time..time + Nanos(1)).next().is_some()
        };
        self.selection.keeps_context((track, Some(mark), None))
            && self.selection.keeps_moment(track, OpenMarks::Known(Some(mark)), time)
            && self.linked.as_ref().is_none_or(has_span)
    }
}

fn kept<T: Copy>(events: &[T], is_kept: impl Fn(&T) -> bool) -> Vec<T> {
    events.iter().copied().filter(is_kept).collect()
}

/// Has the result say where it lies in the run, and whether it has whole processes.
fn describe(profile: &Profile, selection: &mut Selection) {
    let Selection { info, range, tracks, contexts, .. } = selection;
    let later = range.start - info.start;
    if range.end < info.start + profile.duration() {
        info.range_end = Some(range.end);
    }
    // Skipping a command's start-up leaves it a whole run; cutting off its end does not.
    info.is_fixed_length = profile.is_fixed_length() || info.range_end.is_some();
    (info.start, info.skipped) = (info.start + later, info.skipped + later);
    if info.unix_start > Nanos(0) {
        info.unix_start += later;
    }
    let [kept, dropped] = [true, false].map(|side| {
        let own = profile.tracks.iter().zip(&*tracks).filter(|it| *it.1 == side);
        FxHashSet::from_iter(own.map(|(track, _)| (track.pid, track.process_name)))
    });
    info.has_parts_of_processes |= !contexts.is_empty() || !kept.is_disjoint(&dropped);
}

/// A wait keeps the stack of the thread to blame, unless that is of another process and left out.
fn kept_causes(profile: &Profile, selection: &Selection) -> Vec<Vec<Cause>> {
    let mut causes = causes::of_blocks(profile, &mut WaitKinds::new(profile)).into_iter();
    let kept = |(block, cause): (&Block, Cause)| {
        let is_shown = |blamed: TrackId| {
            selection.tracks[blamed.index()]
                || profile.track(blamed).pid == profile.track(block.track).pid
        };
        let stack = cause.stack.filter(|_| cause.blamed.is_some_and(is_shown));
        Cause { stack: selection.replaced(stack), ..cause }
    };
    profile.chunks.iter().map(|it| it.blocks.iter().zip(&mut causes).map(kept).collect()).collect()
}

fn later_wakers(profile: &Profile, selection: &Selection) -> FxHashMap<(TrackId, Nanos), Waker> {
    let chunks =
        profile.chunks.iter().filter(|it| selection.cuts_time() && it.end >= selection.range.start);
    let blocks = || {
        chunks
            .clone()
            .flat_map(|chunk| &chunk.blocks)
            .filter(|it| selection.tracks[it.track.index()])
    };
    let pieces = blocks().rev().zip(with_wakers(blocks()));
    let unknowing =
        pieces.filter(|(it, _)| it.waker == Waker::Later && it.start < selection.range.end);
    unknowing.map(|(_, it)| ((it.track, it.start), it.waker)).collect()
}

fn linked_spans(profile: &Profile, selection: &Selection) -> Stretches<(TrackId, MarkId)> {
    let links = profile.chunks.iter().flat_map(|chunk| &chunk.links);
    let linked = FxHashSet::from_iter(links.map(|it| (it.track, it.mark)));
    let spans = profile
        .spans()
        .filter(|it| linked.contains(&(it.track, it.mark)) && selection.keeps_span(it));
    spans.map(|it| ((it.track, it.mark), it.start..it.end() + Nanos(1))).collect()
}
