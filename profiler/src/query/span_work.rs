//! What single spans spent on a CPU, which says whether a slow one worked or waited.

use rustc_hash::FxHashMap;

use super::Query;
use crate::model::{Nanos, Span, SpanKind, TrackId};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Work {
    /// Sampled.
    pub cpu: Nanos,
    /// Only of an async span: the length of its polls.
    pub polled: Option<Nanos>,
}

impl Query<'_> {
    /// `None` for an instant, and for an async span whose polls are not known.
    pub fn work_of(&self, spans: &[&Span]) -> Vec<Option<Work>> {
        // By track: the time of each sample, and the weight of all up to it.
        let mut sums = FxHashMap::<TrackId, Vec<(Nanos, Nanos)>>::default();
        for sample in self.profile.samples() {
            let own = sums.entry(sample.track).or_default();
            own.push((sample.time, own.last().map_or(Nanos(0), |it| it.1) + sample.weight));
        }
        let cpu_in = |span: &Span| {
            let own = sums.get(&span.track).map_or(&[][..], |it| it);
            let before = |time| own[..own.partition_point(|it| it.0 < time)].last();
            let before = |time| before(time).map_or(Nanos(0), |it| it.1);
            before(span.end()) - before(span.start)
        };

        let tasks = spans.iter().filter(|it| it.kind == SpanKind::Async).map(|it| (it.task, None));
        let mut tasks: FxHashMap<u32, Option<Work>> = tasks.collect();
        for poll in self.profile.spans().filter(|it| it.kind == SpanKind::Poll) {
            if let Some(work) = tasks.get_mut(&poll.task).map(Option::get_or_insert_default) {
                work.cpu += cpu_in(poll);
                *work.polled.get_or_insert_default() += poll.length;
            }
        }
        let work = |span: &&Span| match span.kind {
            SpanKind::Async => tasks[&span.task],
            SpanKind::Instant => None,
            _ => Some(Work { cpu: cpu_in(span), polled: None }),
        };
        spans.iter().map(work).collect()
    }
}
