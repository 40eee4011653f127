//! Where the commands' results go: files, and standard output.

use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use textwrap::{Options, WordSplitter};
use tracing::{info, warn};

use crate::order::SortRows;
use crate::output::Format;
use crate::saving::{Output, OutputError};
use crate::system::credentials::Credentials;

/// Under sudo, the files are the caller's. Streams come last.
pub fn prepare(
    paths: &[PathBuf],
    formats: &[Format],
    named: Option<Format>,
) -> Result<Vec<Output>, OutputError> {
    let owner = Credentials::of_sudo_caller();
    let prepare = |path: &PathBuf| Output::prepare(path, formats, named, owner.as_ref());
    let mut outputs = paths.iter().map(prepare).collect::<Result<Vec<_>, _>>()?;
    if outputs.iter().filter(|it| it.is_standard_output()).count() > 1 {
        return Err(OutputError::StandardOutputTwice);
    }
    outputs.sort_rows_by_key(Output::is_stream);
    Ok(outputs)
}

/// Says how each output went. Returns whether all were written.
pub fn announce<'a>(results: impl Iterator<Item = (&'a Output, Result<(), OutputError>)>) -> bool {
    let mut all_written = true;
    for (output, result) in results {
        all_written &= result.is_ok();
        match result {
            Ok(()) if output.is_standard_output() => {}
            Ok(()) => info!("Wrote {}", output.path.display()),
            Err(error) => warn!("{error}"),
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

/// How wide tables may be. In a pipe or a file they have no limit, unless `COLUMNS` sets one.
pub fn width_of(stream: impl AsFd) -> Option<usize> {
    let of_terminal = rustix::termios::tcgetwinsize(stream).ok().map(|size| size.ws_col.into());
    let asked = std::env::var("COLUMNS").ok().and_then(|it| it.parse().ok());
    [of_terminal, asked].into_iter().flatten().find(|&width| width > 0)
}

/// Breaks the sentences among some tables between their words, where a terminal would not.
pub fn wrapped(
    width: Option<usize>,
    out: &mut dyn Write,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let Some(width) = width else { return contents(out) };
    let mut text = Vec::new();
    contents(&mut text)?;
    let options = Options::new(width).word_splitter(WordSplitter::NoHyphenation).break_words(false);
    out.write_all(textwrap::fill(&String::from_utf8_lossy(&text), options).as_bytes())
}
