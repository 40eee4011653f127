use super::{
    Chunk, Frame, FrameId, Id, LossKind, Module, ModuleId, Nanos, Pid, Sample, StringId, Symbol,
    Table, id_type,
};

id_type!(StackId);
id_type!(TrackId);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunInfo {
    /// What was profiled, for people.
    pub target: String,
    pub frequency: u32,
    pub start: Nanos,
}

/// A thread running one program. A reused tid or an exec starts a new track.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Track {
    pub pid: Pid,
    pub tid: Pid,
    pub process_name: StringId,
    pub thread_name: StringId,
}

/// A stack is its innermost frame and the stack that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackNode {
    pub caller: Option<StackId>,
    pub frame: FrameId,
}

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub info: RunInfo,
    pub strings: Table<StringId, Box<str>>,
    pub modules: Table<ModuleId, Module>,
    pub frames: Table<FrameId, Frame>,
    /// A caller always comes before its callees.
    pub stacks: Table<StackId, StackNode>,
    pub tracks: Vec<Track>,
    pub chunks: Vec<Chunk>,
    /// By frame; empty until the frame is named.
    symbols: Vec<Box<[Symbol]>>,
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

    pub fn name_frame(&mut self, frame: FrameId, symbols: Box<[Symbol]>) {
        if self.symbols.len() <= frame.index() {
            self.symbols.resize(frame.index() + 1, Box::default());
        }
        self.symbols[frame.index()] = symbols;
    }

    pub fn symbols(&self, frame: FrameId) -> &[Symbol] {
        self.symbols.get(frame.index()).map_or(&[], |symbols| symbols)
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.chunks.iter().flat_map(|chunk| &chunk.samples)
    }

    pub fn lost(&self, kind: LossKind) -> u64 {
        let losses = self.chunks.iter().flat_map(|chunk| &chunk.losses);
        losses.filter(|loss| loss.kind == kind).fold(0, |sum, loss| sum.saturating_add(loss.count))
    }

    pub fn duration(&self) -> Nanos {
        self.chunks.last().map_or(Nanos(0), |chunk| chunk.end - self.info.start)
    }
}
