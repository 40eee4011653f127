//! Turns sampled allocations and their frees into changes to the heap.

mod allocator_frames;
mod blocks;
mod mappings;
mod slices;
#[cfg(test)]
mod tests;

use profiler_common::heap::{HeapRecord, op};
use rustc_hash::FxHashMap;

use self::allocator_frames::AllocatorFrames;
pub use self::allocator_frames::LIBRARY;
use self::blocks::Blocks;
use self::mappings::Mappings;
use super::scene::Scene;
use crate::model::{
    Chunk, Context, Copier, HeapChange, HeapStep, Loss, LossKind, Nanos, Owner, PARTS_OF_A_BLOCK,
    Pid, Profile, Reading, Series, SeriesKind, memory_series, target_series,
};

const READING_INTERVAL: Nanos = Nanos::from_millis(50);

/// Some memory, and where and when it was allocated.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Held {
    context: Context,
    born: Nanos,
    bytes: u64,
    blocks: u64,
}

/// A change of the open chunk, which still knows its block.
#[derive(Clone, Copy)]
struct Step {
    pid: Pid,
    address: u64,
    change: HeapChange,
}

/// The steps of the open chunk. Each has a time of its own, later than the one before.
#[derive(Default)]
struct Steps {
    all: Vec<Step>,
    time: Nanos,
    /// What living processes hold.
    live: i128,
}

impl Steps {
    fn next_time(&self) -> Nanos {
        self.time + Nanos(1)
    }

    fn push(&mut self, (pid, address): (Pid, u64), step: HeapStep, held: Held, is_mapping: bool) {
        let Held { context: (track, marks, stack), born, bytes, blocks } = held;
        self.time = self.next_time();
        let change = HeapChange {
            time: self.time,
            born,
            track,
            marks,
            stack,
            step,
            is_mapping,
            bytes,
            blocks,
        };
        self.live += change.growth();
        self.all.push(Step { pid, address, change });
    }
}

#[derive(Default)]
pub struct Heap {
    pub allocator_frames: AllocatorFrames,
    interval: u64,
    blocks: Blocks,
    mappings: FxHashMap<Pid, Mappings>,
    steps: Steps,
    /// By tid, the stack that was sent just before the thread's next record, and its time.
    stacks: FxHashMap<Pid, (Nanos, Context)>,
    /// By tid, the time of the step that its last free made in the open chunk, if it made one.
    last_frees: FxHashMap<Pid, Option<Nanos>>,
    read_at: Nanos,
}

/// The bytes, and the parts of blocks, that a sampled block stands for.
fn weigh(record: &HeapRecord, interval: u64) -> (u64, u64) {
    // A block of no bytes is sampled as if it had one.
    let ratio = record.size.max(1) as f64 / interval as f64;
    let chance =
        if record.op == op::DRAWN || interval <= 1 { ratio.min(1.0) } else { -(-ratio).exp_m1() };
    (
        (record.size as f64 / chance).round() as u64,
        (PARTS_OF_A_BLOCK as f64 / chance).round() as u64,
    )
}

/// The loader maps the preloaded library's table of addresses just after that library's code.
fn is_of_own_library(record: &HeapRecord, scene: &Scene) -> bool {
    let process = scene.processes.get(Pid(record.task.pid)).filter(|_| record.op == op::MAP);
    let mut mappings = process.into_iter().flat_map(|it| it.space.mappings());
    mappings.any(|it| {
        record.address.wrapping_sub(it.end) < 1 << 20
            && it.file.as_ref().is_some_and(|it| it.path.ends_with(allocator_frames::LIBRARY))
    })
}

impl Heap {
    pub fn new(interval: u64) -> Self {
        Self { interval, ..Self::default() }
    }

    pub fn add_stack(&mut self, tid: Pid, time: Nanos, context: Context) {
        self.stacks.insert(tid, (time, context));
    }

    pub fn add_record(&mut self, record: &HeapRecord, scene: &mut Scene) {
        let stack =
            self.stacks.remove(&Pid(record.task.tid)).filter(|it| it.0.0 == record.stack_time);
        if is_of_own_library(record, scene) {
            return;
        }
        let context = stack.map(|it| it.1).or_else(|| {
            let track = record.allocates().then(|| scene.track_of(&record.task))??;
            Some((track, None, scene.sink.profile.stack_not_copied()))
        });
        self.apply(record, context);
        if self.blocks.thin_if_full() {
            scene.sink.chunk.losses.push(Loss {
                time: Nanos(record.time),
                kind: LossKind::HeapThinnings,
                count: 1,
            });
        }
    }

    fn apply(&mut self, record: &HeapRecord, context: Option<Context>) {
        let (place, steps) = ((Pid(record.task.pid), record.address), &mut self.steps);
        let tid = Pid(record.task.tid);
        steps.time = steps.time.max(Nanos(record.time));
        match record.op {
            op::KEPT => {
                let time = self.last_frees.remove(&tid).flatten();
                if let Some(at) = time.and_then(|time| {
                    steps.all.binary_search_by_key(&time, |it| it.change.time).ok()
                }) {
                    let change @ HeapChange { born, bytes, blocks, .. } =
                        steps.all.remove(at).change;
                    steps.live -= change.growth();
                    self.blocks
                        .insert(place, Held { context: change.context(), born, bytes, blocks });
                }
            }
            op::FREE | op::COUNTED | op::DRAWN => {
                // An address that is given out again has been freed, whether or not that was seen.
                let old = self
                    .blocks
                    .remove(place)
                    .inspect(|&it| steps.push(place, HeapStep::Freed, it, false));
                self.last_frees.insert(tid, old.map(|_| steps.time));
                if let Some(context) = context {
                    let (bytes, blocks) = weigh(record, self.interval);
                    let held = Held { context, born: steps.next_time(), bytes, blocks };
                    steps.push(place, HeapStep::Allocated, held, false);
                    self.blocks.insert(place, held);
                }
            }
            _ => self.mappings.entry(place.0).or_default().apply(record, context, steps),
        }
    }

    pub fn end_process(&mut self, pid: Pid, time: Nanos) {
        self.mappings.remove(&pid);
        for (address, held) in self.blocks.take_process(pid) {
            self.steps.time = self.steps.time.max(time);
            self.steps.push((pid, address), HeapStep::Abandoned, held, false);
        }
    }

    /// Adds to the series of live bytes, if that is due.
    pub fn add_reading(&mut self, time: Nanos, profile: &mut Profile, chunk: &mut Chunk) {
        if self.interval == 0 || time - self.read_at < READING_INTERVAL {
            return;
        }
        self.read_at = time;
        let [group, name, unit] = [target_series::GROUP, memory_series::LIVE, "B"]
            .map(|it| profile.strings.intern_str(it));
        let series = Series {
            group,
            owner: Owner::Process,
            pid: Pid(0),
            name,
            unit: Some(unit),
            kind: SeriesKind::Gauge,
        };
        chunk.readings.push(Reading {
            time,
            series: profile.series.intern(series),
            value: self.steps.live as f64,
        });
    }

    /// The changes of the chunk that ends.
    pub fn take_changes(&mut self) -> Vec<HeapChange> {
        let steps = std::mem::take(&mut self.steps.all);
        self.last_frees.clear();
        let (slices, changes) = slices::sum(&steps);
        for Step { pid, address, change } in
            steps.into_iter().filter(|it| it.change.step == HeapStep::Allocated)
        {
            let round = |held: &mut Held| held.born = slices.round(held.born);
            match change.is_mapping {
                true => self
                    .mappings
                    .get_mut(&pid)
                    .into_iter()
                    .flat_map(|it| it.within(address, change.bytes))
                    .for_each(round),
                false => self.blocks.get_mut((pid, address)).into_iter().for_each(round),
            }
        }
        changes
    }

    /// Between chunks.
    pub fn renumber(&mut self, copy: &mut Copier) {
        let mappings = self.mappings.values_mut().flat_map(|it| it.within(0, u64::MAX));
        let held = self.blocks.values_mut().chain(mappings).map(|it| &mut it.context);
        for (track, marks, stack) in held.chain(self.stacks.values_mut().map(|it| &mut it.1)) {
            (*track, *marks, *stack) = (copy.track(*track), copy.marks(*marks), copy.stack(*stack));
        }
    }
}
