//! What filters keep: some tracks, some stretches of their time, and some of their stacks.
//!
//! A filter only narrows a [`Selection`], and never touches an event. `cut.rs` then applies the
//! selection to every kind of event, once.

mod cut;
mod estimated;
mod inside_spans;
mod readings;
mod sums;

use std::ops::Range;

pub use self::cut::Cut;
pub use self::inside_spans::InsideSpans;
use super::stretches::{intersection, within};
use crate::model::{
    Context, Id, MarkId, Nanos, Profile, RunInfo, Series, Span, StackId, Track, TrackId,
};

pub const ALL_TIME: Range<Nanos> = Nanos(0)..Nanos(u64::MAX);

/// The marks that were open at an event.
#[derive(Clone, Copy)]
pub enum OpenMarks {
    Known(Option<MarkId>),
    /// A line of a log does not say.
    Unknown,
}

/// Stretches of time that are kept, which may differ between tracks.
pub trait Times {
    /// In order and apart.
    fn of(&self, track: TrackId, marks: OpenMarks) -> &[Range<Nanos>];

    /// A span is kept whole or not at all, since its length would otherwise be wrong.
    fn keeps_span(&self, span: &Span) -> bool;
}

pub struct Selection {
    /// What the result will say of itself.
    pub info: RunInfo,
    range: Range<Nanos>,
    /// These two are by id.
    tracks: Vec<bool>,
    series: Vec<bool>,
    times: Vec<Box<dyn Times>>,
    contexts: Vec<Box<dyn Fn(Context) -> bool>>,
    /// Each has, by stack, the one that takes its place.
    replacements: Vec<Vec<StackId>>,
}

impl Selection {
    pub fn everything(profile: &Profile) -> Self {
        Self {
            info: profile.info.clone(),
            range: ALL_TIME,
            tracks: vec![true; profile.tracks.len()],
            series: vec![true; profile.series.len()],
            times: Vec::new(),
            contexts: Vec::new(),
            replacements: Vec::new(),
        }
    }

    /// Unlike other [`Times`], this also cuts counters and moves the profile's ends.
    pub fn keep_range(&mut self, range: Range<Nanos>) {
        self.range = self.range.start.max(range.start)..self.range.end.min(range.end);
    }

    pub fn keep_times(&mut self, times: impl Times + 'static) {
        self.times.push(Box::new(times));
    }

    pub fn keep_tracks(&mut self, profile: &Profile, is_kept: impl Fn(&Track) -> bool) {
        self.tracks.iter_mut().zip(&profile.tracks).for_each(|(kept, it)| *kept &= is_kept(it));
    }

    pub fn keep_series(&mut self, profile: &Profile, is_kept: impl Fn(&Series) -> bool) {
        self.series
            .iter_mut()
            .zip(profile.series.iter())
            .for_each(|(kept, it)| *kept &= is_kept(it.1));
    }

    /// An event that has no marks or no stack is asked about with `None` for them.
    pub fn keep_contexts(&mut self, is_kept: impl Fn(Context) -> bool + 'static) {
        self.contexts.push(Box::new(is_kept));
    }

    /// `by_stack` has the stack that takes the place of each, in what is kept.
    pub fn replace_stacks(&mut self, by_stack: Vec<StackId>) {
        self.replacements.push(by_stack);
    }

    /// Whether it is on a kept track and reaches into the range.
    pub fn reaches(&self, span: &Span) -> bool {
        self.tracks[span.track.index()]
            && span.start < self.range.end
            && span.end() >= self.range.start
    }

    /// Sums over a thread's time have no stacks or moments, so they hold only if this does.
    fn keeps_whole_threads(&self) -> bool {
        self.times.is_empty() && self.contexts.is_empty()
    }

    fn cuts_time(&self) -> bool {
        self.range != ALL_TIME || !self.times.is_empty()
    }

    fn keeps_context(&self, context: Context) -> bool {
        self.tracks[context.0.index()] && self.contexts.iter().all(|keeps| keeps(context))
    }

    fn keeps_moment(&self, track: TrackId, marks: OpenMarks, time: Nanos) -> bool {
        let holds = |set| within(set, time..time + Nanos(1)).next().is_some();
        self.range.contains(&time) && self.times.iter().all(|it| holds(it.of(track, marks)))
    }

    /// The parts of `times` that are kept.
    fn parts(
        &self,
        track: TrackId,
        marks: Option<MarkId>,
        times: &[Range<Nanos>],
    ) -> Vec<Range<Nanos>> {
        let in_range = Vec::from_iter(within(times, self.range.clone()));
        self.times
            .iter()
            .fold(in_range, |all, it| intersection(&all, it.of(track, OpenMarks::Known(marks))))
    }

    fn keeps_span(&self, span: &Span) -> bool {
        // The stack of a mark is only where it began. GPU work and throws are charged to theirs.
        let launcher =
            span.stack.filter(|_| !span.kind.is_mark() || span.has(crate::model::span_flag::THROW));
        self.reaches(span)
            && self.keeps_context((span.track, Some(span.mark), launcher))
            && self.times.iter().all(|it| it.keeps_span(span))
    }

    fn replaced(&self, stack: Option<StackId>) -> Option<StackId> {
        Some(self.replacements.iter().fold(stack?, |stack, by_stack| by_stack[stack.index()]))
    }
}
