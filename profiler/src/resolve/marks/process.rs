//! One process that marks: its carriers, and which of its threads each record belongs to.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;

use profiler_common::threads::TaskName;
use rprof_marks::wire::gpu::GpuRecord;
use rprof_marks::wire::record::{Op, Record};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::allowance::Usage;
use super::rings::{Listener, Rings};
use crate::capture::marks::{MarkFile, Probe};
use crate::capture::{ProbedMark, snapshot};
use crate::model::{Nanos, Pid, StackId};
use crate::resolve::gpu::Gpu;
use crate::resolve::probes::frames::FrameCalls;
use crate::resolve::probes::hits::Exceptions;
use crate::resolve::scene::Scene;
use crate::resolve::spans::{Spans, Thread};
use crate::resolve::tracks::NamedBy;
use crate::text;

/// In a run that never ends, since each property's last value is kept for as long as its process lives.
const MAX_PROPERTIES: usize = 4096;

pub struct Marked {
    pub rings: Rings,
    pub threads: Threads,
    pub probes: Vec<(MarkFile, Probe)>,
    /// The number of the record that should come next, for each thread and probe.
    sequences: FxHashMap<(Pid, u64), u64>,
    /// For each thread, the stack that was sent for its next record, and when.
    pub stacks: FxHashMap<Pid, (Nanos, Option<StackId>)>,
    pub exceptions: Exceptions,
    pub frame_calls: FrameCalls,
}

pub struct Threads {
    pub pid: Pid,
    pub spans: Spans,
    pub gpu: Gpu,
    /// Maps the process's own thread ids to rprof's, if it is in another pid namespace.
    pub numbers: Option<FxHashMap<u32, Pid>>,
    usage: Usage,
    /// The hashes of its properties' names.
    properties: FxHashSet<u64>,
}

/// Takes the records that rings play.
pub struct Player<'a, 'b>(pub &'a mut Threads, pub &'a mut Scene<'b>);

impl Marked {
    pub fn new(pid: Pid) -> Self {
        let (rings, spans, gpu, numbers, probes, sequences, stacks, exceptions, frame_calls) =
            Default::default();
        let (usage, properties) = Default::default();
        Self {
            rings,
            threads: Threads { pid, spans, gpu, numbers, usage, properties },
            probes,
            sequences,
            stacks,
            exceptions,
            frame_calls,
        }
    }

    /// Learns the process's thread ids and clock, when the first of its files is attached.
    pub fn prepare_for(&mut self, file: &MarkFile, since: Nanos) {
        let pid = self.threads.pid;
        let is_contained = file.shared().header.pid.load(Relaxed) != pid.0
            || snapshot::innermost_number(pid).is_some_and(|(_, depth)| depth > 1);
        let numbered = |tid| Some((snapshot::innermost_number(tid)?.0, tid));
        self.threads.numbers = is_contained
            .then(|| snapshot::live_threads(pid).into_iter().filter_map(numbered).collect());
        (self.rings.since, self.threads.spans.tasks.since) = (since, since);
        self.rings.clock_shift = snapshot::clock_shift(&pid.to_string());
        self.threads.gpu.clock_shift = self.rings.clock_shift;
    }

    pub fn inodes(&self) -> impl Iterator<Item = u64> {
        self.rings.files().chain(self.probes.iter().map(|(file, _)| file)).map(|file| file.inode)
    }

    pub fn read(&mut self, allowance: usize, scene: &mut Scene) {
        self.rings.read(allowance, &mut Player(&mut self.threads, scene));
    }

    pub fn play_until(&mut self, time: Nanos, scene: &mut Scene) {
        self.rings.play_until(time, &mut Player(&mut self.threads, scene));
    }

    pub fn add_probed(&mut self, time: Nanos, mark: &ProbedMark, scene: &mut Scene) {
        let (header, tid) = (&mark.header, Pid(mark.header.tid));
        let Some((_, record)) = Record::decode(&mark.bytes) else { return *scene.sink.lost += 1 };
        let next = header.sequence.wrapping_add(u64::from(record.op != Op::Context));
        // The kernel has counted what is missing.
        if self.sequences.insert((tid, header.probe), next).is_some_and(|it| it != header.sequence)
        {
            self.threads.spans.interrupt(Some(tid), scene.sink.chunk);
        }
        let stack = self.stacks.remove(&tid).filter(|(taken, _)| taken.0 == header.stack_time);
        self.threads.apply(tid, time, &record, stack.and_then(|(_, stack)| stack), scene);
    }

    pub fn end_thread(&mut self, tid: Pid, time: Nanos, scene: &mut Scene) {
        self.threads.spans.end_thread(tid, time, scene.sink.chunk);
        self.threads.numbers.iter_mut().for_each(|numbers| numbers.retain(|_, it| *it != tid));
        self.sequences.retain(|(it, _), _| *it != tid);
        self.stacks.remove(&tid);
        self.frame_calls.end_thread(tid);
        self.threads.gpu.cuda.end_thread(tid);
        // A uprobe ends with the main thread, and nobody counts the marks until the rings are on.
        for (file, _) in self.probes.extract_if(.., |_| tid == self.threads.pid) {
            // A program that keeps its own marks has in its rings what the probe has already given.
            self.rings.since = time;
            self.rings.turn_on(file, false);
            *scene.sink.lost += 1;
            let threads = Vec::from_iter(self.threads.spans.threads.keys().copied());
            threads
                .into_iter()
                .for_each(|it| self.threads.spans.interrupt(Some(it), scene.sink.chunk));
        }
    }
}

impl Threads {
    fn tid_of(&self, own_number: u32) -> Option<Pid> {
        self.numbers.as_ref().map_or(Some(Pid(own_number)), |it| it.get(&own_number).copied())
    }

    /// Starts to follow a thread. Returns false if there is no such thread: a ring could name any.
    pub fn take_in(&mut self, tid: Pid, scene: &mut Scene) -> bool {
        let (pid, Entry::Vacant(place)) = (self.pid, self.spans.threads.entry(tid)) else {
            return true;
        };
        let Some(process) =
            scene.processes.get(pid).filter(|_| !scene.processes.has_exited(pid, tid))
        else {
            return false;
        };
        let mut task = TaskName { pid: pid.0, tid: tid.0, ..TaskName::default() };
        let name = snapshot::name(tid).unwrap_or_else(|| process.name.clone());
        task.name.iter_mut().zip(name.bytes()).for_each(|(into, byte)| *into = byte);
        place.insert(Thread::new(scene.tracks.of(scene.sink.profile, &task, Some(process))));
        true
    }

    /// Applies a record, or counts it as lost if the process has used up its allowance.
    pub fn apply(
        &mut self,
        tid: Pid,
        time: Nanos,
        record: &Record,
        stack: Option<StackId>,
        scene: &mut Scene,
    ) {
        if !scene.allowance.is_limited() {
            self.add(tid, time, record, stack, scene);
        } else if !scene.allowance.admits(&self.usage) {
            self.skip(tid, record, scene);
        } else if record.op == Op::Reading && !self.has_room_for_property(record.name) {
            *scene.sink.lost += 1;
        } else {
            let bytes = |scene: &Scene| scene.sink.profile.table_bytes() + scene.sink.chunk.bytes();
            let before = bytes(scene);
            self.report_skipped_work((tid, time), scene);
            self.add(tid, time, record, stack, scene);
            let taken = bytes(scene).saturating_sub(before);
            scene.allowance.charge(&mut self.usage, taken);
        }
    }

    fn has_room_for_property(&mut self, name: &[u8]) -> bool {
        let hash = FxBuildHasher.hash_one(name);
        self.properties.contains(&hash)
            || self.properties.len() < MAX_PROPERTIES && self.properties.insert(hash)
    }

    fn skip(&mut self, tid: Pid, record: &Record, scene: &mut Scene) {
        if let Some(work) = GpuRecord::read(record) {
            return self.gpu.skip(&work);
        }
        *scene.sink.lost += u64::from(record.op != Op::Context);
        self.spans.interrupt(Some(tid), scene.sink.chunk);
    }

    fn add(
        &mut self,
        tid: Pid,
        time: Nanos,
        record: &Record,
        stack: Option<StackId>,
        scene: &mut Scene,
    ) {
        if let Some(work) = GpuRecord::read(record) {
            return self.add_gpu_record((tid, time), &work, stack, scene);
        } else if !self.take_in(tid, scene) {
            return *scene.sink.lost += u64::from(record.op != Op::Context);
        }
        if record.op == Op::Context && !record.name.is_empty() {
            scene.tracks.give_name(
                scene.sink.profile,
                self.pid,
                tid,
                &text::from_bytes(record.name),
                NamedBy::Program,
            );
        }
        self.spans.apply(tid, time, record, stack, &mut scene.sink);
    }
}

impl Listener for Player<'_, '_> {
    fn record(&mut self, thread: u32, time: Nanos, record: &Record) {
        match self.0.tid_of(thread) {
            Some(tid) => self.0.apply(tid, time, record, None, self.1),
            None => self.loss(u64::from(record.op != Op::Context)),
        }
    }

    fn interruption(&mut self, thread: u32) {
        self.0.spans.interrupt(self.0.tid_of(thread), self.1.sink.chunk);
    }

    fn loss(&mut self, count: u64) {
        *self.1.sink.lost = self.1.sink.lost.saturating_add(count);
    }
}
