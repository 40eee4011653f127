//! The payloads, as Protocol Buffers messages. Events are stored as columns, which compress well.
//!
//! Ids count from 0 in order of definition. An optional id is stored plus one, with 0 for none.
//! Tags and the meaning of values never change; new fields may be added.

use prost::Message;

use crate::model::Measure;

#[derive(Message)]
pub struct Info {
    #[prost(string, tag = "1")]
    pub target: String,
    #[prost(string, tag = "2")]
    pub engine: String,
    #[prost(uint32, tag = "3")]
    pub frequency: u32,
    #[prost(uint64, tag = "4")]
    pub start: u64,
    #[prost(uint64, tag = "5")]
    pub unix_start: u64,
    #[prost(bool, tag = "6")]
    pub has_cpu_time: bool,
    #[prost(bool, tag = "7")]
    pub has_off_cpu: bool,
    #[prost(bool, tag = "8")]
    pub is_fixed_length: bool,
    #[prost(string, tag = "9")]
    pub event: String,
    #[prost(uint64, optional, tag = "10")]
    pub time_limit: Option<u64>,
    /// Optional.
    #[prost(uint32, tag = "11")]
    pub gpu_idle: u32,
    /// Optional.
    #[prost(bool, tag = "12")]
    pub has_parts_of_processes: bool,
    /// Without it, the two flags and the event say what was measured.
    #[prost(message, optional, tag = "13")]
    pub measures: Option<Measures>,
    #[prost(uint64, tag = "14")]
    pub skipped: u64,
    #[prost(uint64, optional, tag = "15")]
    pub range_end: Option<u64>,
    #[prost(uint64, tag = "16")]
    pub samples_left_out: u64,
    #[prost(bool, tag = "17")]
    pub is_cut_short: bool,
    #[prost(string, repeated, tag = "18")]
    pub flaws: Vec<String>,
}

/// Measures go by their names, as `--weight` spells them.
#[derive(Message)]
pub struct Measures {
    #[prost(string, repeated, tag = "1")]
    pub present: Vec<String>,
    #[prost(string, tag = "2")]
    pub main: String,
    #[prost(message, optional, tag = "3")]
    pub foreign: Option<ForeignMeasure>,
    #[prost(uint64, tag = "4")]
    pub bytes_per_sample: u64,
}

#[derive(Message)]
pub struct ForeignMeasure {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub unit: String,
    #[prost(bool, tag = "3")]
    pub is_sampled: bool,
}

/// Of [`Definitions::strings`].
pub const STRINGS_TAG: u32 = 1;

/// Additions to the tables, applied in the order of the fields.
#[derive(Message)]
pub struct Definitions {
    #[prost(string, repeated, tag = "1")]
    pub strings: Vec<String>,
    #[prost(message, repeated, tag = "2")]
    pub modules: Vec<Module>,
    #[prost(message, repeated, tag = "3")]
    pub frames: Vec<Frame>,
    /// For each new stack, its id less its caller's; 0 if it has none.
    #[prost(uint32, repeated, tag = "4")]
    pub stack_callers: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")]
    pub stack_frames: Vec<u32>,
    #[prost(message, repeated, tag = "6")]
    pub tracks: Vec<Track>,
    #[prost(message, repeated, tag = "7")]
    pub names: Vec<Names>,
    /// outer (optional), name
    #[prost(message, repeated, tag = "8")]
    pub marks: Vec<Column>,
    /// previous (optional), key (optional), is text, the integer or the text's id
    #[prost(message, repeated, tag = "9")]
    pub tags: Vec<Column>,
    /// group, pid, name, unit (optional), kind, owner
    #[prost(message, repeated, tag = "10")]
    pub series: Vec<Column>,
}

#[derive(Message)]
pub struct Module {
    #[prost(string, tag = "1")]
    pub path: String,
    #[prost(bytes = "vec", tag = "2")]
    pub build_id: Vec<u8>,
    #[prost(fixed64, tag = "3")]
    pub fingerprint: u64,
    #[prost(uint64, optional, tag = "4")]
    pub address_shift: Option<u64>,
    #[prost(string, tag = "5")]
    pub language: String,
    #[prost(bytes = "vec", tag = "6")]
    pub content_hash: Vec<u8>,
}

pub mod frame_form {
    pub const NATIVE: u32 = 0;
    pub const KERNEL: u32 = 1;
    pub const NAMED: u32 = 2;
    pub const TRUNCATED: u32 = 3;
}

#[derive(Message)]
pub struct Frame {
    #[prost(uint32, tag = "1")]
    pub form: u32,
    /// Optional.
    #[prost(uint32, tag = "2")]
    pub module: u32,
    /// By form: the file offset, the address, the kind of code or the reason.
    #[prost(uint64, tag = "3")]
    pub value: u64,
    #[prost(message, optional, tag = "4")]
    pub symbol: Option<Symbol>,
}

#[derive(Message)]
pub struct Symbol {
    #[prost(uint32, tag = "1")]
    pub name: u32,
    /// Optional.
    #[prost(uint32, tag = "2")]
    pub file: u32,
    #[prost(uint32, tag = "3")]
    pub line: u32,
    /// Optional.
    #[prost(uint32, tag = "4")]
    pub aliases: u32,
}

/// A new track, or new names for a known one.
#[derive(Message)]
pub struct Track {
    #[prost(uint32, tag = "1")]
    pub id: u32,
    #[prost(uint32, tag = "2")]
    pub pid: u32,
    #[prost(uint32, tag = "3")]
    pub tid: u32,
    #[prost(uint32, tag = "4")]
    pub birth: u32,
    #[prost(uint32, tag = "5")]
    pub process_name: u32,
    #[prost(uint32, tag = "6")]
    pub thread_name: u32,
    #[prost(uint32, tag = "7")]
    pub execs: u32,
    /// Optional.
    #[prost(uint32, tag = "8")]
    pub container: u32,
    /// Optional.
    #[prost(uint32, tag = "40")]
    pub command: u32,
    /// The container's whole id. It and the next three are optional.
    #[prost(uint32, tag = "41")]
    pub container_id: u32,
    #[prost(uint32, tag = "42")]
    pub container_name: u32,
    #[prost(uint32, tag = "43")]
    pub pod: u32,
    #[prost(uint32, tag = "44")]
    pub namespace: u32,
}

#[derive(Message)]
pub struct Names {
    #[prost(uint32, tag = "1")]
    pub frame: u32,
    /// Outermost first.
    #[prost(message, repeated, tag = "2")]
    pub symbols: Vec<Symbol>,
}

#[derive(Message)]
pub struct Chunk {
    #[prost(uint64, tag = "1")]
    pub start: u64,
    #[prost(uint64, tag = "2")]
    pub end: u64,
    /// time, weight, track, stack, CPU, marks
    #[prost(message, repeated, tag = "3")]
    pub samples: Vec<Column>,
    /// start, length, track, stack, kind, waker, is estimate, marks, and of its cause the stack,
    /// the kind and the blamed track (all optional)
    #[prost(message, repeated, tag = "4")]
    pub blocks: Vec<Column>,
    /// start, track, CPU, runnable, sleep, wait
    #[prost(message, repeated, tag = "5")]
    pub thread_times: Vec<Column>,
    /// time, kind, count
    #[prost(message, repeated, tag = "6")]
    pub losses: Vec<Column>,
    /// track, stack, samples, CPU, sleep, wait, marks, waker
    #[prost(message, repeated, tag = "7")]
    pub totals: Vec<Column>,
    /// start, length, track, mark, stack, tags, task, kind, flags, injected
    #[prost(message, repeated, tag = "8")]
    pub spans: Vec<Column>,
    /// time, track, mark, id, is out
    #[prost(message, repeated, tag = "9")]
    pub links: Vec<Column>,
    /// time, track, text
    #[prost(message, repeated, tag = "10")]
    pub logs: Vec<Column>,
    /// time, series, the bits of an IEEE 754 double
    #[prost(message, repeated, tag = "11")]
    pub readings: Vec<Column>,
    /// start, length, track (optional), name, kind, calls, cost
    #[prost(message, repeated, tag = "12")]
    pub probe_hits: Vec<Column>,
    /// The measures of `totals` that have no column there.
    #[prost(message, repeated, tag = "13")]
    pub amounts: Vec<Amounts>,
    /// The blocks in the run queue, apart because version 0.1.0 refuses a third kind of block:
    /// start, length, track, stack, is estimate, marks
    #[prost(message, repeated, tag = "20")]
    pub runnable: Vec<Column>,
    /// time, track, length, count
    #[prost(message, repeated, tag = "21")]
    pub latencies: Vec<Column>,
    /// time, age, track, stack, marks, step, is mapping, bytes, 1,024ths of blocks
    #[prost(message, repeated, tag = "22")]
    pub heap: Vec<Column>,
}

/// Those that [`Chunk::totals`] has columns for.
pub const MEASURES_IN_COLUMNS: [Measure; 4] =
    [Measure::Samples, Measure::Cpu, Measure::Sleep, Measure::Wait];

/// One value for each of a chunk's totals.
#[derive(Message)]
pub struct Amounts {
    #[prost(string, tag = "1")]
    pub measure: String,
    #[prost(uint64, repeated, tag = "2")]
    pub values: Vec<u64>,
}

/// A list's first column holds each value less the one before it, modulo 2^64.
#[derive(Message)]
pub struct Column {
    #[prost(sint64, repeated, tag = "1")]
    pub values: Vec<i64>,
}

/// A thread is its track's id plus [`waker::FIRST_TRACK`].
pub mod waker {
    pub const UNKNOWN: u64 = 0;
    pub const LATER: u64 = 1;
    pub const INTERRUPT: u64 = 2;
    pub const FIRST_TRACK: u64 = 3;
}
