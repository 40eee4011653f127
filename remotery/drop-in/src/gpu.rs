//! Sends the trees that a GPU has timed. Each thread has a row for each of CUDA, OpenGL and Vulkan.

use rprof_marks::gpu::{Listener, Timed};
use rprof_marks::wire::gpu::WorkKind;
use rprof_remotery::{Message, Sample, colour};

use crate::{instance, names, samples};

pub const LISTENER: Listener = Listener { thread_name: samples::thread_name, tree: send, lost };

/// Each kind of span, with its `rmtSampleType`.
const TYPES: [(WorkKind, u32); 3] =
    [(WorkKind::EventSpan, 1), (WorkKind::OpenGlSpan, 4), (WorkKind::VulkanSpan, 6)];
const CPU_TYPE: u32 = 0;

fn suffix(kind: WorkKind) -> String {
    format!(" ({})", kind.api())
}

/// The `rmtSampleType` of the samples in a row.
pub fn type_of_row(row: &[u8]) -> u32 {
    TYPES
        .iter()
        .find(|(kind, _)| row.ends_with(suffix(*kind).as_bytes()))
        .map_or(CPU_TYPE, |it| it.1)
}

pub fn send(kind: WorkKind, thread: &[u8], spans: &[Timed]) {
    let thread = [thread, suffix(kind).as_bytes()].concat();
    instance::send(&Message::Tree { thread, is_partial: false, samples: flatten(spans) });
}

fn lost(kind: WorkKind, count: u64) {
    let why = "too many were waiting, or the GPU did not finish them";
    let line = format!("{} samples without a time: {count}; {why}", kind.api());
    instance::send(&Message::Log(line.into()));
}

fn flatten(spans: &[Timed]) -> Vec<Sample> {
    let micros = |time: u64| time.saturating_sub(instance::origin()) as f64 / 1e3;
    let length = |span: &Timed| (span.end - span.start) as f64 / 1e3;
    let sample = |(at, span): (usize, &Timed)| {
        let inside = spans[at + 1..].iter().take_while(|it| it.depth > span.depth);
        let children: f64 = inside.filter(|it| it.depth == span.depth + 1).map(length).sum();
        let name = names::register(&span.name);
        Some(Sample {
            name,
            colour: colour(name),
            depth: span.depth.try_into().ok()?,
            start: micros(span.start),
            length: length(span),
            own_length: (length(span) - children).max(0.0),
            gpu_issue_time: micros(span.issued),
            calls: 1,
            recursion: 0,
        })
    };
    spans.iter().enumerate().filter_map(sample).collect()
}
