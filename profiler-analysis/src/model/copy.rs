//! Moves events between profiles, with just what they refer to.

use rustc_hash::FxHashMap;

use super::{
    Cause, Chunk, Frame, FrameId, Id, MarkId, MarkNode, ModuleId, Profile, Series, SeriesId, Span,
    StackId, StackNode, StringId, Symbol, Tag, TagId, TagValue, Track, TrackId, Waker,
};

impl Profile {
    /// Drops what no event refers to, so that a filtered profile holds nothing of what was left out.
    pub fn compacted(mut self) -> Self {
        let chunks = std::mem::take(&mut self.chunks);
        self.excerpt(chunks, &[])
    }

    /// Drops every command line. `title` replaces the target, which is one if rprof launched it.
    pub fn without_command_lines(mut self, title: String) -> Self {
        self.info.target = title;
        self.tracks.iter_mut().for_each(|track| track.command = None);
        self.compacted()
    }

    /// A profile of its own for some chunks of this one. It also carries the names of `named`.
    pub fn excerpt(&self, chunks: Vec<Chunk>, named: &[FrameId]) -> Self {
        let mut new = Self::new(self.info.clone());
        Copier::new(self, &mut new).append(chunks, named);
        new
    }

    /// Takes the names that a later excerpt of the same run has brought.
    pub fn learn_names(&mut self, later: &Self) {
        let mut copy = Copier::new(later, self);
        later.named_frames().iter().for_each(|&frame| _ = copy.frame(frame));
    }

    /// Appends a later excerpt of the same run.
    pub fn absorb(&mut self, mut later: Self) {
        let chunks = std::mem::take(&mut later.chunks);
        let identity = |track: &Track| (track.pid, track.tid, track.birth, track.execs);
        let wanted: FxHashMap<_, usize> = later.tracks.iter().map(identity).zip(0..).collect();
        let mut copy = Copier::new(&later, self);
        for index in 0..copy.new.tracks.len() {
            if let Some(&twin) = wanted.get(&identity(&copy.new.tracks[index])) {
                copy.new.tracks[index] = copy.renamed(later.tracks[twin]);
                copy.tracks[twin] = Some(TrackId::from_index(index));
            }
        }
        copy.append(chunks, later.named_frames());
    }
}

/// Gives the id in one profile for an id in another, and defines it there if need be.
pub struct Copier<'a> {
    old: &'a Profile,
    new: &'a mut Profile,
    /// By old id.
    strings: Vec<Option<StringId>>,
    modules: Vec<Option<ModuleId>>,
    tracks: Vec<Option<TrackId>>,
    frames: Vec<Option<FrameId>>,
    stacks: Vec<Option<StackId>>,
    marks: Vec<Option<MarkId>>,
}

impl<'a> Copier<'a> {
    pub fn new(old: &'a Profile, new: &'a mut Profile) -> Self {
        Self {
            strings: vec![None; old.strings.len()],
            modules: vec![None; old.modules.len()],
            tracks: vec![None; old.tracks.len()],
            frames: vec![None; old.frames.len()],
            stacks: vec![None; old.stacks.len()],
            marks: vec![None; old.marks.len()],
            old,
            new,
        }
    }

    fn append(&mut self, chunks: Vec<Chunk>, named: &[FrameId]) {
        for mut chunk in chunks {
            self.chunk(&mut chunk);
            self.new.chunks.push(chunk);
        }
        self.new.open_spans = self.old.open_spans.iter().map(|&span| self.span(span)).collect();
        for &frame in named {
            self.frame(frame);
        }
    }

    pub fn chunk(&mut self, chunk: &mut Chunk) {
        // No `..`, so that the compiler notices a new kind of event.
        let Chunk {
            start: _,
            end: _,
            losses: _,
            samples,
            blocks,
            thread_times,
            latencies,
            totals,
            spans,
            links,
            logs,
            readings,
            probe_hits,
            heap,
        } = chunk;
        for it in samples {
            (it.track, it.stack) = (self.track(it.track), self.stack(it.stack));
            it.marks = self.marks(it.marks);
        }
        for it in heap {
            (it.track, it.stack) = (self.track(it.track), self.stack(it.stack));
            it.marks = self.marks(it.marks);
        }
        for it in blocks {
            (it.track, it.stack) = (self.track(it.track), self.stack(it.stack));
            (it.marks, it.waker) = (self.marks(it.marks), self.waker(it.waker));
            it.cause = self.cause(it.cause);
        }
        for it in totals {
            (it.track, it.stack) = (self.track(it.track), self.stack(it.stack));
            (it.marks, it.waker) = (self.marks(it.marks), self.waker(it.waker));
        }
        for it in links {
            (it.track, it.mark) = (self.track(it.track), self.mark(it.mark));
        }
        for it in logs {
            (it.track, it.text) = (self.track(it.track), self.string(it.text));
        }
        for it in probe_hits {
            (it.track, it.name) = (it.track.map(|track| self.track(track)), self.string(it.name));
        }
        thread_times.iter_mut().for_each(|it| it.track = self.track(it.track));
        latencies.iter_mut().for_each(|it| it.track = self.track(it.track));
        spans.iter_mut().for_each(|it| *it = self.span(*it));
        readings.iter_mut().for_each(|it| it.series = self.series(it.series));
    }

    pub fn string(&mut self, id: StringId) -> StringId {
        *self.strings[id.index()]
            .get_or_insert_with(|| self.new.strings.intern_str(&self.old.strings[id]))
    }

    fn module(&mut self, id: ModuleId) -> ModuleId {
        *self.modules[id.index()]
            .get_or_insert_with(|| self.new.modules.intern(self.old.modules[id].clone()))
    }

    fn symbol(&mut self, symbol: Symbol) -> Symbol {
        let [file, aliases] = [symbol.file, symbol.aliases].map(|it| Some(self.string(it?)));
        Symbol { name: self.string(symbol.name), file, aliases, line: symbol.line }
    }

    fn renamed(&mut self, old: Track) -> Track {
        let process_name = self.string(old.process_name);
        let [container, command] = [old.container, old.command].map(|it| Some(self.string(it?)));
        let container_names = old.container_names.map(|&it| self.string(it));
        let thread_name = self.string(old.thread_name);
        Track { process_name, thread_name, container, container_names, command, ..old }
    }

    pub fn track(&mut self, id: TrackId) -> TrackId {
        if let Some(copied) = self.tracks[id.index()] {
            return copied;
        }
        let track = self.renamed(*self.old.track(id));
        *self.tracks[id.index()].insert(self.new.add_track(track))
    }

    pub fn waker(&mut self, waker: Waker) -> Waker {
        if let Waker::Thread(track) = waker { Waker::Thread(self.track(track)) } else { waker }
    }

    pub fn cause(&mut self, Cause { kind, blamed, stack }: Cause) -> Cause {
        Cause { kind, blamed: blamed.map(|it| self.track(it)), stack: self.stack(stack) }
    }

    pub fn frame(&mut self, id: FrameId) -> FrameId {
        if let Some(copied) = self.frames[id.index()] {
            return copied;
        }
        let mut frame = self.old.frames[id];
        let old = self.old;
        match &mut frame {
            Frame::Native { module, .. } | Frame::Generated { module, .. } => {
                *module = self.module(*module)
            }
            Frame::Named { symbol, module, .. } => {
                *symbol = self.symbol(*symbol);
                *module = module.map(|it| self.module(it));
            }
            Frame::Kernel { .. } | Frame::Truncated(_) => {}
        }
        let new = self.new.frames.intern(frame);
        let symbols: Box<[_]> = old.symbols(id).iter().map(|&it| self.symbol(it)).collect();
        if !symbols.is_empty() && *symbols != *self.new.symbols(new) {
            self.new.name_frame(new, symbols);
        }
        *self.frames[id.index()].insert(new)
    }

    pub fn stack(&mut self, stack: Option<StackId>) -> Option<StackId> {
        let is_missing = |id: &StackId| self.stacks[id.index()].is_none();
        let missing: Vec<_> = self.old.stack_and_callers(stack).take_while(is_missing).collect();
        for id in missing.into_iter().rev() {
            let StackNode { caller, frame } = self.old.stacks[id];
            let caller = caller.and_then(|caller| self.stacks[caller.index()]);
            let node = StackNode { caller, frame: self.frame(frame) };
            self.stacks[id.index()] = Some(self.new.stacks.intern(node));
        }
        self.stacks[stack?.index()]
    }

    pub fn marks(&mut self, marks: Option<MarkId>) -> Option<MarkId> {
        let is_missing = |id: &MarkId| self.marks[id.index()].is_none();
        let missing: Vec<_> = self.old.mark_and_outer(marks).take_while(is_missing).collect();
        for id in missing.into_iter().rev() {
            let MarkNode { outer, name } = self.old.marks[id];
            let outer = outer.and_then(|outer| self.marks[outer.index()]);
            let node = MarkNode { outer, name: self.string(name) };
            self.marks[id.index()] = Some(self.new.marks.intern(node));
        }
        self.marks[marks?.index()]
    }

    pub fn mark(&mut self, mark: MarkId) -> MarkId {
        self.marks(Some(mark)).unwrap_or(mark)
    }

    pub fn tags(&mut self, last: Option<TagId>) -> Option<TagId> {
        self.old.tag_list(last).into_iter().fold(None, |previous, tag| {
            let key = tag.key.map(|key| self.string(key));
            let value = match tag.value {
                TagValue::Text(text) => TagValue::Text(self.string(text)),
                number => number,
            };
            Some(self.new.tags.intern(Tag { previous, key, value }))
        })
    }

    pub fn span(&mut self, span: Span) -> Span {
        let (track, mark) = (self.track(span.track), self.mark(span.mark));
        Span { track, mark, stack: self.stack(span.stack), tags: self.tags(span.tags), ..span }
    }

    pub fn series(&mut self, id: SeriesId) -> SeriesId {
        let old = self.old.series[id];
        let unit = old.unit.map(|unit| self.string(unit));
        let series =
            Series { group: self.string(old.group), name: self.string(old.name), unit, ..old };
        self.new.series.intern(series)
    }
}
