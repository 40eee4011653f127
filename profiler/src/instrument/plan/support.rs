//! Probes at the entries of functions that tell rprof something.

use profiler_common::arch::word;
use profiler_common::probes::{action, form};
use rprof_marks::wire::record::Op;

use super::{Planned, Point};
use crate::capture::probes::ArgumentList;
use crate::instrument::code::{self, Unchanged};
use crate::instrument::symbols::Symbols;
use crate::instrument::usdt::in_register;
use crate::model::ProbeKind;
use crate::resolve::{Probe, Role};

/// Every throw, rethrow and unwinding panic goes through this function.
const RAISE: &str = "_Unwind_RaiseException";

pub const REMOTERY: [(&str, Role); 5] = [
    ("_rmt_BeginCPUSample", Role::Remotery(Op::Begin)),
    ("_rmt_EndCPUSample", Role::Remotery(Op::End)),
    ("_rmt_MarkFrame", Role::Remotery(Op::Frame)),
    ("_rmt_LogText", Role::Remotery(Op::Log)),
    ("_rmt_SetCurrentThreadName", Role::Remotery(Op::Context)),
];
/// `rust_panic` is probed too, because a program that aborts on a panic raises nothing.
pub const EXCEPTIONS: [(&str, Role); 3] =
    [(RAISE, Role::Raise), ("__rustc::rust_panic", Role::Panic), ("rust_panic", Role::Panic)];
pub const WITNESSES: [(&str, Role); 12] = [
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

pub fn plan(functions: &[(&str, Role)], symbols: &Symbols) -> Vec<Planned> {
    let mut planned = Vec::new();
    for &(name, role) in functions {
        let found = name.parse().map(|pattern| symbols.matching(&pattern)).unwrap_or_default();
        // A compiler's clone of a function may take its arguments differently.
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
