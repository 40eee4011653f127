//! Each thread's spans as bars in lanes. Neighbours too narrow to tell apart become one bar.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::axis::Axis;
use crate::model::{Chunk, Id, Link, LogLine, Nanos, Profile, Span, SpanKind, TrackId, span_flag};
use crate::output::report::{kind_name, tags_json, tags_text};
use crate::query::link_pairs;
use crate::text::printable;

const MAX_DEPTH: usize = 12;
const ASYNC_LANES: usize = 6;
const FRAME_LANES: usize = 3;
/// More would hide everything else, so none are drawn until the range is narrower.
const MAX_LINKS: usize = 300;

/// In the order in which they are drawn.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Frames(usize),
    Nested(usize),
    Async(usize),
    Instants,
}

struct Bar<'a> {
    first: &'a Span,
    end: Nanos,
    count: u64,
    /// The sum of the lengths of its spans.
    busy: Nanos,
    is_mixed: bool,
}

pub struct Lanes<'a> {
    profile: &'a Profile,
    axis: &'a Axis,
    /// By mark, from 1.
    depths: Vec<usize>,
    bars: BTreeMap<(TrackId, Lane), Vec<Bar<'a>>>,
    /// Each bar of log lines: the first of them, the last's time, and their number.
    logs: BTreeMap<TrackId, Vec<(&'a LogLine, Nanos, u64)>>,
}

impl<'a> Lanes<'a> {
    pub fn new(
        profile: &'a Profile,
        chunks: &[&'a Chunk],
        axis: &'a Axis,
        is_shown: impl Fn(TrackId) -> bool,
    ) -> Self {
        let depths = profile.fold_marks(0, |outer, _| outer + 1);
        let mut lanes =
            Self { profile, axis, depths, bars: BTreeMap::new(), logs: BTreeMap::new() };
        let lines = chunks.iter().flat_map(|chunk| &chunk.logs);
        for line in lines.filter(|it| axis.range.contains(&it.time) && is_shown(it.track)) {
            let bars = lanes.logs.entry(line.track).or_default();
            match bars.last_mut().filter(|(_, end, _)| line.time - *end < axis.step) {
                Some((_, end, count)) => (*end, *count) = (line.time, *count + 1),
                None => bars.push((line, line.time, 1)),
            }
        }
        let (mut tasks, mut frame_marks) = (Vec::new(), Vec::new());
        let spans = chunks.iter().flat_map(|chunk| &chunk.spans).chain(&profile.open_spans);
        for span in spans.filter(|it| axis.overlaps(it.start, it.length) && is_shown(it.track)) {
            match span.kind {
                SpanKind::Async => tasks.push(span),
                // It lies around spans that are not marked as inside it.
                SpanKind::Nested if span.has(span_flag::UNKNOWN_START) => tasks.push(span),
                SpanKind::GpuSlice => {}
                SpanKind::Kernel => lanes.add(Lane::Nested(0), span),
                SpanKind::Copy => lanes.add(Lane::Nested(1), span),
                SpanKind::Instant | SpanKind::Launch => lanes.add(Lane::Instants, span),
                SpanKind::Frame => {
                    if !frame_marks.contains(&span.mark) && frame_marks.len() < FRAME_LANES {
                        frame_marks.push(span.mark);
                    }
                    if let Some(index) = frame_marks.iter().position(|&mark| mark == span.mark) {
                        lanes.add(Lane::Frames(index), span);
                    }
                }
                _ if span.has(span_flag::REENTRY) => {}
                _ if lanes.depths[span.mark.index()] > MAX_DEPTH => {}
                _ => lanes.add(Lane::Nested(lanes.depths[span.mark.index()]), span),
            }
        }
        tasks.sort_by_key(|span| span.start);
        for span in tasks {
            let is_free = |&index: &usize| {
                let lane = lanes.bars.get(&(span.track, Lane::Async(index)));
                lane.and_then(|bars| bars.last()).is_none_or(|bar| bar.end <= span.start)
            };
            lanes.add(Lane::Async((0..ASYNC_LANES).find(is_free).unwrap_or(ASYNC_LANES)), span);
        }
        lanes
    }

    fn add(&mut self, lane: Lane, span: &'a Span) {
        let (bars, step) = (self.bars.entry((span.track, lane)).or_default(), self.axis.step);
        let joins = |last: &&mut Bar| {
            let are_narrow = span.length.max(last.first.length) < step;
            span.start < last.end || are_narrow && span.start - last.end < step
        };
        match bars.last_mut().filter(joins) {
            Some(last) => {
                let name = |span: &Span| self.profile.marks[span.mark].name;
                last.busy += span.length;
                last.is_mixed |= name(span) != name(last.first);
                (last.end, last.count) = (last.end.max(span.end()), last.count + 1);
            }
            None => bars.push(Bar {
                first: span,
                end: span.end(),
                count: 1,
                busy: span.length,
                is_mixed: false,
            }),
        }
    }

    fn of_track(&self, track: TrackId) -> impl Iterator<Item = (Lane, &[Bar<'a>])> {
        let lanes = self.bars.range((track, Lane::Frames(0))..=(track, Lane::Instants));
        lanes.map(|(&(_, lane), bars)| (lane, &bars[..]))
    }

    pub fn of(&self, track: TrackId) -> Vec<Vec<Value>> {
        let describe = |bar: &Bar| {
            let single = Some(bar.first).filter(|_| bar.count == 1);
            let tags = single.map(|span| tags_json(self.profile, span.tags));
            let name = printable(self.profile.mark_name(bar.first.mark));
            json!({
                "from": self.axis.millis(bar.first.start),
                "to": self.axis.millis(bar.end),
                "name": if bar.is_mixed { "" } else { &name },
                "kind": kind_name(bar.first.kind),
                "id": single.map(|it| self.profile.span_id(it)),
                "thrown": single.filter(|it| it.has(span_flag::THROW)).map(|it| printable(self.profile.thrown(it.tags).name)),
                "count": bar.count,
                "busy": bar.busy.0 as f64 / 1e6,
                "repair": single.and_then(Span::repair),
                "tags": tags.as_ref().and_then(Value::as_object).map(|it| printable(&tags_text(it)).into_owned()),
            })
        };
        let log = |&(first, end, count): &(&LogLine, Nanos, u64)| {
            let text = if count == 1 { &self.profile.strings[first.text] } else { "" };
            let [from, to] = [first.time, end].map(|it| self.axis.millis(it));
            json!({"from": from, "to": to, "name": printable(text), "kind": "log", "count": count, "busy": 0})
        };
        let spans = self.of_track(track).map(|(_, bars)| bars.iter().map(describe).collect());
        spans.chain(self.logs.get(&track).map(|it| it.iter().map(log).collect())).collect()
    }

    /// Each as two ends of a track, a lane and a time. `None` if there are too many.
    pub fn links(&self, chunks: &[&Chunk]) -> Option<Vec<Value>> {
        let end = |link: &Link| {
            let wanted = Lane::Nested(self.depths[link.mark.index()]);
            let lane = self.of_track(link.track).position(|(lane, _)| lane == wanted)?;
            Some(json!([link.track.index(), lane, self.axis.millis(link.time)]))
        };
        let links = chunks.iter().flat_map(|chunk| &chunk.links);
        let pairs = link_pairs(links)
            .into_iter()
            .filter(|[from, to]| self.axis.overlaps(from.time, to.time - from.time));
        let pairs = pairs.filter_map(|[from, to]| Some(json!([end(from)?, end(to)?])));
        Some(pairs.take(MAX_LINKS + 1).collect::<Vec<_>>()).filter(|it| it.len() <= MAX_LINKS)
    }
}
