//! Joins what CUDA ran with the stack that launched it, by CUPTI's correlation id.

use std::ops::Range;

use profiler_common::probes::Hit;
use rprof_marks::wire::gpu::{GpuRecord, WorkKind};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{MAX_CACHED, mark_called, named_frame, unknown_time};
use crate::binary::symbols::demangle;
use crate::model::{
    Copier, Frame, FrameId, GPU_FRAME, Loss, LossKind, MarkId, Nanos, Pid, Profile, Span, SpanKind,
    StackId, StackNode, StringId, Tag, TagValue, TrackId,
};
use crate::resolve::marks::process::Threads;
use crate::resolve::spans::Sink;
use crate::text;

/// A launch is forgotten after between one and two times this many later ones.
const REMEMBERED_LAUNCHES: usize = 1 << 18;
const UNKNOWN_LAUNCH: &str = "[launch not seen]";

#[derive(Clone, Copy)]
struct Launch {
    stack: Option<StackId>,
    marks: Option<MarkId>,
    tid: u32,
    time: Nanos,
}

struct OuterLaunch {
    frame: u64,
    caller: Option<StackId>,
    awaits_driver: bool,
    /// It is a stub of nvcc's, which may jump to the runtime's own function.
    is_stub: bool,
}

/// The launches of one process.
#[derive(Default)]
pub struct Cuda {
    /// Launches by correlation id, in two generations: the newer, and then the older.
    launches: [FxHashMap<u32, Launch>; 2],
    /// The greatest correlation id that has been answered, and that of each launching thread. CUPTI
    /// may have a buffer for each thread, and hold one back while it hands over another.
    answered: u32,
    answered_of_thread: FxHashMap<u32, u32>,
    /// Whether CUPTI has handed over all that it had.
    is_flushed: bool,
    /// Each thread's launch that may go on to call another.
    outer_launches: FxHashMap<u32, OuterLaunch>,
    names: FxHashMap<Box<[u8]>, (StringId, FrameId)>,
    trimmed: FxHashMap<StackId, Option<StackId>>,
}

/// Cuts from a stack CUPTI, rprof's own library, and all of the driver but its entry.
fn trim(profile: &Profile, stack: StackId) -> Option<StackId> {
    let mut kept = Some(stack);
    for id in profile.stack_and_callers(Some(stack)) {
        let StackNode { caller, frame } = profile.stacks[id];
        let Frame::Native { module, .. } = profile.frames[frame] else { continue };
        match profile.modules[module].file_name().split('.').next() {
            Some("libcupti" | "librprof_cuda") => kept = caller,
            Some("libcuda") => kept = Some(id),
            _ => {}
        }
    }
    kept
}

impl Cuda {
    /// Notes a launch that the probe in rprof's own CUDA library has seen.
    pub fn add_launch(
        &mut self,
        hit: &Hit,
        id: u32,
        stack: Option<StackId>,
        marks: Option<MarkId>,
        profile: &Profile,
    ) {
        if self.launches[0].len() >= REMEMBERED_LAUNCHES {
            self.launches.swap(0, 1);
            self.launches[0].clear();
            if self.answered_of_thread.len() >= MAX_CACHED {
                let launching = FxHashSet::from_iter(self.launches[1].values().map(|it| it.tid));
                self.answered_of_thread.retain(|tid, _| launching.contains(tid));
            }
        }
        if self.trimmed.len() >= MAX_CACHED {
            self.trimmed.clear();
        }
        let stack =
            stack.and_then(|it| *self.trimmed.entry(it).or_insert_with(|| trim(profile, it)));
        self.launches[0].insert(id, Launch { stack, marks, tid: hit.tid, time: Nanos(hit.time) });
    }

    /// Whether this launch is inside another. The CUDA runtime's launch function calls the
    /// driver's, and only the outer one counts.
    fn is_inside_launch(
        &mut self,
        hit: &Hit,
        name: &str,
        stack: Option<StackId>,
        profile: &Profile,
    ) -> bool {
        let is_runtimes = name.contains("cuda");
        let is_stub = name.starts_with("__");
        if let Some(outer) = self.outer_launches.get_mut(&hit.tid) {
            let is_called = match stack.and(outer.caller) {
                Some(caller) => profile.stack_and_callers(stack).any(|it| it == caller),
                None => outer.awaits_driver && !is_runtimes,
            };
            let has_jumped = outer.is_stub && outer.awaits_driver && is_runtimes && !is_stub;
            if hit.frame < outer.frame && is_called || hit.frame == outer.frame && has_jumped {
                outer.awaits_driver &= is_runtimes;
                outer.is_stub = false;
                return true;
            }
        }
        let caller = stack.and_then(|it| profile.stacks[it].caller);
        let outer = OuterLaunch { frame: hit.frame, caller, awaits_driver: is_runtimes, is_stub };
        self.outer_launches.insert(hit.tid, outer);
        false
    }

    /// The launches that no later record has followed, and when the first of them was. A launch in
    /// the midst of answered ones made no work, as while a graph is captured, or was counted as dropped.
    fn unanswered(&self) -> Option<(u64, Nanos)> {
        let answered = |launch: &Launch| match self.is_flushed {
            true => self.answered,
            false => self.answered_of_thread.get(&launch.tid).copied().unwrap_or(0),
        };
        let all = self.launches.iter().flatten().filter(|(id, launch)| **id > answered(launch));
        Some((all.clone().count() as u64, all.map(|(_, launch)| launch.time).min()?))
    }

    /// Counts unanswered launches as lost: a killed process takes CUPTI's last buffers with it.
    pub fn end_process(&self, time: Nanos, sink: &mut Sink) {
        let lost =
            self.unanswered().map(|(count, _)| Loss { time, kind: LossKind::GpuWork, count });
        sink.chunk.losses.extend(lost);
        self.end_recording(time, sink);
    }

    /// From the first unanswered launch on, the GPU may have been busy.
    pub fn end_recording(&self, time: Nanos, sink: &mut Sink) {
        let Some((_, first)) = self.unanswered() else { return };
        sink.chunk.losses.extend(unknown_time(first..time));
    }

    pub fn end_thread(&mut self, tid: Pid) {
        self.outer_launches.remove(&tid.0);
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        for launch in self.launches.iter_mut().flat_map(FxHashMap::values_mut) {
            *launch = Launch {
                stack: copy.stack(launch.stack),
                marks: copy.marks(launch.marks),
                ..*launch
            };
        }
        self.outer_launches.values_mut().for_each(|it| it.caller = copy.stack(it.caller));
        (self.names, self.trimmed) = Default::default();
    }

    fn name(&mut self, raw: &[u8], profile: &mut Profile) -> (StringId, FrameId) {
        if let Some(&known) = self.names.get(raw) {
            return known;
        } else if self.names.len() >= MAX_CACHED {
            self.names.clear();
        }
        let name = demangle(&text::from_bytes(raw));
        let new = (
            profile.strings.intern_str(&name),
            named_frame(profile, &format!("{GPU_FRAME}{name}")),
        );
        *self.names.entry(raw.into()).or_insert(new)
    }

    /// Notes that CUPTI has got as far as this record.
    pub(super) fn note_answer(&mut self, record: &GpuRecord) {
        self.answered = self.answered.max(record.correlation);
        if let Some(launch) = self.launches.iter().find_map(|it| it.get(&record.correlation)) {
            let answered = self.answered_of_thread.entry(launch.tid).or_default();
            *answered = record.correlation.max(*answered);
        }
        self.is_flushed |= record.kind == WorkKind::Farewell;
    }

    pub(super) fn add_work(
        &mut self,
        record: &GpuRecord,
        times: Range<Nanos>,
        track: TrackId,
        sink: &mut Sink,
    ) {
        // A graph's kernels share their launch, and so may the pieces of a copy.
        let is_last = record.kind == WorkKind::Kernel;
        let find = |launches: &mut FxHashMap<u32, Launch>| match is_last {
            true => launches.remove(&record.correlation),
            false => launches.get(&record.correlation).copied(),
        };
        let launch = self.launches.iter_mut().find_map(find);
        let caller = launch.and_then(|it| it.stack).or_else(|| {
            let unknown = named_frame(sink.profile, UNKNOWN_LAUNCH);
            sink.profile.intern_stack([unknown])
        });
        let (name, frame) = self.name(&record.name(), sink.profile);
        let stack = Some(sink.profile.stacks.intern(StackNode { caller, frame }));
        let tags = (record.amount > 0).then(|| {
            let key = Some(sink.profile.strings.intern_str("bytes"));
            let value = TagValue::Integer(record.amount.cast_signed());
            sink.profile.tags.intern(Tag { previous: None, key, value })
        });
        let kind = if record.kind == WorkKind::Copy { SpanKind::Copy } else { SpanKind::Kernel };
        let mark = sink.named_mark(launch.and_then(|it| it.marks), name);
        sink.chunk.spans.push(Span { stack, tags, ..Span::plain(times, track, mark, kind) });
    }
}

impl Threads {
    /// Adds a launch that a uprobe saw. `kernel` is its code on the host, if the call names any.
    pub fn add_launch_call(
        &mut self,
        hit: &Hit,
        name: &str,
        (stack, kernel): (Option<StackId>, Option<FrameId>),
        sink: &mut Sink,
    ) {
        let Some(thread) = self.spans.threads.get(&Pid(hit.tid)) else { return };
        if self.gpu.cuda.is_inside_launch(hit, name, stack, sink.profile) {
            return;
        }
        let frame = kernel
            .unwrap_or_else(|| named_frame(sink.profile, &format!("{GPU_FRAME}through {name}")));
        let caller = stack.or_else(|| sink.profile.stack_not_copied());
        let stack = Some(sink.profile.stacks.intern(StackNode { caller, frame }));
        let (time, mark) = (Nanos(hit.time), mark_called(name, thread.marks(), sink));
        sink.chunk
            .spans
            .push(Span { stack, ..Span::plain(time..time, thread.track, mark, SpanKind::Launch) });
    }
}
