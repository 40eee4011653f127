//! Writes a profile in the format that a file's ending asks for.

pub mod advice;
mod chrome_trace;
pub mod closing;
pub mod diff;
mod folded;
pub mod listing;
mod memory;
pub mod otlp;
pub mod page;
pub mod pprof;
pub mod remotery;
pub mod report;
pub mod summary;
mod svg;

use std::io::{self, Write};

use self::folded::Folded;
use crate::model::Measure;
use crate::query::{Group, Query, Show, ShowOptions};
use crate::recording;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Svg,
    Folded,
    #[value(name = "rprof")]
    Recording,
    Pprof,
    #[value(name = "trace")]
    ChromeTrace,
    #[value(name = "rbin")]
    Remotery,
    #[value(name = "html")]
    Page,
}

impl Format {
    /// Whether it says when each sample was taken.
    pub fn has_times(self) -> bool {
        !matches!(self, Self::Svg | Self::Folded | Self::Pprof)
    }

    pub const ALL: &[Self] = &[
        Self::Svg,
        Self::Folded,
        Self::Recording,
        Self::Pprof,
        Self::ChromeTrace,
        Self::Remotery,
        Self::Page,
    ];

    pub fn write(self, query: &mut Query, shape: Shape, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Svg => svg::write_profile(query, shape, out),
            Self::Folded => {
                let counted = query.counted_for(query.measures.weight(shape.weight));
                Folded::of(query, shape, counted).write(out)
            }
            Self::Recording => recording::write(query.profile, out),
            Self::Pprof => pprof::write(query, out),
            Self::ChromeTrace => chrome_trace::write(query, out),
            Self::Remotery => remotery::write(query, out),
            Self::Page => page::write(query, out),
        }
    }

    /// What it shows, of what was asked for. A recording always has everything.
    pub fn show(self, options: &ShowOptions) -> Show {
        match self {
            Self::Svg | Self::Page => options.for_people(),
            Self::Recording => Show::default(),
            Self::Folded | Self::Pprof | Self::ChromeTrace | Self::Remotery => {
                options.for_programs()
            }
        }
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Self::Recording | Self::Pprof | Self::Remotery)
    }

    pub fn ending(self) -> &'static str {
        match self {
            Self::Svg => ".svg",
            Self::Folded => ".folded",
            Self::Recording => ".rprof",
            Self::Pprof => ".pb.gz",
            Self::ChromeTrace => ".trace.json",
            Self::Remotery => ".rbin",
            Self::Page => ".html",
        }
    }
}

/// How stacks are laid out in a flame graph or a folded file.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub threads: bool,
    pub reverse: bool,
    pub by: Group,
    /// By default folded stacks go by the profile's main measure, and flame graphs show blocked time too.
    pub weight: Option<Measure>,
}
