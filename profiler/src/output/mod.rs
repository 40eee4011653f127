//! Writes a profile in the format that a file's ending asks for.

mod destination;
mod folded;
pub mod summary;
mod svg;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::destination::Destination;
use crate::credentials::Credentials;
use crate::model::Profile;
use crate::query::{CallTree, Functions};

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("cannot write {}: unknown ending; use {}", .0.display(), Format::endings())]
    UnknownEnding(PathBuf),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Svg,
    Folded,
}

impl Format {
    const BY_ENDING: [(&str, Self); 2] = [(".svg", Self::Svg), (".folded", Self::Folded)];

    fn of(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_ascii_lowercase();
        Self::BY_ENDING.iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, it)| *it)
    }

    fn endings() -> String {
        Self::BY_ENDING.map(|(ending, _)| ending).join(" or ")
    }
}

/// What the outputs draw from.
pub struct Subject<'a> {
    pub profile: &'a Profile,
    pub tree: &'a CallTree,
    pub functions: &'a Functions,
}

/// A file that is known to be writable.
pub struct Output {
    format: Format,
    destination: Destination,
    pub path: PathBuf,
}

impl Output {
    /// Checks everything that can be checked before there is a profile to lose.
    pub fn prepare(path: &Path, owner: Option<&Credentials>) -> Result<Self, OutputError> {
        let format = Format::of(path).ok_or_else(|| OutputError::UnknownEnding(path.into()))?;
        let destination = Destination::check(path, owner)
            .map_err(|cause| OutputError::Write { path: path.into(), cause })?;
        Ok(Self { format, destination, path: path.into() })
    }

    pub fn write(&self, subject: &Subject) -> Result<(), OutputError> {
        let contents = |out: &mut dyn Write| match self.format {
            Format::Svg => svg::write(subject, out),
            Format::Folded => folded::write(subject, out),
        };
        let written = self.destination.replace_with(contents);
        written.map_err(|cause| OutputError::Write { path: self.path.clone(), cause })
    }
}
