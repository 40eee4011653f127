//! Fills a profile from names, within the limits that every import shares.

use rustc_hash::FxHashMap;

use super::{Limit, Options};
use crate::model::{
    Chunk, CodeKind, ContainerNames, Context, Cost, Frame, FrameId, Loss, LossKind, Measure,
    Module, ModuleId, Nanos, Pid, Profile, RunInfo, Sample, StackId, StackNode, StackTotal,
    StringId, Symbol, Track, TrackId, Truncation, Unit, Waker,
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
    /// The chunk and the position of each total, so that memory follows stacks and not lines.
    totals: FxHashMap<(Context, Waker), [u32; 2]>,
    sum: Cost,
}

impl Builder {
    pub fn new(engine: &str, options: &Options) -> Self {
        let frequency = options.frequency.unwrap_or(0);
        let info = RunInfo { engine: engine.into(), frequency, ..RunInfo::default() };
        Self {
            profile: Profile::new(info),
            tracks: FxHashMap::default(),
            modules: FxHashMap::default(),
            totals: FxHashMap::default(),
            sum: Cost::default(),
        }
    }

    pub fn track(
        &mut self,
        pid: Pid,
        tid: Pid,
        process: &str,
        thread: &str,
    ) -> Result<TrackId, Limit> {
        let names = [self.symbol(process)?.name, self.symbol(thread)?.name];
        Ok(self.track_named(pid, tid, names, None, ContainerNames::default()))
    }

    pub fn track_named(
        &mut self,
        pid: Pid,
        tid: Pid,
        [process_name, thread_name]: [StringId; 2],
        container: Option<StringId>,
        container_names: ContainerNames,
    ) -> TrackId {
        let track = Track {
            pid,
            tid,
            birth: 0,
            execs: 0,
            process_name,
            thread_name,
            container,
            container_names,
            command: None,
        };
        *self.tracks.entry(track).or_insert_with(|| self.profile.add_track(track))
    }

    pub fn module(&mut self, path: &str) -> Result<ModuleId, Limit> {
        if path.len() > MAX_PATH_BYTES {
            return Err(Limit::Path);
        } else if let Some(&known) = self.modules.get(path) {
            return Ok(known);
        }
        let module = Module::named(path);
        Ok(*self.modules.entry(path.into()).or_insert(self.profile.modules.intern(module)))
    }

    pub fn symbol(&mut self, name: &str) -> Result<Symbol, Limit> {
        if name.len() > MAX_NAME_BYTES {
            return Err(Limit::Name);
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
    ) -> Result<StackId, Limit> {
        check_depth(depth)?;
        if self.profile.stacks.len() >= MAX_STACK_NODES {
            return Err(Limit::StackNodes);
        }
        Ok(self.profile.stacks.intern(StackNode { caller, frame }))
    }

    pub fn stack(
        &mut self,
        outermost_first: impl Iterator<Item = FrameId>,
    ) -> Result<Option<StackId>, Limit> {
        outermost_first
            .enumerate()
            .try_fold(None, |caller, (depth, frame)| self.push(caller, frame, depth).map(Some))
    }

    pub fn add_total(
        &mut self,
        (track, marks, stack): Context,
        waker: Waker,
        cost: Cost,
    ) -> Result<(), Limit> {
        self.sum += cost;
        if Measure::ALL.iter().any(|&measure| self.sum[measure] > i64::MAX as u64) {
            return Err(Limit::Sum);
        } else if cost.is_zero() {
            return Ok(());
        }
        let key = ((track, marks, stack), waker);
        if let Some(&[chunk, at]) = self.totals.get(&key) {
            self.profile.chunks[chunk as usize].totals[at as usize].cost += cost;
        } else {
            let totals = &mut self.chunk().totals;
            let at = totals.len();
            totals.push(StackTotal { track, marks, stack, waker, cause: Default::default(), cost });
            self.totals.insert(key, [self.profile.chunks.len() as u32 - 1, at as u32]);
        }
        Ok(())
    }

    /// Gives counts their CPU time, if the file has none and `-F` gave their rate.
    pub fn finish(self, options: &Options) -> Profile {
        let (mut profile, frequency) = (self.profile, options.frequency.unwrap_or(0));
        let measures = &mut profile.info.measures;
        let counted = measures.main;
        let per_count = match measures.unit(counted) {
            Unit::Millionths => Some((counted, 1_000)),
            Unit::Count if measures.has_real_samples() => Some((Measure::Samples, 1_000_000_000)),
            _ => None,
        };
        let Some((counted, nanos)) =
            per_count.filter(|_| frequency > 0 && !measures.has(Measure::Cpu))
        else {
            return profile;
        };
        measures.add_main(Measure::Cpu);
        let time = |count: u64| {
            (u128::from(count) * nanos / u128::from(frequency)).try_into().unwrap_or(u64::MAX)
        };
        for chunk in &mut profile.chunks {
            chunk.samples.iter_mut().for_each(|sample| sample.weight = time(1));
            chunk.totals.iter_mut().for_each(|it| it.cost[Measure::Cpu] = time(it.cost[counted]));
        }
        profile
    }

    /// Once all samples have been added, in time order or nearly so.
    pub fn set_time_ranges(&mut self) {
        let profile = &mut self.profile;
        profile.info.start = profile.samples().map(|sample| sample.time).min().unwrap_or_default();
        let mut end = profile.info.start;
        for chunk in &mut profile.chunks {
            chunk.start = end;
            end = chunk.samples.iter().map(|sample| sample.time).fold(end, Nanos::max);
            chunk.end = end;
            // A record of losses can come before the first sample.
            chunk.losses.iter_mut().for_each(|loss| loss.time = loss.time.max(chunk.start));
        }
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

pub fn check_depth(depth: usize) -> Result<(), Limit> {
    if depth < MAX_DEPTH { Ok(()) } else { Err(Limit::Depth) }
}
