//! The times inside the marks or frames of one name, or inside some of them.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{ALL_TIME, OpenMarks, Times};
use crate::model::{Id, MarkId, Nanos, Profile, Span, SpanKind, TrackId};
use crate::query::stretches::Stretches;

/// Events are labelled with their marks, but not with their frames or with which call it was.
pub struct InsideSpans {
    /// These two are by mark. One has the name, and the other has it or is inside one that does.
    is_named: Vec<bool>,
    is_within: Vec<bool>,
    /// Every span of the name is kept, so that an event's label says enough.
    keeps_all: bool,
    tasks: FxHashSet<u32>,
    stretches: Stretches,
    frames: Stretches,
    /// For each track of a GPU, the tracks of its process that have chosen frames.
    drawn_by: FxHashMap<TrackId, Vec<TrackId>>,
}

impl InsideSpans {
    /// `None` for `chosen` is all of that name.
    pub fn new(profile: &Profile, name: &str, chosen: Option<Vec<&Span>>) -> Self {
        let is_named = profile.fold_marks(false, |_, own| own == name);
        let named = || profile.spans().filter(|it| is_named[it.mark.index()]);
        let keeps_all = chosen.is_none();
        let chosen = chosen.unwrap_or_else(|| named().collect());
        let tasks = FxHashSet::from_iter(chosen.iter().map(|it| it.task).filter(|&it| it != 0));
        // An async span is inside its thread only while it is polled.
        let polls = named().filter(|it| it.kind == SpanKind::Poll && tasks.contains(&it.task));
        let others = chosen.iter().copied().filter(|it| it.kind != SpanKind::Async);
        let frames = || chosen.iter().copied().filter(|it| it.kind == SpanKind::Frame);
        let drawing = FxHashSet::from_iter(frames().map(|it| it.track));
        let of_process = |pid| {
            Vec::from_iter(drawing.iter().copied().filter(|&it| profile.track(it).pid == pid))
        };
        let streams = profile.tracks.iter().enumerate().filter(|(_, it)| it.tid.is_stream());
        Self {
            drawn_by: streams
                .map(|(at, it)| (TrackId::from_index(at), of_process(it.pid)))
                .collect(),
            stretches: Stretches::of(others.chain(polls)),
            frames: Stretches::of(frames()),
            is_within: profile.fold_marks(false, |outer, own| outer || own == name),
            is_named,
            keeps_all,
            tasks,
        }
    }

    fn is_within(&self, mark: MarkId) -> bool {
        self.is_within[mark.index()]
    }
}

impl Times for InsideSpans {
    fn of(&self, track: TrackId, marks: OpenMarks) -> &[Range<Nanos>] {
        match marks {
            OpenMarks::Known(marks) if !marks.is_some_and(|it| self.is_within(it)) => {
                self.frames.on(track)
            }
            OpenMarks::Known(_) if self.keeps_all => const { &[ALL_TIME] },
            _ => self.stretches.on(track),
        }
    }

    fn keeps_span(&self, span: &Span) -> bool {
        let holds = |time| self.stretches.hold(span.track, time);
        // A recursive call can begin in the same nanosecond as the one around it.
        let is_inside = || {
            holds(span.start)
                && (!span.kind.nests() || span.length == Nanos(0) || holds(span.end() - Nanos(1)))
        };
        match span.kind {
            SpanKind::Frame if !self.is_named[span.mark.index()] => false,
            // Its marks are those of the thread that issued it, and not the spans that it is part of.
            SpanKind::GpuSlice if holds(span.start) => true,
            _ => {
                self.tasks.contains(&span.task)
                    || [span.track]
                        .iter()
                        .chain(self.drawn_by.get(&span.track).into_iter().flatten())
                        .any(|&it| self.frames.hold(it, span.start))
                    || self.is_within(span.mark) && (self.keeps_all || is_inside())
            }
        }
    }
}
