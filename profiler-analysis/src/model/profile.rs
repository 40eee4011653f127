use super::{
    Block, Chunk, CodeKind, Frame, FrameId, Id, LossKind, MarkId, MarkNode, Module, ModuleId,
    Nanos, Pid, Sample, Series, SeriesId, Span, StackTotal, StringId, Symbol, Table, Tag, TagId,
    Truncation, id_type,
};

id_type!(StackId);
id_type!(TrackId);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunInfo {
    /// What was profiled, for people.
    pub target: String,
    /// What made the samples: `bpf`, `perf`, or the format that they were imported from.
    pub engine: String,
    /// What the counts are of, such as `cycles`; empty if they are plain samples.
    pub event: String,
    /// 0 if unknown.
    pub frequency: u32,
    pub start: Nanos,
    /// The wall clock at `start`, from the Unix epoch; 0 if unknown.
    pub unix_start: Nanos,
    /// Imports, and samples of an event, have counts alone.
    pub has_cpu_time: bool,
    pub has_off_cpu: bool,
    /// Ask [`Profile::is_fixed_length`], which also knows whether the limit was reached.
    pub is_fixed_length: bool,
    pub time_limit: Option<Nanos>,
    /// Present if all is left out but the times at which the GPU was idle.
    pub gpu_idle: Option<GpuIdle>,
    /// A filter has kept only some of a process's threads or stacks.
    pub has_parts_of_processes: bool,
}

impl RunInfo {
    /// How far the wall clock is ahead of the profile's.
    pub fn wall_clock_lead(&self) -> i64 {
        self.unix_start.0.wrapping_sub(self.start.0) as i64
    }
}

/// How the times at which the GPU was idle are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuIdle {
    BetweenKernels,
    /// From utilisation, which a driver averages over as much as a second.
    Coarse,
}

impl GpuIdle {
    /// In the order that recordings number them.
    pub const ALL: [Self; 2] = [Self::BetweenKernels, Self::Coarse];

    pub fn name(self) -> &'static str {
        if self == Self::Coarse { "coarse" } else { "between kernels" }
    }
}

/// A thread running one program. A reused tid or an exec starts a new track.
///
/// Imports may lack ids, which are then 0, and names, which are then empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Track {
    pub pid: Pid,
    pub tid: Pid,
    /// Tells apart the threads that had this tid, and is the same before and after an exec.
    pub birth: u32,
    /// Tells apart the tracks of one birth.
    pub execs: u32,
    pub process_name: StringId,
    pub thread_name: StringId,
    /// Or systemd unit.
    pub container: Option<StringId>,
}

/// A stack is its innermost frame and the stack that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNode {
    pub caller: Option<StackId>,
    pub frame: FrameId,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub info: RunInfo,
    pub strings: Table<StringId, Box<str>>,
    pub modules: Table<ModuleId, Module>,
    pub frames: Table<FrameId, Frame>,
    /// A caller always comes before its callees.
    pub stacks: Table<StackId, StackNode>,
    pub tracks: Vec<Track>,
    /// An outer mark always comes before those inside it.
    pub marks: Table<MarkId, MarkNode>,
    pub tags: Table<TagId, Tag>,
    pub series: Table<SeriesId, Series>,
    pub chunks: Vec<Chunk>,
    /// While recording: those open at the last chunk's end, as if they had ended there.
    pub open_spans: Vec<Span>,
    /// By frame; empty until the frame is named.
    symbols: Vec<Box<[Symbol]>>,
    /// In the order in which they were named.
    named_frames: Vec<FrameId>,
}

impl Profile {
    pub fn new(info: RunInfo) -> Self {
        Self { info, ..Self::default() }
    }

    pub fn add_track(&mut self, track: Track) -> TrackId {
        self.tracks.push(track);
        TrackId::from_index(self.tracks.len() - 1)
    }

    pub fn track(&self, id: TrackId) -> &Track {
        &self.tracks[id.index()]
    }

    pub fn intern_stack(
        &mut self,
        outermost_first: impl IntoIterator<Item = FrameId>,
    ) -> Option<StackId> {
        outermost_first
            .into_iter()
            .fold(None, |caller, frame| Some(self.stacks.intern(StackNode { caller, frame })))
    }

    /// Stands for a stack of which nothing is known.
    pub fn stack_not_copied(&mut self) -> Option<StackId> {
        let cut = self.frames.intern(Frame::Truncated(Truncation::StackNotCopied));
        self.intern_stack([cut])
    }

    pub fn generated_frame(&mut self, name: &str) -> FrameId {
        let symbol = Symbol::without_line(self.strings.intern_str(name));
        self.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module: None })
    }

    /// Innermost first.
    pub fn stack_and_callers(&self, stack: Option<StackId>) -> impl Iterator<Item = StackId> {
        std::iter::successors(stack, |&id| self.stacks[id].caller)
    }

    /// A value for every stack, each made from its caller's value and its innermost frame.
    pub fn fold_stacks<T: Copy>(&self, root: T, mut next: impl FnMut(T, FrameId) -> T) -> Vec<T> {
        let mut values: Vec<T> = Vec::with_capacity(self.stacks.len());
        for (_, node) in self.stacks.iter() {
            values.push(next(node.caller.map_or(root, |it| values[it.index()]), node.frame));
        }
        values
    }

    pub fn name_frame(&mut self, frame: FrameId, symbols: Box<[Symbol]>) {
        if self.symbols.len() <= frame.index() {
            self.symbols.resize(frame.index() + 1, Box::default());
        }
        self.symbols[frame.index()] = symbols;
        self.named_frames.push(frame);
    }

    pub fn named_frames(&self) -> &[FrameId] {
        &self.named_frames
    }

    pub fn symbols(&self, frame: FrameId) -> &[Symbol] {
        self.symbols.get(frame.index()).map_or(&[], |symbols| symbols)
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.chunks.iter().flat_map(|chunk| &chunk.samples)
    }

    pub fn blocks(&self) -> impl DoubleEndedIterator<Item = &Block> {
        self.chunks.iter().flat_map(|chunk| &chunk.blocks)
    }

    pub fn totals(&self) -> impl Iterator<Item = &StackTotal> {
        self.chunks.iter().flat_map(|chunk| &chunk.totals)
    }

    /// Roughly the memory of everything but the chunks.
    pub fn table_bytes(&self) -> usize {
        let small = self.stacks.len() + self.marks.len() + self.tags.len() + self.tracks.len();
        48 * (small + self.strings.len() + 2 * self.frames.len()) + self.strings.text_bytes()
    }

    pub fn has_timestamps(&self) -> bool {
        self.totals().next().is_none()
    }

    pub fn lost(&self, kind: LossKind) -> u64 {
        let losses = self.chunks.iter().flat_map(|chunk| &chunk.losses);
        losses.filter(|loss| loss.kind == kind).fold(0, |sum, loss| sum.saturating_add(loss.count))
    }

    /// Whether it covers a stretch of ongoing work, as opposed to one whole run of a command.
    pub fn is_fixed_length(&self) -> bool {
        self.info.is_fixed_length || self.info.time_limit.is_some_and(|it| self.duration() >= it)
    }

    pub fn duration(&self) -> Nanos {
        self.chunks.last().map_or(Nanos(0), |chunk| chunk.end - self.info.start)
    }
}
