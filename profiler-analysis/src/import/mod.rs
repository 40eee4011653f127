//! Opens a profile in any format that rprof reads, recognised by content.

mod builder;
mod error;
mod folded;
mod folder;
mod json;
mod lines;
pub mod perf_events;
mod perf_script;
mod pprof;
mod rbin;
mod strays;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

pub use self::error::{ImportError, JsonError, Limit, LineError, PprofError, Problem};
pub use self::folder::{Archive, Follower};
use self::lines::Lines;
use crate::model::{Period, Profile, Samples};
use crate::recording;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Which of a file's several events or sample types to read.
    pub event: Option<String>,
    /// The rate at which a file that has only counts was sampled.
    pub frequency: Option<u32>,
}

pub struct Loaded {
    /// What could not be read is in its [`crate::model::RunInfo::flaws`].
    pub profile: Profile,
    /// The choices that were made in reading it.
    pub notices: Vec<String>,
}

impl Loaded {
    fn new(profile: Profile, notice: Option<String>) -> Self {
        Self { profile, notices: notice.into_iter().collect() }
    }
}

/// Reads the files that `period` needs, and returns what of that period is still to be applied.
/// Far more of a folder fits in memory if its samples may be summed. Then `cut` narrows each file to
/// a long period first, and says whether the file has any of it.
pub fn load_folder(
    path: &Path,
    period: Period,
    samples: Samples,
    cut: impl Fn(&mut Profile, Period) -> bool,
) -> Result<(Loaded, Period), ImportError> {
    folder::read(path, period, samples, cut)
        .map_err(|cause| ImportError { path: path.into(), cause })
}

/// `-` is standard input.
pub fn load(path: &Path, options: &Options) -> Result<Loaded, ImportError> {
    load_with(path, options, Samples::Timed, refuse_perf_data)
}

/// `perf_data` reads perf's own format, which takes an unwinder and the machine's files.
pub fn load_with(
    path: &Path,
    options: &Options,
    samples: Samples,
    perf_data: impl FnOnce(&mut dyn Read) -> Result<Loaded, Problem>,
) -> Result<Loaded, ImportError> {
    let open = || -> Result<Loaded, Problem> {
        if path == Path::new("-") {
            return read_with(Box::new(io::stdin()), options, samples, perf_data);
        }
        read_with(Box::new(File::open(path)?), options, samples, perf_data)
    };
    let mut loaded = open().map_err(|cause| ImportError { path: path.into(), cause })?;
    if loaded.profile.info.target.is_empty() {
        loaded.profile.info.target = path.file_name().unwrap_or_default().to_string_lossy().into();
    }
    Ok(loaded)
}

fn refuse_perf_data(_: &mut dyn Read) -> Result<Loaded, Problem> {
    Err(Problem::OtherFormat("it is perf's binary data, which cannot be read here"))
}

pub fn read(input: Box<dyn Read + '_>, options: &Options) -> Result<Loaded, Problem> {
    read_with(input, options, Samples::Timed, refuse_perf_data)
}

fn read_with(
    input: Box<dyn Read + '_>,
    options: &Options,
    samples: Samples,
    perf_data: impl FnOnce(&mut dyn Read) -> Result<Loaded, Problem>,
) -> Result<Loaded, Problem> {
    let (mut start, mut input) = peek(input)?;
    if start.starts_with(b"\x1f\x8b") {
        (start, input) = peek(Box::new(MultiGzDecoder::new(input)))?;
    }
    if start.starts_with(recording::MAGIC) {
        let (mut profile, ending) = recording::read_as(&mut input, samples)?;
        if let Some(ending) = ending {
            let seconds = profile.duration().seconds();
            let flaw = format!("the recording is {ending}; its first {seconds:.1} s are intact");
            profile.info.flaws.push(flaw);
            profile.info.is_cut_short = true;
        }
        return Ok(Loaded::new(profile, None));
    }
    if start.starts_with(rprof_remotery::MAGIC) {
        return rbin::read(&mut input);
    }
    if start.starts_with(b"PERFILE2") {
        return perf_data(&mut input);
    }
    if json::is_object(&start) {
        return json::read(&mut input, options);
    }
    if let Some(advice) = recognise_other(&start) {
        return Err(Problem::OtherFormat(advice));
    }
    if pprof::is_plausible(&start) {
        return pprof::read(&mut input, options);
    }

    let lines = Lines::new(input)?;
    if lines.first().next().is_none() {
        Err(Problem::NoStacks)
    } else if is_perf_script(&lines) {
        perf_script::read(lines, options)
    } else {
        folded::read(lines, options)
    }
}

/// By the first line that is surely of one format, since warnings may come before it.
fn is_perf_script(lines: &Lines) -> bool {
    let verdict = |line| match () {
        () if perf_script::is_timed_header(line) || perf_script::is_side_band(line) => Some(true),
        () => folded::is_surely_stack(line).then_some(false),
    };
    let sure = lines.first().find_map(verdict);
    sure.unwrap_or_else(|| lines.first().any(perf_script::is_header))
}

fn peek<'a>(mut input: Box<dyn Read + 'a>) -> io::Result<(Vec<u8>, Box<dyn BufRead + 'a>)> {
    let mut start = Vec::new();
    input.by_ref().take(512).read_to_end(&mut start)?;
    let whole = Cursor::new(start.clone()).chain(input);
    Ok((start, Box::new(BufReader::with_capacity(1 << 16, whole))))
}

/// Files that people will try.
fn recognise_other(start: &[u8]) -> Option<&'static str> {
    const KNOWN: [(&[u8], &str); 7] = [
        (
            b"2ELIFREP",
            "it is perf's data from a big-endian machine; give what `perf script` prints of it",
        ),
        (b"RPROF\n\x1a", "it is a recording that was damaged by being copied as text"),
        (b"RPROF\r\r\n", "it is a recording that was damaged by being copied as text"),
        (b"\x7fELF", "it is a program, not a profile"),
        (b"<?xml", "it is a picture or other XML; give the recording that it was made from"),
        (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; decompress it first"),
        (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    ];
    KNOWN.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, advice)| *advice)
}
