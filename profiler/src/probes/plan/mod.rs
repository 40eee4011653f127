//! Turns a wish into the breakpoints that one file needs for it.

mod cuda;
mod function;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use profiler_common::arch::{IS_ARM, word};
use profiler_common::probes::{action, form};
use rprof_marks::wire::record::Op;

pub use self::function::return_point;
use super::code::{self, Place, Unchanged};
use super::pattern::FunctionPattern;
use super::symbols::Symbols;
use super::usdt::{self, Note, UsdtPattern, in_register};
use crate::capture::probes::ArgumentList;
use crate::model::ProbeKind;
use crate::resolve::{Probe, Role};

/// Every throw, rethrow and unwinding panic goes through it.
const RAISE: &str = "_Unwind_RaiseException";

const REMOTERY: [(&str, Role); 5] = [
    ("_rmt_BeginCPUSample", Role::Remotery(Op::Begin)),
    ("_rmt_EndCPUSample", Role::Remotery(Op::End)),
    ("_rmt_MarkFrame", Role::Remotery(Op::Frame)),
    ("_rmt_LogText", Role::Remotery(Op::Log)),
    ("_rmt_SetCurrentThreadName", Role::Remotery(Op::Context)),
];
/// A program that aborts on a panic raises nothing.
const EXCEPTIONS: [(&str, Role); 3] =
    [(RAISE, Role::Raise), ("__rustc::rust_panic", Role::Panic), ("rust_panic", Role::Panic)];
const WITNESSES: [(&str, Role); 12] = [
    (RAISE, Role::Unwinder),
    ("_Unwind_Resume", Role::Landing),
    ("_Unwind_ForcedUnwind", Role::Unwinder),
    ("siglongjmp", Role::Unwinder),
    ("__longjmp_chk", Role::Unwinder),
    ("runtime.gopanic", Role::Unwinder),
    ("__cxa_begin_catch", Role::Landing),
    ("std::panicking::catch_unwind::cleanup", Role::Landing),
    ("std::panicking::try::cleanup", Role::Landing),
    ("swapcontext", Role::StackSwitch),
    ("setcontext", Role::StackSwitch),
    ("jump_fcontext", Role::StackSwitch),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Timer {
    /// Probes on the function's own exits, which leave its stack alone
    Exits,
    /// Cheaper, but aborts a program if an exception, a panic or a fiber passes through the call
    Uretprobe,
}

#[derive(Clone, Debug)]
pub enum Wish {
    Count(FunctionPattern),
    Time(FunctionPattern, Timer),
    Usdt(UsdtPattern),
    Remotery,
    Exceptions,
    /// With rprof's own library, if that is to be injected.
    Cuda(Option<PathBuf>),
}

impl Wish {
    pub fn pattern(&self) -> Option<&FunctionPattern> {
        if let Self::Count(pattern) | Self::Time(pattern, _) = self { Some(pattern) } else { None }
    }
}

/// As it follows "cannot".
impl fmt::Display for Wish {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Count(pattern) => write!(out, "count `{pattern}`"),
            Self::Time(pattern, _) => write!(out, "time `{pattern}`"),
            Self::Usdt(pattern) => write!(out, "probe `{pattern}`"),
            Self::Remotery => write!(out, "read Remotery's samples"),
            Self::Exceptions => write!(out, "count exceptions"),
            Self::Cuda(_) => write!(out, "follow CUDA launches"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Point {
    pub place: Place,
    pub action: u32,
    pub detail: u32,
    /// From the stack pointer at the place to where it was before the call.
    pub frame_offset: u64,
    pub is_uretprobe: bool,
    pub semaphore: Option<u64>,
    pub arguments: Option<Box<ArgumentList>>,
}

impl Point {
    /// At a place inside the function.
    fn new(place: Place, action: u32) -> Self {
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
    /// How many matched. If they are more than the limit, none is planned.
    pub matches: usize,
    pub notes: Vec<String>,
}

/// `is_named` is false if the wish is for another library.
pub fn plan(wish: &Wish, symbols: &Symbols, is_named: bool, limit: usize) -> Plan {
    let mut plan = Plan::default();
    match wish {
        Wish::Count(_) | Wish::Cuda(_) if !is_named => {}
        Wish::Count(pattern) => function::plan(pattern, None, symbols, limit, &mut plan),
        Wish::Time(pattern, timer) => {
            if is_named {
                function::plan(pattern, Some(*timer), symbols, limit, &mut plan);
            }
            plan.planned.extend(support(&WITNESSES, symbols));
        }
        Wish::Usdt(pattern) => plan_usdt(pattern, symbols, &mut plan),
        // Our own libremotery gives its marks without probes.
        Wish::Remotery if usdt::notes(symbols.image).iter().any(|it| it.provider == "rprof") => {
            plan.matches = usize::from(symbols.address_of(REMOTERY[0].0).is_some());
        }
        Wish::Cuda(library) => {
            plan.planned = cuda::plan(library.is_some(), symbols);
            plan.matches = plan.planned.len();
        }
        Wish::Remotery | Wish::Exceptions => {
            let functions: &[_] = if let Wish::Remotery = wish { &REMOTERY } else { &EXCEPTIONS };
            plan.planned.extend(support(functions, symbols));
            plan.matches = plan.planned.len();
        }
    }
    plan
}

/// Probes at the entries of functions that tell rprof something.
fn support(functions: &[(&str, Role)], symbols: &Symbols) -> Vec<Planned> {
    let mut planned = Vec::new();
    for &(name, role) in functions {
        let found = name.parse().map(|pattern| symbols.matching(&pattern)).unwrap_or_default();
        // A clone may take its arguments otherwise.
        for function in found.iter().filter(|it| it.name == name && !it.is_clone()) {
            let body = code::read(symbols.image, vec![function.addresses.clone()]);
            let (place, go) = match symbols.go_code().contains(&function.addresses.start) {
                true => (body.entry_after_stack_check(), action::GO),
                false => (body.entry(Unchanged { arguments: true, stack_pointer: false }), 0),
            };
            let Some(place) = place else { continue };
            let mut point = Point::new(place, action::COUNT | action::SEND | action::ENTER | go);
            match role {
                Role::Raise => point.action |= action::RAISE | action::STACK,
                Role::Panic => point.action |= action::STACK,
                Role::Launched | Role::LaunchCall { .. } => {
                    (point.action, point.arguments) =
                        (point.action | action::STACK, two_arguments(0));
                }
                Role::Remotery(Op::Begin | Op::Log | Op::Context) => {
                    point.arguments = two_arguments(form::TEXT)
                }
                _ => {}
            }
            let probe = Probe { name: format!("[{name}]").into(), kind: ProbeKind::Support, role };
            let address = function.addresses.start;
            planned.push(Planned { probe, address, points: vec![point], callers: Vec::new() });
        }
    }
    planned
}

fn two_arguments(first_form: u8) -> Option<Box<ArgumentList>> {
    let mut list = ArgumentList::default();
    (list[0], list[1]) = (
        in_register(word::ARGUMENTS[0] as u8, first_form),
        in_register(word::ARGUMENTS[1] as u8, 0),
    );
    Some(list.into())
}

fn plan_usdt(pattern: &UsdtPattern, symbols: &Symbols, plan: &mut Plan) {
    let (notes, mut by_name) =
        (usdt::notes(symbols.image), BTreeMap::<_, Vec<(&Note, u32)>>::new());
    let first = pattern.first(&notes).into_iter();
    match pattern.span(&notes) {
        Some((_, ends)) if ends.is_empty() || first.len() == 0 => {}
        Some((name, ends)) => {
            let begins = first.map(|note| (note, action::COUNT | action::ENTER));
            by_name.insert(
                name,
                begins.chain(ends.into_iter().map(|it| (it, action::LEAVE))).collect(),
            );
        }
        None => first
            .for_each(|it| by_name.entry(it.full_name()).or_default().push((it, action::COUNT))),
    }
    plan.matches = by_name.len();
    for (name, notes) in by_name {
        // The linker leaves the notes of code that it discarded.
        let notes = notes.into_iter().filter(|(note, _)| symbols.image.is_code(note.address));
        let point = |(note, action): (&Note, u32)| {
            let is_nop =
                symbols.image.code(&(note.address..note.address + 4)).starts_with(code::NOP);
            let place = Place { address: note.address, pushed: 0, is_emulated: !IS_ARM };
            let list = usdt::argument_list(note, |name| symbols.address_of(name));
            let (semaphore, arguments) = (note.semaphore, Some(list.into()));
            is_nop.then(|| Point {
                semaphore,
                arguments,
                ..Point::new(place, action | action::SEND)
            })
        };
        match notes.map(point).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()) {
            Some(points) => {
                let probe = Probe { name: name.into(), kind: ProbeKind::Usdt, role: Role::Usdt };
                plan.planned.push(Planned { probe, address: 0, points, callers: Vec::new() });
            }
            None => plan.refused.push((name, "its note does not point at a plain `nop`")),
        }
    }
}
