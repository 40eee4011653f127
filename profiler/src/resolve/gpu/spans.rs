//! The spans that a program puts around its own work for a GPU.
//!
//! Each is a nested span on a track of its own. Those of OpenGL and Vulkan are also all that is
//! known of the GPU's time, so the parts of each that lie in no inner span become slices, which
//! weigh as kernels do.

use std::ops::Range;

use rprof_marks::wire::gpu::{GpuRecord, WorkKind};
use rustc_hash::FxHashMap;

use super::{MAX_CACHED, mark_called, named_frame};
use crate::model::{Copier, GPU_FRAME, MarkId, Nanos, Span, SpanKind, StackId, StackNode, TrackId};
use crate::resolve::spans::Sink;
use crate::text;

#[derive(Default)]
pub struct GpuSpans {
    /// The marks and the stack under which each tree began, by its device and correlation.
    issuers: FxHashMap<(u32, u32), (Option<MarkId>, Option<StackId>)>,
    /// The depths and times of the spans whose outer span is still to come, by device.
    inner: FxHashMap<u32, Vec<(usize, Range<Nanos>)>>,
}

impl GpuSpans {
    pub fn add_issuer(
        &mut self,
        record: &GpuRecord,
        marks: Option<MarkId>,
        stack: Option<StackId>,
    ) {
        if self.issuers.len() >= MAX_CACHED {
            self.issuers.clear();
        }
        self.issuers.insert((record.device, record.correlation), (marks, stack));
    }

    pub fn add(
        &mut self,
        record: &GpuRecord,
        times: Range<Nanos>,
        track: TrackId,
        sink: &mut Sink,
    ) {
        let path = Vec::from_iter(record.name().split(|&it| it == 0).map(text::from_bytes));
        let api = record.kind.api();
        let mark = path
            .iter()
            .fold(None, |outer, name| Some(mark_called(&format!("{name} ({api})"), outer, sink)));
        let Some(mark) = mark else { return };
        sink.chunk.spans.push(Span::plain(times.clone(), track, mark, SpanKind::Nested));
        // CUDA's spans lie around kernels, which have their own times.
        if record.kind == WorkKind::EventSpan {
            return;
        }

        let issuer = self.issuers.get(&(record.device, record.correlation));
        let (marks, caller) = issuer.copied().unwrap_or_default();
        let stack = path.iter().fold(caller, |caller, name| {
            let frame = named_frame(sink.profile, &format!("{GPU_FRAME}{name}"));
            Some(sink.profile.stacks.intern(StackNode { caller, frame }))
        });
        let mark = mark_called(&format!("{GPU_FRAME}{}", path[path.len() - 1]), marks, sink);
        let inner = self.inner.entry(record.device).or_default();
        let slice = |times| Span { stack, ..Span::plain(times, track, mark, SpanKind::GpuSlice) };
        sink.chunk.spans.extend(own_times(inner, path.len(), times).into_iter().map(slice));
    }

    pub fn renumber(&mut self, copy: &mut Copier) {
        for (marks, stack) in self.issuers.values_mut() {
            (*marks, *stack) = (copy.marks(*marks), copy.stack(*stack));
        }
    }
}

/// The parts of a span that none of those inside it has.
fn own_times(
    waiting: &mut Vec<(usize, Range<Nanos>)>,
    depth: usize,
    times: Range<Nanos>,
) -> Vec<Range<Nanos>> {
    let first = waiting.iter().rposition(|it| it.0 <= depth).map_or(0, |it| it + 1);
    let (mut own, mut from) = (Vec::new(), times.start);
    for inner in waiting.drain(first..).map(|it| it.1).chain([times.end..times.end]) {
        own.extend(Some(from..inner.start.min(times.end)).filter(|it| !it.is_empty()));
        from = from.max(inner.end);
    }
    if depth > 1 && waiting.len() < MAX_CACHED {
        waiting.push((depth, times));
    }
    own
}
