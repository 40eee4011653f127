//! Where the commands' results go: files, and standard output.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{complain, say};
use crate::credentials::Credentials;
use crate::output::Format;
use crate::saving::{Output, OutputError};

/// Under sudo, the files are the caller's.
pub fn prepare(paths: &[PathBuf], formats: &[Format]) -> Result<Vec<Output>, OutputError> {
    let owner = Credentials::of_sudo_caller();
    paths.iter().map(|path| Output::prepare(path, formats, owner.as_ref())).collect()
}

/// Says how each output went. Returns whether all were written.
pub fn announce<'a>(results: impl Iterator<Item = (&'a Output, Result<(), OutputError>)>) -> bool {
    let mut all_written = true;
    for (output, result) in results {
        all_written &= result.is_ok();
        match result {
            Ok(()) => say(format_args!("Wrote {}", output.path.display())),
            Err(error) => complain(error),
        }
    }
    all_written
}

/// A reader that has seen enough, as `head` has, is no failure.
pub fn print(contents: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match contents(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}
