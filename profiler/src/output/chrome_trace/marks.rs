//! Marks, links, log text and properties as trace events, with their exact times.

use std::cmp::Reverse;
use std::io;

use serde_json::{Value, json};

use super::Writer;
use crate::model::{Nanos, Pid, Profile, Span, SpanKind, TrackId};
use crate::output::report::tags_json;
use crate::query::link_pairs;

fn thread(profile: &Profile, track: TrackId) -> (Pid, Pid) {
    (profile.track(track).pid, profile.track(track).tid)
}

impl Writer<'_> {
    pub(super) fn marks(&mut self, profile: &Profile) -> io::Result<()> {
        self.nested_spans(profile)?;
        for (id, span) in profile.spans().filter(|span| !span.kind.nests()).enumerate() {
            let (thread, name) = (thread(profile, span.track), profile.mark_name(span.mark));
            let args = tags_json(profile, span.tags);
            if span.kind == SpanKind::Instant {
                self.event("i", span.start, thread, name, json!({ "s": "t", "args": args }))?;
                continue;
            }
            let usual = if span.kind == SpanKind::Frame { "frame" } else { "async" };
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
            for reading in &chunk.readings {
                let series = profile.series[reading.series];
                let (name, more) =
                    (&profile.strings[series.name], json!({ "args": { "value": reading.value } }));
                self.event("C", reading.time, (series.pid, series.pid), name, more)?;
            }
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
