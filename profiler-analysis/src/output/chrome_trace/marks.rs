//! Marks, GPU work, links, log text and counters as trace events, with their exact times.

use std::cmp::Reverse;
use std::io;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::Writer;
use crate::model::{Nanos, Owner, Pid, Profile, SeriesId, Span, SpanKind, TrackId};
use crate::output::report::{kind_name, tags_json};
use crate::query::{link_pairs, pieces};

fn thread(profile: &Profile, track: TrackId) -> (Pid, Pid) {
    (profile.track(track).pid, profile.track(track).tid)
}

impl Writer<'_> {
    pub(super) fn marks(&mut self, profile: &Profile) -> io::Result<()> {
        self.nested_spans(profile)?;
        let is_left = |span: &&Span| !span.kind.nests() && span.kind != SpanKind::GpuSlice;
        let mut spans = Vec::from_iter(profile.spans().filter(is_left));
        spans.sort_by_key(|span| span.start);
        let mut busy_until = FxHashMap::<TrackId, Nanos>::default();
        for (id, span) in spans.into_iter().enumerate() {
            let (thread, name) = (thread(profile, span.track), profile.mark_name(span.mark));
            let args = tags_json(profile, span.tags);
            if matches!(span.kind, SpanKind::Instant | SpanKind::Launch) {
                self.event("i", span.start, thread, name, json!({ "s": "t", "args": args }))?;
                continue;
            } else if span.kind.is_on_gpu() && busy_until.get(&span.track) <= Some(&span.start) {
                // A stream's kernels can overlap, and Perfetto drops such an event, but not an async one.
                busy_until.insert(span.track, span.end());
                let (cat, micros) = (kind_name(span.kind), span.length.0 as f64 / 1e3);
                let more = json!({ "cat": cat, "dur": micros, "args": args });
                self.event("X", span.start, thread, name, more)?;
                continue;
            }
            let usual = match span.kind {
                SpanKind::Frame => "frame",
                kind if kind.is_on_gpu() => kind_name(kind),
                _ => "async",
            };
            let cat = span.repair().unwrap_or(usual);
            self.event(
                "b",
                span.start,
                thread,
                name,
                json!({ "cat": cat, "id": id, "args": args }),
            )?;
            self.event("e", span.end(), thread, name, json!({ "cat": cat, "id": id }))?;
        }
        let links = profile.chunks.iter().flat_map(|chunk| &chunk.links);
        for (id, ends) in link_pairs(links).into_iter().enumerate() {
            let [from, to] = ends.map(|end| profile.mark_name(end.mark));
            let name = format!("link({from} -> {to})");
            for (phase, end) in ["s", "t"].into_iter().zip(ends) {
                let more = json!({ "cat": "link", "id": id });
                self.event(phase, end.time, thread(profile, end.track), &name, more)?;
            }
        }
        for chunk in &profile.chunks {
            for line in &chunk.logs {
                let (thread, more) =
                    (thread(profile, line.track), json!({ "s": "t", "cat": "log" }));
                self.event("i", line.time, thread, &profile.strings[line.text], more)?;
            }
        }
        self.series(profile)
    }

    /// A counter keeps its value until the next one, and a polled reading is of the time before it.
    fn series(&mut self, profile: &Profile) -> io::Result<()> {
        let is_property = |series: SeriesId| profile.series[series].owner == Owner::Program;
        let set = profile.readings().filter(|it| is_property(it.series));
        let polled = pieces(profile).filter(|it| !is_property(it.series));
        let values = set.map(|it| (it.series, it.time, it.value));
        for (id, time, value) in
            values.chain(polled.map(|it| (it.series, it.times.start, it.level)))
        {
            let series = profile.series[id];
            let [group, own] = [series.group, series.name].map(|it| &profile.strings[it]);
            let name = match profile.unit_of_level(&series) {
                _ if is_property(id) => own.to_string(),
                unit => format!("{group}: {own} ({unit})"),
            };
            let more = json!({ "args": { "value": value } });
            self.event("C", time, (series.pid, series.pid), &name, more)?;
        }
        Ok(())
    }

    fn nested_spans(&mut self, profile: &Profile) -> io::Result<()> {
        let mut spans: Vec<&Span> = profile.spans().filter(|span| span.kind.nests()).collect();
        // Of two with the same times, the outer one was stored later.
        spans.reverse();
        spans.sort_by_key(|span| (span.track, span.start, Reverse(span.length)));
        for spans in spans.chunk_by(|a, b| a.track == b.track) {
            let (thread, mut open) = (thread(profile, spans[0].track), Vec::<&Span>::new());
            for next in spans.iter().map(Some).chain([None]) {
                let time = next.map_or(Nanos(u64::MAX), |span| span.start);
                while let Some(span) = open.pop_if(|span| span.end() <= time) {
                    self.event("E", span.end(), thread, profile.mark_name(span.mark), Value::Null)?;
                }
                if let Some(span) = next {
                    let usual = if span.kind == SpanKind::Poll { "poll" } else { "mark" };
                    let (cat, args) =
                        (span.repair().unwrap_or(usual), tags_json(profile, span.tags));
                    let more = json!({ "cat": cat, "args": args });
                    self.event("B", span.start, thread, profile.mark_name(span.mark), more)?;
                    open.push(span);
                }
            }
        }
        Ok(())
    }
}
