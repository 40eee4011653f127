//! A flame graph, drawn by inferno.

use std::hash::BuildHasher;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Options, TextTruncateDirection};
use rustc_hash::FxBuildHasher;

use super::Subject;
use super::folded::Folded;
use crate::query::{FunctionKind, Summary};
use crate::text::{self, grouped, percent};

/// A frame narrower than this share of the graph is drawn as part of its parent.
const NARROWEST: u64 = 5000;
const MAX_TARGET_CHARS: usize = 90;

pub fn write(subject: &Subject, out: &mut dyn Write) -> io::Result<()> {
    let summary = Summary::of(subject.profile);
    let folded = Folded::of(subject);
    let mut lines = Vec::new();
    folded.for_each_stack(summary.samples / NARROWEST, |stack, count| {
        lines.push(format!("{stack} {count}"));
        Ok(())
    })?;
    if lines.is_empty() {
        return out.write_all(NO_SAMPLES.as_bytes());
    }

    let mut palette = PaletteMap::default();
    palette.insert("", LABEL_GREY);
    for (id, function) in subject.functions.iter() {
        palette.insert(folded.label(id), colour(function.kind, subject.functions.name(id)));
    }
    let mut options = Options::default();
    options.title = title(subject, &summary);
    options.subtitle = Some(subtitle(&summary));
    options.palette_map = Some(&mut palette);
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.min_width = 0.0;
    // inferno's own sort is by line, which splits `f` in two around `f::g`. As a "chart" it keeps
    // the order that it is given, reversed.
    options.flame_chart = true;
    flamegraph::from_lines(&mut options, lines.iter().rev().map(String::as_str), out)
}

fn title(subject: &Subject, summary: &Summary) -> String {
    let info = &subject.profile.info;
    let target = text::shortened(&text::printable(&info.target), MAX_TARGET_CHARS);
    format!("{target}, {} Hz, {:.1} s", info.frequency, summary.duration.seconds())
}

fn subtitle(summary: &Summary) -> String {
    format!(
        "{} samples, {} whole stacks, {} lost. Kernel frames are blue and inlined ones pale.",
        grouped(summary.samples),
        percent(summary.whole(), summary.samples),
        grouped(summary.lost),
    )
}

const LABEL_GREY: Color = Color { r: 214, g: 214, b: 210 };

/// The shade depends on the name alone, so a function looks the same in every graph.
fn colour(kind: FunctionKind, name: &str) -> Color {
    let shade = (FxBuildHasher.hash_one(name) >> 32) as u8 % 64;
    let (r, g, b) = match kind {
        FunctionKind::Process | FunctionKind::Thread => return LABEL_GREY,
        FunctionKind::Truncation => (160, 160, 160),
        FunctionKind::Native => (236 + shade / 4, 125 + shade, 60 + shade / 3),
        FunctionKind::Inlined => (252, 200 + shade / 2, 140 + shade / 2),
        FunctionKind::Kernel => (100 + shade / 2, 160 + shade / 2, 235),
    };
    Color { r, g, b }
}

const NO_SAMPLES: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="80">
<text x="50%" y="44" text-anchor="middle" font-family="monospace" font-size="14">No samples: the target was not on a CPU at any tick of the sampling clock.</text>
</svg>
"#;
