//! Fills a profile from names, within the limits that every import shares.

use rustc_hash::FxHashMap;

use super::Options;
use crate::model::{
    Chunk, CodeKind, Cost, Frame, FrameId, Loss, LossKind, Module, ModuleId, Nanos, Pid, Profile,
    RunInfo, Sample, StackId, StackNode, StackTotal, StringId, Symbol, Track, TrackId, Truncation,
};

const MAX_DEPTH: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 64 << 10;
/// Each unnamed frame in a module repeats its name.
const MAX_PATH_BYTES: usize = 4 << 10;
const MAX_STACK_NODES: usize = 100_000_000;
const EVENTS_PER_CHUNK: usize = 1 << 16;

pub struct Builder {
    pub profile: Profile,
    tracks: FxHashMap<Track, TrackId>,
    modules: FxHashMap<String, ModuleId>,
    samples: u64,
}

impl Builder {
    pub fn new(engine: &str, options: &Options) -> Self {
        let frequency = options.frequency.unwrap_or(0);
        let info = RunInfo { engine: engine.into(), frequency, ..RunInfo::default() };
        Self {
            profile: Profile::new(info),
            tracks: FxHashMap::default(),
            modules: FxHashMap::default(),
            samples: 0,
        }
    }

    pub fn track(
        &mut self,
        pid: Pid,
        tid: Pid,
        process: &str,
        thread: &str,
    ) -> Result<TrackId, String> {
        let names = [self.symbol(process)?.name, self.symbol(thread)?.name];
        Ok(self.track_named(pid, tid, names))
    }

    pub fn track_named(
        &mut self,
        pid: Pid,
        tid: Pid,
        [process_name, thread_name]: [StringId; 2],
    ) -> TrackId {
        let track =
            Track { pid, tid, birth: 0, execs: 0, process_name, thread_name, container: None };
        *self.tracks.entry(track).or_insert_with(|| self.profile.add_track(track))
    }

    pub fn module(&mut self, path: &str) -> Result<ModuleId, String> {
        if path.len() > MAX_PATH_BYTES {
            return Err("a module's path is longer than the limit of 4 KiB".into());
        } else if let Some(&known) = self.modules.get(path) {
            return Ok(known);
        }
        let module = Module::named(path);
        Ok(*self.modules.entry(path.into()).or_insert(self.profile.modules.intern(module)))
    }

    pub fn symbol(&mut self, name: &str) -> Result<Symbol, String> {
        if name.len() > MAX_NAME_BYTES {
            return Err("a name is longer than the limit of 64 KiB".into());
        }
        Ok(Symbol::without_line(self.profile.strings.intern_str(name)))
    }

    pub fn frame(&mut self, symbol: Symbol, kind: CodeKind, module: Option<ModuleId>) -> FrameId {
        let cut = Truncation::from_label(&self.profile.strings[symbol.name]);
        self.profile
            .frames
            .intern(cut.map_or(Frame::Named { symbol, kind, module }, Frame::Truncated))
    }

    /// `depth` counts the frames above the new one.
    pub fn push(
        &mut self,
        caller: Option<StackId>,
        frame: FrameId,
        depth: usize,
    ) -> Result<StackId, String> {
        check_depth(depth)?;
        if self.profile.stacks.len() >= MAX_STACK_NODES {
            return Err("the call tree is larger than the limit of 100,000,000 nodes".into());
        }
        Ok(self.profile.stacks.intern(StackNode { caller, frame }))
    }

    pub fn stack(
        &mut self,
        outermost_first: impl Iterator<Item = FrameId>,
    ) -> Result<Option<StackId>, String> {
        outermost_first
            .enumerate()
            .try_fold(None, |caller, (depth, frame)| self.push(caller, frame, depth).map(Some))
    }

    /// The CPU time of `samples`, if the rate was given.
    pub fn time_of(&mut self, samples: u64) -> Nanos {
        let info = &mut self.profile.info;
        let nanos = (u128::from(samples) * 1_000_000_000).checked_div(info.frequency.into());
        info.has_cpu_time |= nanos.is_some();
        Nanos(nanos.unwrap_or(0).try_into().unwrap_or(u64::MAX))
    }

    pub fn add_total(
        &mut self,
        track: TrackId,
        stack: Option<StackId>,
        cost: Cost,
    ) -> Result<(), String> {
        let sum = self.samples.checked_add(cost.samples).filter(|&sum| sum <= i64::MAX as u64);
        self.samples = sum.ok_or("the counts add up to more than the limit of 2^63")?;
        if !cost.is_zero() {
            self.chunk().totals.push(StackTotal { track, stack, cost });
        }
        Ok(())
    }

    pub fn add_sample(&mut self, sample: Sample) {
        self.chunk().samples.push(sample);
    }

    pub fn add_lost(&mut self, count: u64) {
        let time = self.chunk().samples.last().map_or(Nanos(0), |sample| sample.time);
        self.chunk().losses.extend((count > 0).then_some(Loss {
            time,
            kind: LossKind::Samples,
            count,
        }));
    }

    fn chunk(&mut self) -> &mut Chunk {
        let chunks = &mut self.profile.chunks;
        if chunks
            .last()
            .is_none_or(|last| last.samples.len() + last.totals.len() >= EVENTS_PER_CHUNK)
        {
            chunks.push(Chunk::default());
        }
        let last = chunks.len() - 1;
        &mut chunks[last]
    }
}

pub fn check_depth(depth: usize) -> Result<(), String> {
    if depth < MAX_DEPTH {
        Ok(())
    } else {
        Err("a stack is deeper than the limit of 1,000,000 frames".into())
    }
}
