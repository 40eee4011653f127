//! Pairs the records of one process into spans, and repairs those that have no partner.

mod calls;
mod preview;
mod tasks;
#[cfg(test)]
mod tests;

use rprof_marks::Flags;
use rprof_marks::wire::record::{Op, Record, tag_for};
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::calls::RETURN_SITE_BYTES;
use self::calls::{Call, Evidence, Suspended};
use self::tasks::Tasks;
use crate::model::{
    Chunk, Copier, Link, LogLine, MarkId, MarkNode, Nanos, Pid, Profile, Reading, Series, Span,
    SpanKind, StackId, StringId, Tag, TagId, TagValue, TrackId, span_flag,
};
use crate::text;

/// Records past these limits are counted as lost.
pub const MAX_DEPTH: usize = 1024;
const MAX_TAGS: u8 = 64;
/// The most open tasks that a live view gets.
const MAX_TASKS_SHOWN: usize = 1000;

/// Where the results go.
pub struct Sink<'a> {
    pub profile: &'a mut Profile,
    pub chunk: &'a mut Chunk,
    pub lost: &'a mut u64,
    /// The counter that numbers the async spans of all processes.
    pub tasks_begun: &'a mut u32,
}

#[derive(Clone, Copy)]
pub struct Open {
    pub span: Span,
    tag_count: u8,
    /// For a poll, the program's own id of the task.
    task_id: u64,
    /// This is present if a probe began the span, and not the program.
    pub call: Option<Call>,
}

pub struct Thread {
    pub track: TrackId,
    /// The spans that are open, outermost first.
    pub open: Vec<Open>,
    /// How many begins are open that were too deep to keep.
    excess: u64,
    /// The times of the first record since the last interruption, and of the latest.
    first: Option<Nanos>,
    pub latest: Nanos,
    pub evidence: Evidence,
    next_instant_tags: Option<TagId>,
}

#[derive(Default)]
pub struct Spans {
    pub threads: FxHashMap<Pid, Thread>,
    pub tasks: Tasks,
    pub suspended: Suspended,
    /// The return addresses at which a probe is known to see calls end.
    pub probed_returns: FxHashSet<u64>,
    /// When the current frame of each name began.
    frames: FxHashMap<StringId, Nanos>,
}

impl Thread {
    pub fn new(track: TrackId) -> Self {
        Self {
            track,
            open: Vec::new(),
            excess: 0,
            first: None,
            latest: Nanos(0),
            evidence: Evidence::default(),
            next_instant_tags: None,
        }
    }

    pub fn marks(&self) -> Option<MarkId> {
        self.open.last().map(|open| open.span.mark)
    }

    /// Ends what is open above `depth`. A poll is whole however it ends.
    fn cut_off(&mut self, depth: usize, time: Nanos, chunk: &mut Chunk) {
        let cut = |open: Open| match open.span.kind {
            SpanKind::Poll => open.ended(time, 0),
            _ => open.ended(self.evidence.lasted_until(&open, time), span_flag::UNFINISHED),
        };
        chunk.spans.extend(self.open.drain(depth..).rev().map(cut));
        self.excess = 0;
    }

    /// A span that begins with the latest record.
    pub fn begun(&self, mark: MarkId, kind: SpanKind, stack: Option<StackId>) -> Open {
        let span = Span { stack, ..Span::plain(self.latest..self.latest, self.track, mark, kind) };
        Open { span, tag_count: 0, task_id: 0, call: None }
    }

    /// Returns the index of the innermost span that the program itself began.
    fn last_mark(&self) -> Option<usize> {
        self.open.iter().rposition(|open| open.call.is_none())
    }

    fn begin(&mut self, record: &Record, stack: Option<StackId>, sink: &mut Sink) {
        let asked = Flags::from_bits(record.flags.into());
        if asked.contains(Flags::ROOT) {
            let first_mark = self.open.iter().position(|open| open.call.is_none());
            self.cut_off(first_mark.unwrap_or(self.open.len()), self.latest, sink.chunk);
        }
        let reentered = self.open.last().map(|open| open.span).filter(|span| {
            asked.contains(Flags::RECURSIVE)
                && span.kind == SpanKind::Nested
                && sink.profile.mark_name(span.mark).as_bytes() == record.name
        });
        let flags = [
            (asked.contains(Flags::AGGREGATE), span_flag::AGGREGATE),
            (asked.contains(Flags::SEND_ON_CLOSE), span_flag::SEND_ON_CLOSE),
            (reentered.is_some(), span_flag::REENTRY),
        ];
        let mark = reentered.map_or_else(|| sink.mark(self.marks(), record.name), |it| it.mark);
        let mut open = self.begun(mark, SpanKind::Nested, stack);
        open.span.flags = flags.iter().filter(|it| it.0).map(|it| it.1).sum();
        self.push(open, sink);
    }

    fn end(&mut self, record: &Record, sink: &mut Sink) {
        if self.excess > 0 {
            (self.excess, *sink.lost) = (self.excess - 1, *sink.lost + 1);
        } else if let Some(at) =
            self.last_mark().filter(|&at| self.open[at].span.kind == SpanKind::Nested)
        {
            sink.chunk.spans.push(self.open.remove(at).ended(self.latest, 0));
            self.open[at..].iter_mut().for_each(|call| call.stop_nesting(sink));
        } else {
            let mut open = self.begun(sink.mark(self.marks(), record.name), SpanKind::Nested, None);
            let poll_start = self.open.last().map(|poll| poll.span.start);
            open.span.start = poll_start.or(self.first).unwrap_or(self.latest);
            sink.chunk.spans.push(open.ended(self.latest, span_flag::UNKNOWN_START));
        }
    }

    fn push(&mut self, open: Open, sink: &mut Sink) {
        if self.open.len() < MAX_DEPTH {
            self.open.push(open);
        } else {
            self.excess += u64::from(open.span.kind == SpanKind::Nested);
            *sink.lost += 1;
        }
    }
}

impl Open {
    pub fn stop_nesting(&mut self, sink: &mut Sink) {
        if self.span.kind != SpanKind::Async {
            (self.span.kind, self.span.task) = (SpanKind::Async, sink.next_task());
        }
    }

    pub fn ended(self, time: Nanos, flags: u8) -> Span {
        Span { length: time - self.span.start, flags: self.span.flags | flags, ..self.span }
    }
}

impl Sink<'_> {
    pub fn next_task(&mut self) -> u32 {
        *self.tasks_begun = self.tasks_begun.wrapping_add(1).max(1);
        *self.tasks_begun
    }

    pub fn named_mark(&mut self, outer: Option<MarkId>, name: StringId) -> MarkId {
        self.profile.marks.intern(MarkNode { outer, name })
    }

    fn text(&mut self, bytes: &[u8]) -> StringId {
        match str::from_utf8(bytes) {
            Ok(text) => self.profile.strings.intern_str(text),
            Err(_) => self.profile.strings.intern_str(&text::from_bytes(bytes)),
        }
    }

    fn mark(&mut self, outer: Option<MarkId>, name: &[u8]) -> MarkId {
        let name = self.text(if name.is_empty() { b"(unknown)" } else { name });
        self.named_mark(outer, name)
    }

    fn tag(&mut self, previous: Option<TagId>, record: &Record) -> TagId {
        let key = (!record.name.is_empty()).then(|| self.text(record.name));
        let value = match record.op {
            Op::TextTag => TagValue::Text(self.text(record.value)),
            _ => TagValue::Integer(record.operands[0].cast_signed()),
        };
        self.profile.tags.intern(Tag { previous, key, value })
    }
}

impl Spans {
    /// Applies one record. It does nothing unless the thread is among [`Spans::threads`].
    pub fn apply(
        &mut self,
        tid: Pid,
        time: Nanos,
        record: &Record,
        stack: Option<StackId>,
        sink: &mut Sink,
    ) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let (track, outer) = (thread.track, thread.marks());
        (thread.first, thread.latest) = (thread.first.or(Some(time)), time);
        match record.op {
            Op::Context => {}
            Op::Begin => thread.begin(record, stack, sink),
            Op::End => thread.end(record, sink),
            Op::Instant => {
                let span =
                    thread.begun(sink.mark(outer, record.name), SpanKind::Instant, stack).span;
                sink.chunk.spans.push(Span { tags: thread.next_instant_tags.take(), ..span });
            }
            Op::TextTag | Op::IntegerTag => {
                let owner = match (record.flags, thread.last_mark().map(|at| &mut thread.open[at]))
                {
                    (tag_for::NEXT_INSTANT, _) => {
                        return thread.next_instant_tags = Some(sink.tag(None, record));
                    }
                    (tag_for::TASK, _) => self.tasks.get_mut(record.operands[1]),
                    (_, Some(poll)) if poll.span.kind == SpanKind::Poll => {
                        self.tasks.get_mut(poll.task_id)
                    }
                    (_, innermost) => innermost,
                };
                match owner {
                    Some(open) if open.tag_count < MAX_TAGS && thread.excess == 0 => {
                        open.span.tags = Some(sink.tag(open.span.tags, record));
                        open.tag_count += 1;
                    }
                    Some(_) => *sink.lost += 1,
                    None => {}
                }
            }
            Op::LinkOut | Op::LinkIn => {
                let (id, is_out) = (record.operands[0], record.op == Op::LinkOut);
                sink.chunk.links.extend(outer.map(|mark| Link { time, track, mark, id, is_out }));
            }
            Op::Frame => {
                let mut open = thread.begun(sink.mark(None, record.name), SpanKind::Frame, None);
                if let Some(start) =
                    self.frames.insert(sink.profile.marks[open.span.mark].name, time)
                {
                    open.span.start = start;
                    sink.chunk.spans.push(open.ended(time, 0));
                }
            }
            Op::Log => {
                let text = sink.text(record.name);
                sink.chunk.logs.push(LogLine { time, track, text });
            }
            Op::Reading => {
                let (name, owner) = (sink.text(record.name), *sink.profile.track(track));
                let series = sink.profile.series.intern(Series::property(
                    owner.process_name,
                    owner.pid,
                    name,
                ));
                sink.chunk.readings.push(Reading {
                    time,
                    series,
                    value: f64::from_bits(record.operands[0]),
                });
            }
            Op::TaskExit => {
                let is_it = |open: &Open| {
                    open.span.kind == SpanKind::Poll && open.task_id == record.operands[0]
                };
                if let Some(depth) = thread.open.iter().rposition(is_it) {
                    thread.cut_off(depth, time, sink.chunk);
                }
            }
            Op::TaskBegin | Op::TaskEnter | Op::TaskEnd => {
                let (id, mark) = (record.operands[0], sink.mark(outer, record.name));
                let task = self.tasks.apply(
                    record.op,
                    id,
                    thread.begun(mark, SpanKind::Async, stack),
                    sink,
                );
                if let Some(task) = task.filter(|_| record.op == Op::TaskEnter) {
                    let span = Span { task, ..thread.begun(mark, SpanKind::Poll, None).span };
                    thread.push(Open { span, tag_count: 0, task_id: id, call: None }, sink);
                }
            }
        }
    }

    /// Records are missing, of this thread if it is known. What comes next must not pair with what
    /// came before.
    pub fn interrupt(&mut self, tid: Option<Pid>, chunk: &mut Chunk) {
        if let Some(thread) = tid.and_then(|tid| self.threads.get_mut(&tid)) {
            thread.cut_off(0, thread.latest, chunk);
            (thread.first, thread.next_instant_tags) = (None, None);
        }
        self.frames.clear();
        self.tasks.gaps += 1;
    }

    pub fn end_thread(&mut self, tid: Pid, time: Nanos, chunk: &mut Chunk) {
        if let Some(mut thread) = self.threads.remove(&tid) {
            thread.cut_off(0, time, chunk);
        }
    }

    pub fn finish(mut self, time: Nanos, chunk: &mut Chunk) {
        self.suspended.cut_off(chunk);
        self.threads.into_values().for_each(|mut thread| thread.cut_off(0, time, chunk));
        chunk.spans.extend(self.tasks.unfinished(time));
    }

    /// How many spans are open, with their tags.
    pub fn open_records(&self) -> usize {
        let nested = self.threads.values().flat_map(|it| &it.open);
        nested.chain(self.tasks.all()).map(|it| 1 + usize::from(it.tag_count)).sum()
    }

    /// Goes on as if the recording had begun at `time`.
    pub fn cut_off_all(&mut self, time: Nanos, chunk: &mut Chunk) {
        let mut old = std::mem::take(self);
        (self.tasks.since, self.probed_returns) = (time, std::mem::take(&mut old.probed_returns));
        old.finish(time, chunk);
    }

    /// Returns the open spans as if they ended at `time`, each thread's innermost first.
    pub fn open(&self, time: Nanos) -> impl Iterator<Item = Span> {
        let nested = self.threads.values().flat_map(move |Thread { open, evidence, .. }| {
            let shown = open.iter().take(MAX_DEPTH).rev();
            shown.map(move |it| it.ended(evidence.lasted_until(it, time), span_flag::UNFINISHED))
        });
        nested.chain(self.tasks.unfinished(time).take(MAX_TASKS_SHOWN))
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        for thread in self.threads.values_mut() {
            thread.track = copy.track(thread.track);
            thread.next_instant_tags = copy.tags(thread.next_instant_tags);
            thread.open.iter_mut().for_each(|open| open.span = copy.span(open.span));
        }
        self.tasks.renumber(copy);
        self.suspended.renumber(copy);
        // A program may make up a name for each frame.
        let frames = self.frames.drain().take(MAX_TASKS_SHOWN);
        self.frames = frames.map(|(name, start)| (copy.string(name), start)).collect();
    }
}
