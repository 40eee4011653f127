//! Puts outputs on disk, with the rights of the user who asked and without losing what was there.

mod appender;
mod destination;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub use self::appender::{Appender, partial_path};
use self::destination::Destination;
use crate::credentials::Credentials;
use crate::output::{Format, Shape};
use crate::query::Query;

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("cannot write {}: unknown ending; use {endings}", path.display())]
    UnknownEnding { path: PathBuf, endings: String },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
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
