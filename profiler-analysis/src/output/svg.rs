//! A flame graph, drawn by inferno.

use std::hash::BuildHasher;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use rustc_hash::FxBuildHasher;

use super::Shape;
use super::folded::Folded;
use super::summary::while_gpu_idle;
use crate::model::{CodeKind, GPU_FRAME, Measure, Measures, Nanos, RunInfo, Unit};
use crate::query::{FunctionKind, Query, Summary};
use crate::text::{self, duration, grouped, percent};

/// A frame narrower than the graph's width divided by this is drawn as part of its parent.
const RESOLUTION: u64 = 5000;
/// About what a browser can still open.
const MAX_FRAMES: usize = 150_000;
const MAX_TARGET_CHARS: usize = 70;
/// A box shows only the start of its name, which in a longer one than this is all type arguments.
const LONGEST_NAME: usize = 160;
const ABBREVIATION_CHARS: usize = 80;

pub struct Captions {
    pub title: String,
    pub subtitle: String,
    pub unit: String,
}

pub fn write_profile(query: &mut Query, shape: Shape, out: &mut dyn Write) -> io::Result<()> {
    let counted = query.counted_for(query.measures.weight_of_tree(shape.weight));
    let (info, summary) = (&query.profile.info, query.summary());
    let captions = Captions {
        title: title(info, &summary),
        subtitle: subtitle(info, &query.measures, &summary, counted),
        unit: unit(&query.measures, counted),
    };
    write(Folded::of(query, shape, counted), captions, shape, out)
}

/// What follows the number in a frame's tooltip.
pub fn unit(measures: &Measures, counted: Measure) -> String {
    match measures.unit(counted) {
        Unit::Nanoseconds => "µs".into(),
        Unit::Bytes => "bytes".into(),
        _ if counted == Measure::Samples => "samples".into(),
        _ => measures.title(counted).into(),
    }
}

pub fn write(
    folded: Folded,
    captions: Captions,
    shape: Shape,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut folded =
        folded.pruned(RESOLUTION, MAX_FRAMES).abbreviated(LONGEST_NAME, ABBREVIATION_CHARS);
    // inferno would drop fractions, so it gets millionths and a factor.
    let (has_fractions, mut lines) = (std::mem::take(&mut folded.has_fractions), Vec::new());
    folded.for_each_line(|line| {
        lines.push(line.to_owned());
        Ok(())
    })?;
    if lines.is_empty() {
        return out.write_all(NO_SAMPLES.as_bytes());
    }

    let mut palette = PaletteMap::default();
    palette.insert("", LABEL_GREY);
    for (label, kind) in folded.labels() {
        palette.insert(label, colour(kind, label));
    }
    let mut options = Options::default();
    options.title = captions.title;
    options.subtitle = Some(captions.subtitle);
    options.count_name = captions.unit;
    options.factor = if has_fractions { 1e-6 } else { 1.0 };
    options.palette_map = (!folded.is_comparison).then_some(&mut palette);
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
    if folded.is_comparison {
        // A frame that has not changed is white.
        options.stroke_color = StrokeColor::Color(LABEL_GREY);
    }
    options.direction = if shape.reverse { Direction::Inverted } else { Direction::Straight };
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.min_width = 0.0;
    // inferno's own sort is by line, which splits `f` in two around `f::g`. As a "chart" it keeps
    // the order that it is given, reversed.
    options.flame_chart = true;
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
}

pub fn target(info: &RunInfo) -> String {
    text::shortened(&text::printable(&info.target), MAX_TARGET_CHARS)
}

fn title(info: &RunInfo, summary: &Summary) -> String {
    let event = Some(&info.measures.event).filter(|it| !it.is_empty());
    let event = event.map(|it| format!(", {}", text::printable(it)));
    let rate = (info.frequency > 0).then(|| format!(", {} Hz", info.frequency)).or(event);
    let length =
        (summary.duration > Nanos(0)).then(|| format!(", {:.1} s", summary.duration.seconds()));
    [Some(target(info)), rate, length].into_iter().flatten().collect()
}

fn subtitle(info: &RunInfo, measures: &Measures, summary: &Summary, counted: Measure) -> String {
    let cost = summary.cost;
    let [cpu, sleep, wait] =
        [Measure::Cpu, Measure::Sleep, Measure::Wait].map(|it| duration(cost.time(it)));
    let amount = match counted {
        Measure::Samples => format!(
            "{} samples, {} whole stacks",
            grouped(cost.samples()),
            percent(summary.whole(), cost.samples())
        ),
        Measure::Wall if measures.has(Measure::Wait) => {
            let queued = measures.amount(Measure::Runnable, cost);
            let queued = queued.map(|it| format!(", {} queued for a CPU", duration(Nanos(it))));
            let queued = queued.unwrap_or_default();
            format!("Wall time: {cpu} on a CPU, {sleep} asleep, {wait} waiting{queued}")
        }
        Measure::OffCpu => format!("Off-CPU time: {sleep} asleep, {wait} waiting"),
        Measure::Gpu => {
            format!("GPU time: {} of kernels and copies", duration(cost.time(counted)))
        }
        _ => measures.in_words(counted, cost.get(counted)),
    };
    let idle = while_gpu_idle(info).unwrap_or_default();
    let lost = if measures.has_real_samples() {
        format!(", {} lost", grouped(summary.lost))
    } else {
        String::new()
    };
    let flaw = match info.flaws.first() {
        Some(flaw) => {
            format!("Note: {}.", text::shortened(&text::printable(flaw), MAX_TARGET_CHARS))
        }
        None => "Kernel frames are blue and inlined ones pale.".into(),
    };
    format!("{amount}{idle}{lost}. {flaw}")
}

const LABEL_GREY: Color = Color { r: 214, g: 214, b: 210 };

/// The shade depends on the name alone, so a function looks the same in every graph.
fn colour(kind: FunctionKind, name: &str) -> Color {
    let shade = (FxBuildHasher.hash_one(name) >> 32) as u8 % 64;
    let (r, g, b) = match kind {
        _ if name.starts_with(GPU_FRAME) => (90 + shade / 2, 195 + shade / 3, 180),
        FunctionKind::Container
        | FunctionKind::Process
        | FunctionKind::Thread
        | FunctionKind::Waker => return LABEL_GREY,
        FunctionKind::Mark => (190 + shade / 3, 150 + shade / 2, 235),
        FunctionKind::Truncation => (160, 160, 160),
        FunctionKind::Code(CodeKind::Native) => (236 + shade / 4, 125 + shade, 60 + shade / 3),
        FunctionKind::Code(CodeKind::Inlined) => (252, 200 + shade / 2, 140 + shade / 2),
        FunctionKind::Code(CodeKind::Kernel) => (100 + shade / 2, 160 + shade / 2, 235),
        FunctionKind::Code(CodeKind::Jit) => (110 + shade / 2, 190 + shade / 2, 110),
    };
    Color { r, g, b }
}

const NO_SAMPLES: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="80">
<text x="50%" y="44" text-anchor="middle" font-family="monospace" font-size="14">No samples: the target did not run while it was recorded, or the filters leave nothing.</text>
</svg>
"#;
