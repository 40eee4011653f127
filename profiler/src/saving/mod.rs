//! Puts outputs on disk, with the rights of the user who asked and without losing what was there.

mod appender;
mod destination;
mod stream;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

pub use self::appender::{Appender, partial_path};
use self::destination::Destination;
use self::stream::STANDARD_OUTPUT;
pub use self::stream::{notice_signal, status_of_giving_up};
use crate::output::{Format, Shape};
use crate::query::{Query, ShowOptions};
use crate::system::credentials::Credentials;

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("cannot write {}: unknown ending; use {endings}, or give --format", path.display())]
    UnknownEnding { path: PathBuf, endings: String },
    #[error("cannot write {}: this command writes only {endings}", path.display())]
    UnsupportedFormat { path: PathBuf, endings: String },
    #[error("cannot write a binary format to a terminal: redirect standard output")]
    BinaryToTerminal,
    #[error("cannot write two outputs to standard output")]
    StandardOutputTwice,
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

/// A file that is known to be writable.
pub struct Output {
    pub format: Format,
    pub path: PathBuf,
    destination: Destination,
    has_earlier: bool,
}

impl Output {
    /// Checks everything that can be checked before there is a profile to lose. `named` is the
    /// format for a path whose ending names none of `formats`.
    pub fn prepare(
        path: &Path,
        formats: &[Format],
        named: Option<Format>,
        owner: Option<&Credentials>,
    ) -> Result<Self, OutputError> {
        let (name, is_standard) =
            (path.to_string_lossy().to_ascii_lowercase(), path == Path::new(STANDARD_OUTPUT));
        let endings = formats.iter().map(|it| it.ending()).collect::<Vec<_>>().join(", ");
        let by_ending = formats.iter().copied().find(|format| name.ends_with(format.ending()));
        let Some(format) = by_ending.or(named).or(is_standard.then_some(Format::Folded)) else {
            return Err(OutputError::UnknownEnding { path: path.into(), endings });
        };
        if !formats.contains(&format) {
            return Err(OutputError::UnsupportedFormat { path: path.into(), endings });
        } else if is_standard && format.is_binary() && io::stdout().is_terminal() {
            return Err(OutputError::BinaryToTerminal);
        }
        let destination = Destination::check(path, owner)
            .map_err(|cause| OutputError::Write { path: path.into(), cause })?;
        let has_earlier =
            !destination.is_stream && destination.path.metadata().is_ok_and(|it| it.len() > 0);
        Ok(Self { format, destination, has_earlier, path: path.into() })
    }

    pub fn is_standard_output(&self) -> bool {
        self.path == Path::new(STANDARD_OUTPUT)
    }

    /// A pipe can keep rprof waiting, so files are written first.
    pub fn is_stream(&self) -> bool {
        self.destination.is_stream
    }

    /// Whether writing it would replace a file that was there before this run.
    pub fn replaces_earlier(&self) -> bool {
        self.has_earlier && self.destination.path.exists()
    }

    pub fn write(
        &self,
        query: &mut Query,
        shape: Shape,
        frames: &ShowOptions,
    ) -> Result<(), OutputError> {
        query.show(self.format.show(frames));
        self.replace_with(|out| self.format.write(query, shape, out))
    }

    pub fn replace_with(
        &self,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<(), OutputError> {
        self.destination.replace_with(contents).map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: io::Error) -> OutputError {
        OutputError::Write { path: self.path.clone(), cause }
    }
}
