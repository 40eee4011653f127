//! What single spans spent on a CPU, which says whether a slow one worked or waited.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Query;
use super::stretches::Stretches;
use crate::model::{Nanos, Span, SpanKind, TrackId};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// Sampled.
    pub cpu: Nanos,
    /// Only of an async span: the length of its polls.
    pub polled: Option<Nanos>,
}

impl Query<'_> {
    /// `None` for an instant, and where some of a span's samples or polls may be missing.
    pub fn work_of(&self, spans: &[&Span]) -> Vec<Option<Work>> {
        // By track: the time of each sample, and the weight of all up to it.
        let mut sums = FxHashMap::<TrackId, Vec<(Nanos, Nanos)>>::default();
        for sample in self.profile.samples() {
            let own = sums.entry(sample.track).or_default();
            own.push((
                sample.time,
                own.last().map_or(Nanos(0), |it| it.1) + self.measures.cpu_time(sample),
            ));
        }
        let cpu_in = |track, times: Range<Nanos>| {
            let own = sums.get(&track).map_or(&[][..], |it| it);
            let before = |time| own[..own.partition_point(|it| it.0 < time)].last();
            let before = |time| before(time).map_or(Nanos(0), |it| it.1);
            before(times.end) - before(times.start)
        };

        let tasks = spans.iter().filter(|it| it.kind == SpanKind::Async);
        let mut polls = FxHashMap::from_iter(tasks.map(|it| (it.task, Vec::new())));
        for poll in self.profile.spans().filter(|it| it.kind == SpanKind::Poll) {
            polls.entry(poll.task).and_modify(|own| own.push(poll));
        }
        let in_polls = |task: u32| {
            let mut work: Option<Work> = None;
            // A task can be entered again while it runs.
            for (track, times) in Stretches::of(polls[&task].iter().copied()).iter() {
                let work = work.get_or_insert_default();
                *work.polled.get_or_insert_default() += times.end - times.start;
                work.cpu += cpu_in(track, times);
            }
            work
        };

        let (info, has_times) = (&self.profile.info, self.profile.has_timestamps());
        let known = info.start..=info.start + self.profile.duration();
        let work = |span: &&Span| match span.kind {
            _ if !known.contains(&span.start) || !known.contains(&span.end()) => None,
            _ if info.gpu_idle.is_some() || !has_times => None,
            SpanKind::Async | SpanKind::Frame if info.has_parts_of_processes => None,
            SpanKind::Async => in_polls(span.task),
            SpanKind::Instant => None,
            _ => Some(Work { cpu: cpu_in(span.track, span.start..span.end()), polled: None }),
        };
        spans.iter().map(work).collect()
    }
}
