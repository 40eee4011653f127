//! Remotery's messages, for a trace file or a live viewer, kept within what that viewer can show.
//!
//! Time is cut into windows. In each, a busy thread's samples make one tree, laid out like a flame
//! graph. Marks keep their exact times, on rows of their own.

mod digest;
mod live;
mod marks;
mod name_quota;
mod outbox;
mod processors;
mod properties;
mod stacks;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use rprof_remotery::viewer::{HISTORY, NAME_BYTES};
use rprof_remotery::{MAGIC, Message};

use self::digest::{Digest, Thread};
pub use self::live::{Live, Slice};
use self::marks::MarkRows;
use self::outbox::Outbox;
use self::processors::Processors;
use self::properties::Properties;
use self::stacks::StackRows;
use crate::model::{LogLine, Measure, Nanos, Profile, Reading, Sample, Span, SpanKind};
use crate::query::Query;

const SHORTEST_WINDOW: Nanos = Nanos::from_millis(100);
/// In a file. The other threads share rows called `other`.
const OWN_ROWS: usize = 24;
const LINES_IN_WINDOW: usize = 100;

pub fn write(query: &mut Query, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(MAGIC)?;
    trace(query, HISTORY, |message| out.write_all(&message.encode()))
}

/// A whole profile, in at most `max_windows`.
pub fn trace(
    query: &mut Query,
    max_windows: u64,
    mut send: impl FnMut(Message) -> io::Result<()>,
) -> io::Result<()> {
    let profile = query.profile;
    if !profile.has_timestamps() || !profile.info.measures.has(Measure::Cpu) {
        return Err(io::Error::other("a Remotery trace needs timed samples of CPU time"));
    }
    let (origin, duration) = (profile.info.origin(), profile.duration().0);
    let mut writer = Writer::new(origin, Nanos(duration.div_ceil(HISTORY)));
    profile.marks.iter().for_each(|(mark, _)| _ = writer.outbox.own_name(profile.mark_name(mark)));
    for (_, series) in profile.series.iter() {
        let path = profile.strings[series.name].split('/');
        path.chain([&*profile.strings[series.group]]).for_each(|it| _ = writer.outbox.own_name(it));
    }
    let digest = Digest::new(query);
    digest.ranked_threads().into_iter().take(OWN_ROWS).for_each(|thread| writer.give_row(thread));
    digest
        .ranked_names()
        .into_iter()
        .for_each(|name| _ = writer.outbox.name(&name.text, NAME_BYTES));

    let length = SHORTEST_WINDOW.max(Nanos(duration.div_ceil(max_windows)));
    let mut windows = BTreeMap::new();
    sort_into(profile, &mut windows, |time| (time - origin).0 / length.0);
    for (number, mut window) in windows {
        (window.start, window.length) = (origin + Nanos(number * length.0), length);
        writer.write(profile, &digest, &mut window, None);
        writer.outbox.take().into_iter().try_for_each(&mut send)?;
    }
    writer.outbox.take().into_iter().try_for_each(send)
}

#[derive(Default)]
struct Window<'a> {
    start: Nanos,
    length: Nanos,
    samples: Vec<&'a Sample>,
    /// Those that end in it.
    spans: Vec<&'a Span>,
    logs: Vec<&'a LogLine>,
    readings: Vec<&'a Reading>,
}

fn sort_into<'a>(
    profile: &'a Profile,
    windows: &mut BTreeMap<u64, Window<'a>>,
    number: impl Fn(Nanos) -> u64,
) {
    for chunk in &profile.chunks {
        for sample in &chunk.samples {
            windows.entry(number(sample.time)).or_default().samples.push(sample);
        }
        for span in chunk.spans.iter().filter(|it| it.kind != SpanKind::GpuSlice) {
            windows.entry(number(span.end())).or_default().spans.push(span);
        }
        for line in &chunk.logs {
            windows.entry(number(line.time)).or_default().logs.push(line);
        }
        for reading in &chunk.readings {
            windows.entry(number(reading.time)).or_default().readings.push(reading);
        }
    }
}

struct Writer {
    outbox: Outbox,
    stacks: StackRows,
    marks: MarkRows,
    properties: Properties,
    processors: Processors,
}

impl Writer {
    /// The processor timeline has no finer steps than `least_step`.
    fn new(origin: Nanos, least_step: Nanos) -> Self {
        let mut outbox = Outbox::new(origin);
        Self {
            stacks: StackRows::new(&mut outbox),
            marks: MarkRows::new(&mut outbox),
            properties: Properties::new(&mut outbox),
            processors: Processors::new(least_step),
            outbox,
        }
    }

    fn give_row(&mut self, thread: &Thread) {
        if self.stacks.own_rows.insert(Arc::clone(&thread.row)) {
            self.outbox.name(&thread.name, NAME_BYTES);
        }
    }

    /// A live viewer is also shown the spans that are still `open`.
    fn write(
        &mut self,
        profile: &Profile,
        digest: &Digest,
        window: &mut Window,
        open: Option<&[Span]>,
    ) {
        let outbox = &mut self.outbox;
        window.samples.sort_by_key(|sample| sample.time);
        self.stacks.write(digest, window, outbox);
        self.marks.write(profile, window, open, outbox);
        self.properties.write(profile, window, outbox);
        self.processors.write(profile, window, outbox);
        for line in window.logs.iter().take(LINES_IN_WINDOW) {
            let track = profile.track(line.track);
            let [thread, text] = [track.thread_name, line.text].map(|it| &profile.strings[it]);
            outbox.log(&format!("{thread} ({}): {text}", track.tid));
        }
        if let more @ 1.. = window.logs.len().saturating_sub(LINES_IN_WINDOW) {
            outbox.log(&format!("rprof: {more} more lines are left out"));
        }
    }
}
