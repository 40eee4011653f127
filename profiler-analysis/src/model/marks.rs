//! What programs say about their own work: spans, tags, links and log text.

use std::ops::{AddAssign, Range};

use super::{Id, Nanos, Profile, StackId, StringId, TrackId, id_type, mix};

id_type!(MarkId);
id_type!(TagId);

/// A mark's name, and the marks that were open around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MarkNode {
    pub outer: Option<MarkId>,
    pub name: StringId,
}

/// A list of tags is its last tag and the list before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag {
    pub previous: Option<TagId>,
    pub key: Option<StringId>,
    pub value: TagValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TagValue {
    Text(StringId),
    Integer(i64),
}

/// It is stored whole in the chunk where it ends, so inner spans come before outer ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Nanos,
    pub length: Nanos,
    /// The part of the length that probes took, by calibration.
    pub injected: Nanos,
    pub track: TrackId,
    pub mark: MarkId,
    /// The code that began it, if the carrier took its stack.
    pub stack: Option<StackId>,
    pub tags: Option<TagId>,
    /// Shared by an async span and its polls, and 0 in all others.
    pub task: u32,
    pub kind: SpanKind,
    /// Bits of [`span_flag`].
    pub flags: u8,
}

impl Span {
    pub fn plain(times: Range<Nanos>, track: TrackId, mark: MarkId, kind: SpanKind) -> Self {
        let (start, length) = (times.start, times.end - times.start);
        let (injected, stack, tags, task, flags) = Default::default();
        Self { start, length, injected, track, mark, stack, tags, task, kind, flags }
    }

    pub fn end(&self) -> Nanos {
        self.start + self.length
    }

    /// How long it would have been without probes.
    pub fn net(&self) -> Nanos {
        self.length - self.injected
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// One of its ends was made up, so the real span was at least this long.
    pub fn is_repaired(&self) -> bool {
        self.has(span_flag::UNKNOWN_START | span_flag::UNFINISHED)
    }

    /// Both of its ends were seen, and it is a call of its own.
    pub fn has_true_length(&self) -> bool {
        !self.is_repaired() && !self.has(span_flag::REENTRY)
    }

    pub fn repair(&self) -> Option<&'static str> {
        let start = self.has(span_flag::UNKNOWN_START).then_some("unknownStart");
        start.or(self.has(span_flag::UNFINISHED).then_some("unfinished"))
    }
}

/// A sum of spans.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Calls {
    pub count: u64,
    /// Without what probes injected.
    pub wall: Nanos,
    pub injected: Nanos,
}

impl Calls {
    const UNTIMED: Self = Self { count: 1, wall: Nanos(0), injected: Nanos(0) };

    pub fn of(span: &Span) -> Self {
        let timed = Self { count: 1, wall: span.net(), injected: span.injected };
        if span.has(span_flag::REENTRY) { Self::UNTIMED } else { timed }
    }

    /// Inside its namesake a span adds no time, unless it is async and so may outlive it.
    pub fn by_name(span: &Span, is_recursive: bool) -> Self {
        let may_outlive = span.kind == SpanKind::Async && !span.has(span_flag::PROBED);
        if is_recursive && !may_outlive { Self::UNTIMED } else { Self::of(span) }
    }
}

impl AddAssign for Calls {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.wall += other.wall;
        self.injected += other.injected;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SpanKind {
    /// From a begin to an end on one thread.
    Nested,
    /// From creation to close, on the track that created it. It does not nest in time.
    Async,
    /// One stretch of an async span's work. It nests, and is not a call.
    Poll,
    /// Of no length.
    Instant,
    /// From one frame mark to the next of that name. It does not nest, and has no outer mark.
    Frame,
    /// On a stream's track, under the marks and the stack that launched it.
    Kernel,
    /// A transfer of memory, placed as a kernel is.
    Copy,
    /// A call that launched a kernel whose own times are not known. It has no length.
    Launch,
    /// A part of an OpenGL or Vulkan span that is in no span inside it. It weighs as a kernel does,
    /// and is never drawn or listed, as the span itself is.
    GpuSlice,
}

impl SpanKind {
    /// In the order that recordings number them.
    pub const ALL: [Self; 9] = [
        Self::Nested,
        Self::Async,
        Self::Poll,
        Self::Instant,
        Self::Frame,
        Self::Kernel,
        Self::Copy,
        Self::Launch,
        Self::GpuSlice,
    ];

    pub fn is_on_gpu(self) -> bool {
        matches!(self, Self::Kernel | Self::Copy | Self::GpuSlice)
    }

    /// Whether the table of kernels has it.
    pub fn is_launched(self) -> bool {
        matches!(self, Self::Kernel | Self::Copy | Self::Launch)
    }

    pub fn is_mark(self) -> bool {
        !self.is_on_gpu() && self != Self::Launch
    }

    /// Whether the thread was inside it from start to end.
    pub fn nests(self) -> bool {
        matches!(self, Self::Nested | Self::Poll)
    }
}

pub mod span_flag {
    /// Remotery's viewer shows it merged with its siblings of one name.
    pub const AGGREGATE: u8 = 1;
    /// A call of the span directly around it, whose mark it shares and whose time includes its own.
    pub const REENTRY: u8 = 2;
    pub const SEND_ON_CLOSE: u8 = 4;
    pub const UNKNOWN_START: u8 = 8;
    pub const UNFINISHED: u8 = 16;
    /// A timed call or a USDT probe, and no mark of the program's.
    pub const PROBED: u8 = 32;
    /// A timed call that an exception, a panic or a `longjmp` ended.
    pub const UNWOUND: u8 = 64;
    /// An instant whose tags say what was thrown.
    pub const THROW: u8 = 128;
}

/// One end of a link between tasks. An out may have many ins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub time: Nanos,
    pub track: TrackId,
    /// The innermost open span.
    pub mark: MarkId,
    /// Unique in the profile, whichever process made it.
    pub id: u64,
    pub is_out: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogLine {
    pub time: Nanos,
    pub track: TrackId,
    pub text: StringId,
}

impl Profile {
    /// Those that have ended, and then those that have not.
    pub fn spans(&self) -> impl Iterator<Item = &Span> {
        self.chunks.iter().flat_map(|chunk| &chunk.spans).chain(&self.open_spans)
    }

    /// What `--span` takes. It comes from the span alone, so it holds through filters, exports
    /// and later releases, and is the same while the span is still open.
    pub fn span_id(&self, span: &Span) -> u64 {
        let depth = self.mark_and_outer(Some(span.mark)).count() as u64;
        let name = crc32fast::hash(self.mark_name(span.mark).as_bytes());
        let (tid, task) = (self.track(span.track).tid.0, span.task);
        let facts = [span.start.0, tid.into(), name.into(), depth, span.kind as u64, task.into()];
        // Eleven digits are few enough to type, and for a spreadsheet to show.
        facts.into_iter().fold(0, mix) % 100_000_000_000
    }

    pub fn mark_name(&self, mark: MarkId) -> &str {
        &self.strings[self.marks[mark].name]
    }

    /// Innermost first.
    pub fn mark_and_outer(&self, mark: Option<MarkId>) -> impl Iterator<Item = MarkId> {
        std::iter::successors(mark, |&id| self.marks[id].outer)
    }

    /// Whether a mark of the same name is around it.
    pub fn is_recursive(&self, mark: MarkId) -> bool {
        let MarkNode { outer, name } = self.marks[mark];
        self.mark_and_outer(outer).any(|outer| self.marks[outer].name == name)
    }

    /// A value for every mark, each made from its outer mark's value and its own name.
    pub fn fold_marks<T: Copy>(&self, root: T, mut next: impl FnMut(T, &str) -> T) -> Vec<T> {
        let mut values: Vec<T> = Vec::with_capacity(self.marks.len());
        for (_, node) in self.marks.iter() {
            let outer = node.outer.map_or(root, |outer| values[outer.index()]);
            values.push(next(outer, &self.strings[node.name]));
        }
        values
    }

    /// One without a key goes under `tag`, or `id` if it is a number.
    pub fn tag_key(&self, tag: &Tag) -> &str {
        let usual = if let TagValue::Text(_) = tag.value { "tag" } else { "id" };
        tag.key.map_or(usual, |key| &self.strings[key])
    }

    /// In the order in which they were attached.
    pub fn tag_list(&self, last: Option<TagId>) -> Vec<Tag> {
        let ids = std::iter::successors(last, |&id| self.tags[id].previous);
        let mut tags: Vec<Tag> = ids.map(|id| self.tags[id]).collect();
        tags.reverse();
        tags
    }
}
