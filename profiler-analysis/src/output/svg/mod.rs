//! A flame graph. Its root is at the top, so it opens on its wide part however deep a stack goes.

mod captions;
mod colours;
mod layout;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use quick_xml::escape::{escape, partial_escape};

pub use self::captions::{Captions, target, unit};
use self::colours::{Hue, SHADES, shade_of};
use self::layout::{Layout, Placed};
use super::Shape;
use super::folded::Folded;
use crate::model::{StringId, Unit};
use crate::query::{FunctionKind, Query, abbreviated_apart};
use crate::text::{grouped, printable, shortened};

const SCRIPT: &str = include_str!("../../../viewer/svg-script.js");
const STYLE: &str = include_str!("../../../viewer/svg-style.css");

/// A box shows only the start of its name, which in a longer one than this is all type arguments.
const LONGEST_NAME: usize = 160;
const ABBREVIATION_CHARS: usize = 80;

// In pixels.
const ROW: u32 = 16;
const MARGIN: usize = 8;
const CHAR_WIDTH: f64 = 7.25;
/// Names are cut for a window this wide, until the script has measured the real one.
const USUAL_WIDTH: f64 = 1200.0;

pub fn write_profile(query: &mut Query, shape: Shape, out: &mut dyn Write) -> io::Result<()> {
    let counted = query.counted_for(query.measures.weight_of_tree(shape.weight));
    write(&Folded::of(query, shape, counted), &Captions::of(query, counted), out)
}

pub fn write(folded: &Folded, captions: &Captions, out: &mut dyn Write) -> io::Result<()> {
    let Layout { frames, too_thin } = Layout::of(folded);
    if frames[0].total.width == 0 {
        return out.write_all(NO_SAMPLES.as_bytes());
    }
    let graph = Graph::new(folded, &frames, &captions.unit);
    let top = ROW * (5 + u32::from(captions.note.is_some()));
    let height = top + ROW * (frames[frames.len() - 1].depth + 2);
    writeln!(
        out,
        r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{height}">
<style>{STYLE}</style>
<rect class="paper" width="100%" height="100%"/>
<svg id="frames" x="0.5%" y="{top}" width="99%">"#
    )?;
    frames.iter().try_for_each(|frame| graph.write_frame(frame, out))?;
    writeln!(out, r#"</svg><metadata id="whole-names">"#)?;
    for (&label, short) in &graph.abbreviations {
        let whole = partial_escape(folded.label(label).0);
        writeln!(out, r#"<desc data-shown="{}">{whole}</desc>"#, escape(short))?;
    }
    writeln!(out, r#"</metadata><metadata id="too-thin">"#)?;
    for (label, width) in too_thin {
        let name = partial_escape(folded.label(label).0);
        writeln!(out, r#"<desc data-width="{width}">{name}</desc>"#)?;
    }
    writeln!(out, "</metadata>")?;
    write_header(captions, frames.iter().map(|it| graph.paint(it).0).collect(), top, out)?;
    writeln!(out, r#"<script type="text/javascript"><![CDATA[{SCRIPT}]]></script></svg>"#)
}

/// It comes after the frames, since the script keeps it over them as the window scrolls.
fn write_header(
    captions: &Captions,
    legend: BTreeSet<Hue>,
    height: u32,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, r#"<g id="header"><rect class="paper" width="100%" height="{height}"/>"#)?;
    let lines = [("title", &captions.title), ("subtitle", &captions.subtitle)].into_iter();
    let mut y = 4;
    for (id, text) in lines.chain(captions.note.iter().map(|note| ("note", note))) {
        y += ROW;
        let text = partial_escape(printable(text));
        writeln!(out, r#"<text id="{id}" x="{MARGIN}" y="{y}">{text}</text>"#)?;
    }
    let (mut x, y) = (MARGIN, y + ROW + 2);
    writeln!(out, r#"<g id="legend">"#)?;
    for hue in legend {
        let (fill, meaning) = (hue.colour(SHADES / 2), hue.meaning());
        write!(out, r#"<rect x="{x}" y="{}" width="11" height="11" fill="{fill}"/>"#, y - 10)?;
        writeln!(out, r#"<text x="{}" y="{y}">{meaning}</text>"#, x + 15)?;
        x += 30 + (meaning.len() as f64 * CHAR_WIDTH) as usize;
    }
    writeln!(
        out,
        r#"</g><text id="details" x="{MARGIN}" y="{}"></text>
<text id="matched" x="99.5%" y="{y}"></text>
<text id="unzoom" class="button absent" x="99.5%" dx="-130" y="20">Reset zoom</text>
<text id="search" class="button" x="99.5%" y="20">Search (Ctrl-F)</text></g>"#,
        y + ROW + 2
    )
}

struct Graph<'a> {
    folded: &'a Folded,
    abbreviations: BTreeMap<StringId, String>,
    whole: f64,
    largest_change: u64,
    unit: String,
}

impl<'a> Graph<'a> {
    fn new(folded: &'a Folded, frames: &[Placed], unit: &str) -> Self {
        let is_long = |&label: &StringId| matches!(folded.label(label), (name, FunctionKind::Code(_)) if name.len() > LONGEST_NAME);
        let long = BTreeSet::from_iter(frames.iter().filter_map(|it| it.label).filter(is_long));
        let names = Vec::from_iter(long.iter().map(|&label| folded.label(label).0));
        let changes = frames.iter().map(|it| it.own.width.abs_diff(it.own.before));
        Self {
            folded,
            abbreviations: long
                .into_iter()
                .zip(abbreviated_apart(&names, ABBREVIATION_CHARS))
                .collect(),
            whole: frames[0].total.width as f64,
            largest_change: changes.max().unwrap_or(0).max(1),
            // A name ends at the last ` (` of its tooltip.
            unit: partial_escape(printable(unit)).replace('(', "[").replace(')', "]"),
        }
    }

    fn paint(&self, frame: &Placed) -> (Hue, u8) {
        if self.folded.is_comparison {
            let (before, after) = (frame.own.before, frame.own.width);
            let hue = [Hue::Less, Hue::Same, Hue::More][(after.cmp(&before) as i8 + 1) as usize];
            let strength = after.abs_diff(before) as f64 / self.largest_change as f64;
            return (hue, (strength * f64::from(SHADES - 1)) as u8);
        }
        let label = frame.label.map(|label| self.folded.label(label));
        label.map_or((Hue::Label, 0), |(name, kind)| (Hue::of(kind, name), shade_of(name)))
    }

    fn amount(&self, count: u64) -> String {
        match self.folded.has_fractions {
            true => grouped(count / 1_000_000) + &Unit::fraction(count),
            false => grouped(count),
        }
    }

    fn write_frame(&self, frame: &Placed, out: &mut dyn Write) -> io::Result<()> {
        let &Placed { label, depth, start, total, .. } = frame;
        let name = label.map_or("all", |label| {
            self.abbreviations.get(&label).map_or(self.folded.label(label).0, String::as_str)
        });
        let [x, share] = [start, total.width].map(|it| 100.0 * it as f64 / self.whole);
        let (y, (hue, shade)) = (depth * ROW, self.paint(frame));
        let before = match self.folded.is_comparison {
            true => format!("; {} before", self.amount(total.before)),
            false => String::new(),
        };
        write!(
            out,
            r#"<g data-start="{start}" data-width="{}"><title>{} ({} {}, {share:.2}%{before})</title><rect x="{x:.4}%" y="{y}" width="{share:.4}%" height="15" fill="{}"/>"#,
            total.width,
            partial_escape(name),
            self.amount(total.width),
            self.unit,
            hue.colour(shade)
        )?;
        if let chars @ 4.. = (share / 100.0 * USUAL_WIDTH / CHAR_WIDTH) as usize {
            let text = partial_escape(shortened(name, chars - 2));
            write!(out, r#"<text x="{x:.4}%" dx="3" y="{}">{text}</text>"#, y + 11)?;
        }
        writeln!(out, "</g>")
    }
}

const NO_SAMPLES: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="80">
<text x="50%" y="44" text-anchor="middle" font-family="monospace" font-size="14">No samples: the target did not run while it was recorded, or the filters leave nothing.</text>
</svg>
"#;
