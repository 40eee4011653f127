//! Opens a profile in any format that rprof reads, recognised by content.

mod builder;
mod folded;
mod folder;
mod lines;
mod perf_script;
mod pprof;
mod rbin;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;

use self::lines::Lines;
use crate::model::{Period, Profile};
use crate::recording::{self, RecordingError};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which of a file's several events or sample types to read.
    pub event: Option<String>,
    /// The rate at which a file that has only counts was sampled.
    pub frequency: Option<u32>,
}

pub struct Loaded {
    pub profile: Profile,
    /// What the reader should know about what was and was not read.
    pub notices: Vec<String>,
    /// The end of a recording is missing.
    pub is_cut_short: bool,
}

impl Loaded {
    fn whole(profile: Profile, notice: Option<String>) -> Self {
        Self { profile, notices: notice.into_iter().collect(), is_cut_short: false }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct ImportError {
    path: PathBuf,
    cause: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("line {line}: {cause}")]
    Line { line: u64, cause: String },
    #[error("{0}")]
    Whole(String),
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Only the part that `period` needs is read. Returns that as it applies to the part.
pub fn load_folder(path: &Path, period: Period) -> Result<(Loaded, Period), ImportError> {
    folder::read(path, period).map_err(|cause| ImportError { path: path.into(), cause })
}

/// `-` is standard input.
pub fn load(path: &Path, options: &Options) -> Result<Loaded, ImportError> {
    let open = || -> Result<Loaded, Problem> {
        if path == Path::new("-") {
            return read(Box::new(io::stdin()), options);
        }
        read(Box::new(File::open(path)?), options)
    };
    let mut loaded = open().map_err(|cause| ImportError { path: path.into(), cause })?;
    if loaded.profile.info.target.is_empty() {
        loaded.profile.info.target = path.file_name().unwrap_or_default().to_string_lossy().into();
    }
    Ok(loaded)
}

pub fn read(input: Box<dyn Read + '_>, options: &Options) -> Result<Loaded, Problem> {
    let (mut start, mut input) = peek(input)?;
    if start.starts_with(b"\x1f\x8b") {
        (start, input) = peek(Box::new(MultiGzDecoder::new(input)))?;
    }
    if start.starts_with(recording::MAGIC) {
        let (profile, ending) = recording::read(&mut input)?;
        let seconds = profile.duration().seconds();
        let notice =
            |ending| format!("the recording is {ending}; its first {seconds:.1} s are intact");
        return Ok(Loaded {
            is_cut_short: ending.is_some(),
            ..Loaded::whole(profile, ending.map(notice))
        });
    }
    if start.starts_with(rprof_remotery::MAGIC) {
        return rbin::read(&mut input);
    }
    if let Some(advice) = recognise_other(&start) {
        return Err(Problem::Whole(advice.into()));
    }
    if pprof::is_plausible(&start) {
        return pprof::read(&mut input, options);
    }

    let mut lines = Lines::new(input)?;
    match lines.peek()? {
        None => Err(Problem::Whole("it holds no stacks".into())),
        Some(first) if perf_script::is_header(first) || first.contains(perf_script::SIDE_BAND) => {
            perf_script::read(lines, options)
        }
        Some(_) => folded::read(lines, options),
    }
}

fn peek<'a>(mut input: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn BufRead + 'a>)> {
    let mut start = Vec::new();
    input.by_ref().take(512).read_to_end(&mut start)?;
    let whole = Cursor::new(start.clone()).chain(input);
    Ok((start, Box::new(BufReader::with_capacity(1 << 16, whole))))
}

/// Files that people will try.
fn recognise_other(start: &[u8]) -> Option<&'static str> {
    const KNOWN: [(&[u8], &str); 8] = [
        (b"PERFILE2", "it is perf's binary data; convert it with `perf script > FILE`"),
        (b"RPROF\n\x1a", "it is a recording that was damaged by being copied as text"),
        (b"RPROF\r\r\n", "it is a recording that was damaged by being copied as text"),
        (b"\x7fELF", "it is a program, not a profile"),
        (b"<?xml", "it is a picture or other XML; give the recording that it was made from"),
        (
            b"{\"",
            "it is JSON; rprof reads .rprof, folded stacks, perf script text, pprof and .rbin",
        ),
        (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; decompress it first"),
        (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    ];
    KNOWN.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, advice)| *advice)
}
