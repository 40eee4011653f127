//! Drops what no event refers to, so that a filtered profile holds nothing of what was left out.

use super::{
    Frame, FrameId, Id, Profile, StackId, StackNode, StringId, Symbol, Track, TrackId, Waker,
};

impl Profile {
    pub fn compacted(mut self) -> Self {
        let mut chunks = std::mem::take(&mut self.chunks);
        let mut copy = Copier {
            new: Self::new(self.info.clone()),
            tracks: vec![None; self.tracks.len()],
            stacks: vec![None; self.stacks.len()],
            old: &self,
        };
        for chunk in &mut chunks {
            let samples = chunk.samples.iter_mut().map(|it| (&mut it.track, &mut it.stack));
            let blocks = chunk.blocks.iter_mut().map(|it| (&mut it.track, &mut it.stack));
            let totals = chunk.totals.iter_mut().map(|it| (&mut it.track, &mut it.stack));
            for (track, stack) in samples.chain(blocks).chain(totals) {
                (*track, *stack) = (copy.track(*track), copy.stack(*stack));
            }
            for block in &mut chunk.blocks {
                if let Waker::Thread(track) = &mut block.waker {
                    *track = copy.track(*track);
                }
            }
            for times in &mut chunk.thread_times {
                times.track = copy.track(times.track);
            }
        }
        copy.new.chunks = chunks;
        copy.new
    }
}

struct Copier<'a> {
    old: &'a Profile,
    new: Profile,
    /// By old id.
    tracks: Vec<Option<TrackId>>,
    stacks: Vec<Option<StackId>>,
}

impl Copier<'_> {
    fn string(&mut self, id: StringId) -> StringId {
        self.new.strings.intern_str(&self.old.strings[id])
    }

    fn symbol(&mut self, symbol: Symbol) -> Symbol {
        let file = symbol.file.map(|file| self.string(file));
        Symbol { name: self.string(symbol.name), file, ..symbol }
    }

    fn track(&mut self, id: TrackId) -> TrackId {
        if let Some(copied) = self.tracks[id.index()] {
            return copied;
        }
        let old = *self.old.track(id);
        let track = Track {
            process_name: self.string(old.process_name),
            thread_name: self.string(old.thread_name),
            ..old
        };
        *self.tracks[id.index()].insert(self.new.add_track(track))
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        let mut frame = self.old.frames[id];
        let old = self.old;
        match &mut frame {
            Frame::Native { module, .. } => {
                *module = self.new.modules.intern(old.modules[*module].clone());
            }
            Frame::Named { symbol, module, .. } => {
                *symbol = self.symbol(*symbol);
                *module = module.map(|it| self.new.modules.intern(old.modules[it].clone()));
            }
            Frame::Kernel { .. } | Frame::Truncated(_) => {}
        }
        let new = self.new.frames.intern(frame);
        if self.new.symbols(new).is_empty() && !old.symbols(id).is_empty() {
            let symbols = old.symbols(id).iter().map(|&symbol| self.symbol(symbol)).collect();
            self.new.name_frame(new, symbols);
        }
        new
    }

    fn stack(&mut self, stack: Option<StackId>) -> Option<StackId> {
        let missing: Vec<StackId> = self
            .old
            .stack_and_callers(stack)
            .take_while(|id| self.stacks[id.index()].is_none())
            .collect();
        for id in missing.into_iter().rev() {
            let StackNode { caller, frame } = self.old.stacks[id];
            let caller = caller.and_then(|caller| self.stacks[caller.index()]);
            let node = StackNode { caller, frame: self.frame(frame) };
            self.stacks[id.index()] = Some(self.new.stacks.intern(node));
        }
        self.stacks[stack?.index()]
    }
}
