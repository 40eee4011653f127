//! Writes a profile in the format that a file's ending asks for.

mod chrome_trace;
pub mod diff;
mod folded;
pub mod page;
pub mod pprof;
pub mod remotery;
pub mod report;
pub mod summary;
mod svg;

use std::io::{self, Write};

use self::folded::Folded;
use crate::query::{Group, Query, Weight};
use crate::recording;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Svg,
    Folded,
    Recording,
    Pprof,
    ChromeTrace,
    Remotery,
    Page,
}

impl Format {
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
                Folded::of(query, shape, shape.weight.unwrap_or(Weight::Cpu)).write(out)
            }
            Self::Recording => recording::write(query.profile, out),
            Self::Pprof => pprof::write(query, out),
            Self::ChromeTrace => chrome_trace::write(query, out),
            Self::Remotery => remotery::write(query, out),
            Self::Page => page::write(query, out),
        }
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
    /// Folded stacks count samples by default, and flame graphs show all that was recorded.
    pub weight: Option<Weight>,
}
