//! Writes a profile in the format that a file's ending asks for.

mod appender;
mod chrome_trace;
mod destination;
pub mod diff;
mod folded;
pub mod page;
pub mod pprof;
pub mod remotery;
pub mod report;
pub mod summary;
mod svg;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use self::appender::{Appender, partial_path};
use self::destination::Destination;
use self::folded::Folded;
use crate::credentials::Credentials;
use crate::query::{Group, Query, Weight};
use crate::recording;

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("cannot write {}: unknown ending; use {endings}", path.display())]
    UnknownEnding { path: PathBuf, endings: String },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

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

    fn ending(self) -> &'static str {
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

/// A file that is known to be writable.
pub struct Output {
    pub format: Format,
    pub path: PathBuf,
    destination: Destination,
}

impl Output {
    /// Checks everything that can be checked before there is a profile to lose.
    pub fn prepare(
        path: &Path,
        formats: &[Format],
        owner: Option<&Credentials>,
    ) -> Result<Self, OutputError> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        let Some(&format) = formats.iter().find(|format| name.ends_with(format.ending())) else {
            let endings = formats.iter().map(|it| it.ending()).collect::<Vec<_>>().join(", ");
            return Err(OutputError::UnknownEnding { path: path.into(), endings });
        };
        let destination = Destination::check(path, owner)
            .map_err(|cause| OutputError::Write { path: path.into(), cause })?;
        Ok(Self { format, destination, path: path.into() })
    }

    pub fn write(&self, query: &mut Query, shape: Shape) -> Result<(), OutputError> {
        self.replace_with(|out| self.format.write(query, shape, out))
    }

    fn replace_with(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<(), OutputError> {
        self.destination.replace_with(contents).map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: io::Error) -> OutputError {
        OutputError::Write { path: self.path.clone(), cause }
    }
}
