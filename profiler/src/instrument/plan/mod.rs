//! Turns a spec into the breakpoints that one file needs for it.

mod cuda;
pub mod frames;
mod function;
pub mod heap;
mod support;
mod usdt;

use std::fmt;
use std::path::PathBuf;

pub use self::function::return_point;
pub use self::heap::HeapProbes;
use self::support::{EXCEPTIONS, REMOTERY, WITNESSES};
use super::code::{self, Breakable};
use super::pattern::FunctionPattern;
use super::symbols::Symbols;
use super::usdt::notes;
use super::usdt_pattern::UsdtPattern;
use crate::capture::probes::ArgumentList;
use crate::resolve::Probe;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Timer {
    /// Probes on the function's own exits, which leave its stack alone
    Exits,
    /// Cheaper, but aborts a program if an exception, a panic or a fiber passes through the call
    Uretprobe,
}

/// What the user has asked to have probed, by an option or through `rprof ctl`.
#[derive(Clone, Debug)]
pub enum ProbeSpec {
    Count(FunctionPattern),
    Time(FunctionPattern, Timer),
    /// Each call ends a frame.
    FrameAt(FunctionPattern),
    Usdt(UsdtPattern),
    Remotery,
    Exceptions,
    /// CUDA launches, with the path of rprof's own library if that is to be injected.
    Cuda(Option<PathBuf>),
    Heap(HeapProbes),
}

impl ProbeSpec {
    pub fn pattern(&self) -> Option<&FunctionPattern> {
        match self {
            Self::Count(pattern) | Self::Time(pattern, _) | Self::FrameAt(pattern) => Some(pattern),
            _ => None,
        }
    }
}

/// A spec prints as the words that follow "cannot" in an error.
impl fmt::Display for ProbeSpec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(pattern) => write!(out, "count `{pattern}`"),
            Self::Time(pattern, _) => write!(out, "time `{pattern}`"),
            Self::FrameAt(pattern) => write!(out, "end frames at `{pattern}`"),
            Self::Usdt(pattern) => write!(out, "probe `{pattern}`"),
            Self::Remotery => write!(out, "read Remotery's samples"),
            Self::Exceptions => write!(out, "count exceptions"),
            Self::Cuda(_) => write!(out, "follow CUDA launches"),
            Self::Heap(_) => write!(out, "probe the allocator"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Point {
    pub place: Breakable,
    pub action: u32,
    pub detail: u32,
    /// The distance from the stack pointer at the place to where it was before the call.
    pub frame_offset: u64,
    pub is_uretprobe: bool,
    pub semaphore: Option<u64>,
    pub arguments: Option<Box<ArgumentList>>,
}

impl Point {
    /// Makes a point at a place inside the function.
    fn new(place: Breakable, action: u32) -> Self {
        let (detail, is_uretprobe, semaphore, arguments) = Default::default();
        let frame_offset = place.pushed.wrapping_add(code::CALL_BYTES);
        Self { place, action, detail, frame_offset, is_uretprobe, semaphore, arguments }
    }
}

/// The points of one function or USDT probe.
#[derive(Clone, Debug)]
pub struct Planned {
    pub probe: Probe,
    pub address: u64,
    pub points: Vec<Point>,
    /// The return addresses that have points.
    pub callers: Vec<u64>,
}

#[derive(Default)]
pub struct Plan {
    pub planned: Vec<Planned>,
    /// Functions that matched, and why they cannot be probed.
    pub refused: Vec<(String, &'static str)>,
    /// How many functions or probes matched. If the functions exceed the limit, none is planned.
    pub matches: usize,
    pub notes: Vec<String>,
}

/// Plans a spec's probes in one file. `is_named` is false if the spec is for another library.
pub fn plan(spec: &ProbeSpec, symbols: &Symbols, is_named: bool, limit: usize) -> Plan {
    let mut plan = Plan::default();
    match spec {
        ProbeSpec::Count(_) | ProbeSpec::FrameAt(_) | ProbeSpec::Cuda(_) if !is_named => {}
        ProbeSpec::Count(pattern) => function::plan(pattern, None, symbols, limit, &mut plan),
        ProbeSpec::Time(pattern, timer) => {
            if is_named {
                function::plan(pattern, Some(*timer), symbols, limit, &mut plan);
            }
            plan.planned.extend(support::plan(&WITNESSES, symbols));
        }
        ProbeSpec::FrameAt(pattern) => frames::plan(pattern, symbols, limit, &mut plan),
        &ProbeSpec::Heap(probes) => heap::plan(probes, symbols, &mut plan),
        ProbeSpec::Usdt(pattern) => usdt::plan(pattern, symbols, &mut plan),
        // Our own libremotery gives its marks without probes.
        ProbeSpec::Remotery if has_our_libremotery(symbols) => {
            plan.matches = usize::from(symbols.address_of(REMOTERY[0].0).is_some());
        }
        ProbeSpec::Cuda(library) => {
            plan.planned = cuda::plan(library.is_some(), symbols);
            plan.matches = plan.planned.len();
        }
        ProbeSpec::Remotery | ProbeSpec::Exceptions => {
            let functions: &[_] =
                if let ProbeSpec::Remotery = spec { &REMOTERY } else { &EXCEPTIONS };
            plan.planned.extend(support::plan(functions, symbols));
            plan.matches = plan.planned.len();
        }
    }
    plan
}

/// A program can also have marks beside the stock Remotery, which only its symbols reveal.
fn has_our_libremotery(symbols: &Symbols) -> bool {
    notes(symbols.image).iter().any(|it| it.provider == "rprof")
        && (symbols.is_stripped() || symbols.has_name_with("rprof_remotery"))
}
