//! Chrome's trace event JSON: each thread's stacks as spans over time, its marks, and counters.

mod marks;

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use crate::model::{BlockKind, Nanos, Pid, Profile, StackId, TrackId, Waker};
use crate::query::{FunctionId, FunctionKind, Query, without_scheduler_hook};

const COUNTER_INTERVAL: Nanos = Nanos::from_millis(100);
/// For imported samples that stand for no known time.
const NOMINAL_SAMPLE: Nanos = Nanos(10_000);
/// Sampled spans do not nest with exact ones, so a thread that has marks leaves them its own line
/// and takes one with this added to its id, which no real id reaches.
const SAMPLED_LINE: u32 = 1_000_000_000;

struct Stretch {
    start: Nanos,
    end: Nanos,
    /// How late the next sample may be, since the clock's ticks are not exactly a period apart.
    slack: Nanos,
    stack: Option<StackId>,
    blocked: Option<(BlockKind, Waker)>,
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    origin: Nanos,
    separator: &'static str,
}

pub fn write(query: &mut Query, out: &mut dyn Write) -> io::Result<()> {
    let profile = query.profile;
    if !profile.has_timestamps() {
        return Err(io::Error::other(
            "a trace needs timed samples, and this profile has only sums",
        ));
    }
    out.write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
    let mut writer = Writer { out, origin: profile.info.origin(), separator: "\n" };
    let mut marked = BTreeMap::<(Pid, Pid), TrackId>::new();
    for id in FxHashSet::from_iter(profile.spans().map(|span| span.track)) {
        let last = marked.entry((profile.track(id).pid, profile.track(id).tid)).or_insert(id);
        *last = profile.later_track(*last, id);
    }
    for (&thread, &track) in &marked {
        writer.names(profile, thread, track, "")?;
    }
    writer.marks(profile)?;
    for ((pid, tid), (track, stretches)) in stretches_by_thread(profile) {
        let (line, suffix) = match marked.contains_key(&(pid, tid)) {
            true => ((pid, Pid(tid.0.wrapping_add(SAMPLED_LINE))), " (samples)"),
            false => ((pid, tid), ""),
        };
        writer.names(profile, line, track, suffix)?;
        writer.spans(query, line, stretches)?;
    }
    writer.cpu_counters(profile)?;
    writer.out.write_all(b"\n]}\n")
}

/// The format has one line for each pid and tid, named here by the last track to use it.
fn stretches_by_thread(profile: &Profile) -> BTreeMap<(Pid, Pid), (TrackId, Vec<Stretch>)> {
    let samples = profile.samples().map(|sample| {
        let length = Some(profile.info.measures.cpu_time(sample))
            .filter(|it| it.0 > 0)
            .unwrap_or(NOMINAL_SAMPLE);
        (
            sample.track,
            Stretch {
                start: sample.time,
                end: sample.time + length,
                slack: Nanos(length.0 / 4),
                stack: sample.stack,
                blocked: None,
            },
        )
    });
    // An estimate has an amount and no moment.
    let blocks = profile.blocks().filter(|block| !block.is_estimate).map(|block| {
        let (start, stack) = (block.start, without_scheduler_hook(profile, block.stack));
        (
            block.track,
            Stretch {
                start,
                end: start + block.length,
                slack: Nanos(0),
                stack,
                blocked: Some((block.kind, block.waker)),
            },
        )
    });
    let mut threads = BTreeMap::<(Pid, Pid), (TrackId, Vec<Stretch>)>::new();
    for (id, stretch) in samples.chain(blocks) {
        let track = profile.track(id);
        let (last, stretches) = threads.entry((track.pid, track.tid)).or_insert((id, Vec::new()));
        *last = profile.later_track(*last, id);
        stretches.push(stretch);
    }
    threads
}

/// A thread runs for up to a period between waking and its first sample, which stands for that too.
fn start_at_wakings(sorted: &mut [Stretch]) {
    for index in 1..sorted.len() {
        let (before, it) = (&sorted[index - 1], &sorted[index]);
        let in_time = before.end..=before.end + (it.end - it.start) + it.slack;
        if before.blocked.is_some() && it.blocked.is_none() && in_time.contains(&it.start) {
            sorted[index].start = before.end;
        }
    }
}

impl Writer<'_> {
    fn event(
        &mut self,
        phase: &str,
        time: Nanos,
        (pid, tid): (Pid, Pid),
        name: &str,
        more: Value,
    ) -> io::Result<()> {
        let (separator, nanos) =
            (std::mem::replace(&mut self.separator, ",\n"), (time - self.origin).0);
        let (micros, fraction, name) = (nanos / 1000, nanos % 1000, Value::from(name));
        write!(
            self.out,
            r#"{separator}{{"ph":"{phase}","ts":{micros}.{fraction:03},"pid":{pid},"tid":{tid},"name":{name}"#
        )?;
        for (key, value) in more.as_object().into_iter().flatten() {
            write!(self.out, r#","{key}":{value}"#)?;
        }
        write!(self.out, "}}")
    }

    fn names(
        &mut self,
        profile: &Profile,
        line: (Pid, Pid),
        track: TrackId,
        suffix: &str,
    ) -> io::Result<()> {
        let track = profile.track(track);
        let thread = format!("{}{suffix}", profile.strings[track.thread_name]);
        let names =
            [("process_name", &*profile.strings[track.process_name]), ("thread_name", &thread)];
        names.into_iter().try_for_each(|(key, name)| {
            self.event("M", self.origin, line, key, json!({ "args": { "name": name } }))
        })
    }

    /// Frames that neighbouring stretches share become one span.
    fn spans(
        &mut self,
        query: &mut Query,
        thread: (Pid, Pid),
        mut stretches: Vec<Stretch>,
    ) -> io::Result<()> {
        stretches.sort_by_key(|stretch| stretch.start);
        start_at_wakings(&mut stretches);
        let mut open: Vec<FunctionId> = Vec::new();
        for (index, stretch) in stretches.iter().enumerate() {
            let frames = frames_of(query, stretch);
            let shared = open.iter().zip(&frames).take_while(|(a, b)| a == b).count();
            self.close(query, thread, &mut open, shared, stretch.start)?;
            for &function in &frames[shared..] {
                self.event("B", stretch.start, thread, &query.label(function), Value::Null)?;
            }
            open = frames;
            let reach = stretch.end + stretch.slack;
            if stretches.get(index + 1).is_none_or(|next| next.start > reach) {
                self.close(query, thread, &mut open, 0, stretch.end)?;
            }
        }
        Ok(())
    }

    fn close(
        &mut self,
        query: &Query,
        thread: (Pid, Pid),
        open: &mut Vec<FunctionId>,
        keep: usize,
        time: Nanos,
    ) -> io::Result<()> {
        let mut closing = open.drain(keep..).rev();
        closing.try_for_each(|function| {
            self.event("E", time, thread, &query.label(function), Value::Null)
        })
    }

    fn cpu_counters(&mut self, profile: &Profile) -> io::Result<()> {
        let mut used = BTreeMap::<(Pid, u64), Nanos>::new();
        for sample in profile.samples().filter(|it| profile.info.measures.cpu_time(it) > Nanos(0)) {
            let (pid, interval) = (
                profile.track(sample.track).pid,
                (sample.time - self.origin).0 / COUNTER_INTERVAL.0,
            );
            *used.entry((pid, interval)).or_default() += Nanos(sample.weight);
            // A counter keeps its value until the next one.
            used.entry((pid, interval + 1)).or_default();
        }
        used.into_iter().try_for_each(|((pid, interval), cpu)| {
            let time = self.origin + Nanos(interval.saturating_mul(COUNTER_INTERVAL.0));
            self.event(
                "C",
                time,
                (pid, pid),
                "CPU",
                json!({ "args": { "cores": cpu.seconds() / COUNTER_INTERVAL.seconds() } }),
            )
        })
    }
}

fn frames_of(query: &mut Query, stretch: &Stretch) -> Vec<FunctionId> {
    let mut frames = query.functions_of(stretch.stack);
    if let Some((kind, waker)) = stretch.blocked.filter(|it| it.0 != BlockKind::Runnable) {
        let is_wait = kind == BlockKind::Wait;
        frames.push(
            query.functions.label(if is_wait { "[wait]" } else { "[sleep]" }, FunctionKind::Waker),
        );
        if let Some(name) = query.waker_name(waker, true).filter(|_| is_wait) {
            frames.push(query.functions.label(&format!("[woken by {name}]"), FunctionKind::Waker));
        }
    }
    frames
}
