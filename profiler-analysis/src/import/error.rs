//! Why a file could not be read.

use std::io;
use std::path::PathBuf;

use crate::recording::RecordingError;

const READABLE: &str = "rprof reads .rprof, folded stacks, perf.data, perf script text, pprof, .cpuprofile, speedscope and .rbin";

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}: {cause}", path.display())]
pub struct ImportError {
    pub path: PathBuf,
    pub cause: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("it holds no stacks")]
    NoStacks,
    /// A file that people will try, with what to do about it.
    #[error("{0}")]
    OtherFormat(&'static str),
    #[error("line {line}: {cause}")]
    Line { line: u64, cause: LineError },
    #[error("it has no event `{asked}`, only {present}")]
    NoSuchEvent { asked: String, present: String },
    #[error(transparent)]
    Limit(#[from] Limit),
    #[error("as pprof: {0}")]
    Pprof(#[from] PprofError),
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error(transparent)]
    Rbin(#[from] rprof_remotery::FileError),
    #[error("it is a directory with no recordings of `rprof agent`")]
    EmptyFolder,
    #[error("it has nothing for that time; its recordings are from {} to {}", .0[0], .0[1])]
    OutsideFolder([String; 2]),
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("binary data; {READABLE}")]
    Binary,
    #[error(
        "`{0}` is neither a folded stack, which ends in a count, nor a perf script sample with \
         its comm, tid and event"
    )]
    NotFolded(String),
    #[error("`{0}` is neither the header of a perf script sample nor a frame")]
    NotPerfScript(String),
    #[error("the count `{0}` is not a number from 0 to 2^64")]
    BadCount(String),
    #[error(
        "it has one count, and the lines before it have two; `--event count` reads only the last \
         number of each line"
    )]
    OneCountOfTwo,
    #[error(transparent)]
    Limit(#[from] Limit),
}

#[derive(Debug, thiserror::Error)]
pub enum PprofError {
    #[error(transparent)]
    Decode(#[from] prost::DecodeError),
    #[error("no {0} {1}")]
    Undefined(&'static str, i128),
    #[error("it has no sample types")]
    NoSampleTypes,
    #[error("no sample type `{asked}`, only {present}")]
    NoSuchSampleType { asked: String, present: String },
    #[error("{values} values for {types} sample types")]
    ValueCount { values: usize, types: usize },
    #[error("a negative value, as in a differential profile")]
    NegativeValue,
    #[error("location {0} has more than the limit of 1,024 inlined frames")]
    TooManyInlined(u64),
    #[error("sample {number}: {cause}")]
    InSample { number: u64, cause: Box<PprofError> },
    #[error(transparent)]
    Limit(#[from] Limit),
}

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("as JSON: {0}")]
    Syntax(#[from] serde_json::Error),
    #[error("it is JSON of another kind; {READABLE}")]
    OtherKind,
    #[error("`{0}` is missing, or is not what the format has there")]
    Field(&'static str),
    #[error("there is no {0} {1}")]
    Undefined(&'static str, String),
    #[error("node {0} is among its own callers")]
    Circle(i64),
    #[error("event {0} closes a frame that is not open")]
    NotOpen(usize),
    #[error("its profiles are in different units")]
    MixedUnits,
}

/// `docs/formats.md` lists these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("a stack is deeper than the limit of 1,000,000 frames")]
    Depth,
    #[error("a name is longer than the limit of 64 KiB")]
    Name,
    #[error("a module's path is longer than the limit of 4 KiB")]
    Path,
    #[error("the call tree is larger than the limit of 100,000,000 nodes")]
    StackNodes,
    #[error("the counts add up to more than the limit of 2^63")]
    Sum,
    #[error("it is longer than the limit of 64 MiB")]
    Line,
    #[error("the text is longer than the limit of 32 GiB")]
    Text,
    #[error("it is larger than the limit of 256 MiB for pprof")]
    Pprof,
    #[error("it is larger than the limit of 256 MiB for JSON")]
    Json,
    #[error("decoded, it is larger than the limit of 4 GiB for pprof")]
    DecodedPprof,
}
