use super::{
    Block, Chunk, CodeKind, ContainerNames, Frame, FrameId, Id, LossKind, MarkId, MarkNode,
    Measure, Measures, Module, ModuleId, Nanos, Pid, RunInfo, Sample, Series, SeriesId, Span,
    StackTotal, StringId, Symbol, Table, Tag, TagId, Truncation, WAITING_FOR_CPU, id_type,
};

id_type!(StackId);
id_type!(TrackId);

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
    /// The start of the container's id, or else the systemd unit's name.
    pub container: Option<StringId>,
    pub container_names: ContainerNames,
    /// The process's arguments, joined by spaces. They may hold secrets, so no export has them but
    /// a recording.
    pub command: Option<StringId>,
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

    /// Of two tracks of one tid, the one that came later. Ids do not tell, since copying renumbers.
    pub fn later_track(&self, one: TrackId, other: TrackId) -> TrackId {
        let age = |id: &TrackId| (self.track(*id).birth, self.track(*id).execs, *id);
        std::cmp::max_by_key(one, other, age)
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

    /// The stack of a thread that stands in the run queue, and will go on in `caller`.
    pub fn waiting_for_cpu(&mut self, caller: Option<StackId>) -> StackId {
        let symbol = Symbol::without_line(self.strings.intern_str(WAITING_FOR_CPU));
        let frame =
            self.frames.intern(Frame::Named { symbol, kind: CodeKind::Native, module: None });
        self.stacks.intern(StackNode { caller, frame })
    }

    pub fn generated_frame(&mut self, name: &str) -> FrameId {
        let symbol = Symbol::without_line(self.strings.intern_str(name));
        self.frames.intern(Frame::Named { symbol, kind: CodeKind::Jit, module: None })
    }

    pub fn guess_frame(&mut self) -> FrameId {
        let symbol = Symbol::without_line(self.strings.intern_str(super::GUESSED_STEP));
        self.frames.intern(Frame::Named { symbol, kind: CodeKind::Native, module: None })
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

    /// Roughly the memory of one entry of a table, without its text.
    pub const ENTRY_BYTES: usize = 48;

    /// Roughly the memory of everything but the chunks.
    pub fn table_bytes(&self) -> usize {
        let small = self.stacks.len() + self.marks.len() + self.tags.len() + self.tracks.len();
        Self::ENTRY_BYTES * (small + self.strings.len() + 2 * self.frames.len())
            + self.strings.text_bytes()
    }

    pub fn measures(&self) -> Measures {
        let mut measures = self.info.measures.clone();
        for &measure in Measure::ALL {
            let find = measure.definition().from_events.filter(|_| !measures.has(measure));
            if find.is_some_and(|find| find(self).next().is_some()) {
                measures.add(measure);
            }
        }
        measures
    }

    /// Whether any thread was seen to do anything.
    pub fn has_activity(&self) -> bool {
        self.samples().next().is_some()
            || self.blocks().next().is_some()
            || self.totals().next().is_some()
            || self.spans().next().is_some()
            || self.heap_changes().next().is_some()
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

    /// From the start of the run to the end of the profile.
    pub fn elapsed(&self) -> Nanos {
        self.info.skipped + self.duration()
    }

    pub fn duration(&self) -> Nanos {
        self.chunks.last().map_or(Nanos(0), |chunk| chunk.end - self.info.start)
    }
}
