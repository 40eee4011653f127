//! Puts what a GPU has done on tracks of its own, whichever interface it came through.

mod cuda;
mod spans;

use std::ops::Range;

use profiler_common::threads::TaskName;
use rprof_marks::wire::gpu::{GpuRecord, WorkKind};
use rustc_hash::FxHashMap;

use self::cuda::Cuda;
use self::spans::GpuSpans;
use super::marks::process::Threads;
use super::scene::Scene;
use super::spans::Sink;
use super::tracks::NamedBy;
use crate::model::{
    CodeKind, Copier, Frame, FrameId, Loss, LossKind, MarkId, Nanos, Pid, Profile, StackId, Symbol,
    TrackId,
};

const MAX_CACHED: usize = 1 << 16;
const MOST_PIECES: u64 = 10_000;
const SHORTEST_PIECE: Nanos = Nanos::from_millis(20);

/// The GPU work of one process.
#[derive(Default)]
pub struct Gpu {
    /// How many nanoseconds the process's clock is ahead by.
    pub clock_shift: i64,
    pub cuda: Cuda,
    spans: GpuSpans,
    /// By the kind of span, if it is for spans, and by device and stream.
    tracks: FxHashMap<(Option<WorkKind>, u32, u32), TrackId>,
    /// How many records were passed over since the last that was added, and the times that they cover.
    skipped: Option<(u64, [u64; 2])>,
}

impl Gpu {
    pub fn skip(&mut self, record: &GpuRecord) {
        if record.times != [0; 2] && record.kind != WorkKind::Issued {
            let (count, [start, end]) = self.skipped.unwrap_or((0, record.times));
            self.skipped =
                Some((count + 1, [start.min(record.times[0]), end.max(record.times[1])]));
        }
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        self.cuda.renumber(copy);
        self.spans.renumber(copy);
        self.tracks.values_mut().for_each(|track| *track = copy.track(*track));
    }

    fn track(&mut self, pid: Pid, record: &GpuRecord, scene: &mut Scene) -> TrackId {
        let GpuRecord { kind, device, stream, .. } = *record;
        let tid = Pid::FIRST_STREAM.0 + self.tracks.len() as u32;
        let key = (Some(kind).filter(|it| it.is_span()), device, stream);
        *self.tracks.entry(key).or_insert_with(|| {
            let name = match kind {
                WorkKind::EventSpan => format!("CUDA events of {stream}"),
                WorkKind::OpenGlSpan => format!("OpenGL context {device} of {stream}"),
                WorkKind::VulkanSpan => format!("Vulkan queue {device} of {stream}"),
                _ => format!("CUDA device {device}, stream {stream}"),
            };
            let task = TaskName { pid: pid.0, tid, ..TaskName::default() };
            let process = scene.processes.get(pid);
            let track = scene.tracks.of(scene.sink.profile, &task, process);
            scene.tracks.give_name(scene.sink.profile, pid, Pid(tid), &name, NamedBy::Program);
            track
        })
    }
}

impl Threads {
    /// So that the time of what was skipped does not count as idle.
    pub fn report_skipped_work(&mut self, reporter: (Pid, Nanos), scene: &mut Scene) {
        if let Some((count, times)) = self.gpu.skipped.take() {
            let mut lost = GpuRecord::lost(count);
            lost.times = times;
            self.add_gpu_record(reporter, &lost, None, scene);
        }
    }

    /// Adds a record of GPU work. `time` is when `tid` reported it, by which true work has ended.
    pub fn add_gpu_record(
        &mut self,
        (tid, time): (Pid, Nanos),
        record: &GpuRecord,
        stack: Option<StackId>,
        scene: &mut Scene,
    ) {
        let (gpu, earliest) = (&mut self.gpu, scene.sink.profile.info.start);
        let [start, end] = record.times.map(|it| Nanos(it.wrapping_sub(gpu.clock_shift as u64)));
        let lost = |count| Loss { time, kind: LossKind::GpuWork, count };
        match record.kind {
            WorkKind::Issued => {
                let marks = self.spans.threads.get(&tid).and_then(|it| it.marks());
                return gpu.spans.add_issuer(record, marks, stack);
            }
            WorkKind::Lost => {
                let times = (record.times != [0; 2]).then(|| start.max(earliest)..end.min(time));
                scene.sink.chunk.losses.extend(times.into_iter().flat_map(unknown_time));
                return scene.sink.chunk.losses.push(lost(record.amount));
            }
            WorkKind::Farewell => return gpu.cuda.note_answer(record),
            kind if kind.is_span() => {}
            _ => gpu.cuda.note_answer(record),
        }
        if start > end || end > time + Nanos::from_millis(1000) || gpu.tracks.len() >= MAX_CACHED {
            scene.sink.chunk.losses.push(lost(1));
        } else if end >= earliest {
            let track = gpu.track(self.pid, record, scene);
            match record.kind.is_span() {
                true => gpu.spans.add(record, start..end, track, &mut scene.sink),
                false => gpu.cuda.add_work(record, start..end, track, &mut scene.sink),
            }
        }
    }
}

/// A time in which the GPU may have been busy. It is in pieces, so that a range of the recording
/// keeps its part.
fn unknown_time(times: Range<Nanos>) -> impl Iterator<Item = Loss> {
    let piece = ((times.end - times.start).0 / MOST_PIECES).max(SHORTEST_PIECE.0);
    (times.start.0..times.end.0).step_by(piece as usize).map(move |start| Loss {
        time: Nanos(start),
        kind: LossKind::GpuTime,
        count: piece.min(times.end.0 - start),
    })
}

fn named_frame(profile: &mut Profile, name: &str) -> FrameId {
    let symbol = Symbol::without_line(profile.strings.intern_str(name));
    profile.frames.intern(Frame::Named { symbol, kind: CodeKind::Native, module: None })
}

fn mark_called(name: &str, outer: Option<MarkId>, sink: &mut Sink) -> MarkId {
    let name = sink.profile.strings.intern_str(name);
    sink.named_mark(outer, name)
}
