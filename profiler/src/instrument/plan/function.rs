//! The points that count a function's calls, and those that time them.

use std::ops::Range;

use profiler_common::probes::action;
use rustc_hash::FxHashSet;

use super::{Plan, Planned, Point, Timer};
use crate::binary::elf::Image;
use crate::binary::elf::plt::{self, Callee};
use crate::instrument::code::{self, Body, Unchanged};
use crate::instrument::pattern::FunctionPattern;
use crate::instrument::symbols::{Function, Symbols};
use crate::model::ProbeKind;
use crate::resolve::{Probe, Role};

/// At most this many callers are probed in advance. The others are found as they call.
const MAX_KNOWN_CALLERS: usize = 32;

pub fn plan(
    pattern: &FunctionPattern,
    mut timer: Option<Timer>,
    symbols: &Symbols,
    limit: usize,
    plan: &mut Plan,
) {
    let (image, functions) = (symbols.image, symbols.matching(pattern));
    plan.matches = functions.len();
    if functions.is_empty() || functions.len() > limit {
        return;
    }
    if timer == Some(Timer::Uretprobe) && symbols.is_go() {
        plan.notes.push("a uretprobe would crash Go, so its exits are probed instead".into());
        timer = Some(Timer::Exits);
    }
    if image.has_text_relocations {
        let why = "its file has text relocations, under which a probe would crash it";
        return plan.refused.extend(functions.into_iter().map(|it| (it.name, why)));
    }
    if let ([function], false) = (&functions[..], pattern.is_glob()) {
        let note = |twin| {
            format!("warning: `{pattern}` has the same code as {twin}, whose calls count too")
        };
        plan.notes.extend(symbols.twin_of(function).map(note));
    }
    if !pattern.is_glob() && functions.iter().any(Function::is_part) {
        plan.notes.push(format!(
            "warning: the compiler split `{pattern}`, so a call that returns early may pass no probe"
        ));
    }

    let (go_code, mut taken) = (symbols.go_code(), FxHashSet::default());
    for function in &functions {
        let ranges = match function.is_indirect {
            true => code::implementations(image, &function.addresses),
            false if function.addresses.is_empty() => Err("nothing says where it ends"),
            false => Ok(vec![function.addresses.clone()]),
        };
        let ranges = ranges.inspect_err(|why| plan.refused.push((function.name.clone(), why)));
        let is_own_part =
            |it: &&Function| it.name == function.name && it.is_part() && !function.is_part();
        let parts =
            Vec::from_iter(functions.iter().filter(is_own_part).map(|it| it.addresses.start));
        for range in ranges.into_iter().flatten().filter(|it| taken.insert(it.start)) {
            let (address, body) = (range.start, with_cold_parts(image, range, function));
            if leads_to_namesake(image, &*body, function, &functions) {
                continue;
            }
            let kind = if timer.is_some() { ProbeKind::Time } else { ProbeKind::Count };
            let probe = Probe { name: function.name.as_str().into(), kind, role: Role::Function };
            match points(&*body, &parts, timer, go_code.contains(&address)) {
                Ok(points) => {
                    plan.planned.push(Planned { probe, address, points, callers: Vec::new() })
                }
                Err(why) => plan.refused.push((function.name.clone(), why)),
            }
        }
    }
    add_known_callers(image, &mut plan.planned);
}

fn with_cold_parts<'a>(
    image: &'a Image,
    main: Range<u64>,
    function: &Function,
) -> Box<dyn Body + 'a> {
    let alone = code::read(image, vec![main.clone()]);
    // Only the unwinder enters some parts, and those may jump back or return by themselves.
    let is_own = |part: &&Range<u64>| {
        let cold = code::read(image, vec![(*part).clone()]);
        alone.callees().into_iter().any(|target| part.contains(&target))
            || cold
                .callees()
                .into_iter()
                .any(|target| main.contains(&target) && target != main.start)
            || function.cold_parts.len() == 1
    };
    match Vec::from_iter(function.cold_parts.iter().filter(is_own).cloned()) {
        parts if parts.is_empty() => alone,
        parts => code::read(image, [main].into_iter().chain(parts).collect()),
    }
}

/// One call in the source passes through a stub and a clone, or through several forms of a C++
/// constructor or destructor. Only the last gets probes.
fn leads_to_namesake(
    image: &Image,
    body: &dyn Body,
    function: &Function,
    all: &[Function],
) -> bool {
    let is_at = |other: &Function, target: u64| {
        let through_plt = || match plt::callee(image, &plt::entry_at(image, target)?)? {
            Callee::Named(name) => Some(other.aliases.iter().any(|it| it.as_bytes() == name)),
            Callee::Resolver(_) => None,
        };
        other.addresses.start == target || through_plt() == Some(true)
    };
    let mut namesakes =
        all.iter().filter(|it| it.name == function.name && it.addresses != function.addresses);
    namesakes.any(|other| {
        body.forwards_to().is_some_and(|target| is_at(other, target))
            || other.aliases.iter().any(|inner| is_outer_form(&function.symbol, inner))
                && body.callees().into_iter().any(|target| is_at(other, target))
    })
}

/// Whether `outer` may call `inner`: `C1` may call `C2`, `D1` may call `D2`, and `D0` either `D`.
fn is_outer_form(outer: &str, inner: &str) -> bool {
    let (outer, inner) = (outer.as_bytes(), inner.as_bytes());
    let mut differences = (1..outer.len()).filter(|&at| outer.get(at) != inner.get(at));
    let is_form = |at: usize| matches!(outer[at - 1], b'C' | b'D') && outer[at] < inner[at];
    outer.len() == inner.len()
        && differences.next().is_some_and(is_form)
        && differences.next().is_none()
}

/// Returns a function's points. `parts` have their own, for callers that go straight there.
pub fn points(
    body: &dyn Body,
    parts: &[u64],
    timer: Option<Timer>,
    is_go: bool,
) -> Result<Vec<Point>, &'static str> {
    const NO_PLACE: &str = "it has no instruction that is safe to probe where one is needed";
    let unchanged = Unchanged { arguments: false, stack_pointer: timer == Some(Timer::Uretprobe) };
    let (entry, repeats) = match is_go.then(|| body.entry_after_stack_check()).flatten() {
        Some(entry) => (entry, Vec::new()),
        None => (body.entry(unchanged).ok_or(NO_PLACE)?, body.repeats(parts).ok_or(NO_PLACE)?),
    };
    let mut points = vec![Point::new(entry, action::COUNT)];
    let mut add = |point: Point| match points.iter_mut().find(|it| it.place == point.place) {
        Some(same) if !point.is_uretprobe => {
            (same.action, same.detail) = (same.action | point.action, same.detail | point.detail);
        }
        _ => points.push(point),
    };
    for (place, condition) in repeats {
        let place = if place.address == entry.address { entry } else { place };
        add(Point { detail: condition, ..Point::new(place, action::REPEAT) });
    }
    let sent = action::SEND | if is_go { action::GO } else { 0 };
    match timer {
        None => {}
        Some(Timer::Uretprobe) => {
            add(Point::new(entry, sent | action::ENTER));
            // The trampoline runs once the return address has been popped.
            let exit =
                Point::new(code::Breakable { is_emulated: true, ..entry }, sent | action::LEAVE);
            add(Point { is_uretprobe: true, frame_offset: 0, ..exit });
        }
        Some(Timer::Exits) => {
            let jumps = if body.may_jump_out() { action::MAY_JUMP_OUT } else { 0 };
            add(Point::new(entry, sent | action::ENTER | jumps));
            body.exits().into_iter().for_each(|exit| add(Point::new(exit, sent | action::LEAVE)));
        }
    }
    Ok(points)
}

/// A tail call returns straight to the caller, so that is where the call's end is seen.
fn add_known_callers(image: &Image, planned: &mut [Planned]) {
    let may_jump_out = |it: &&Planned| it.points[0].action & action::MAY_JUMP_OUT != 0;
    let functions = planned.iter().filter(may_jump_out).map(|it| it.address).collect();
    for (return_address, callee) in code::direct_calls(image, &functions) {
        let has_room =
            |it: &&mut Planned| it.address == callee && it.callers.len() < MAX_KNOWN_CALLERS;
        if let Some(function) = planned.iter_mut().find(has_room) {
            function.callers.push(return_address);
            function.points.extend(return_point(image, return_address, function.points[0].action));
        }
    }
}

/// Returns the point that sees a call return to `address`, or `None` unless a call is sure to end
/// there. `entry_action` is that of the callee.
pub fn return_point(image: &Image, address: u64, entry_action: u32) -> Option<Point> {
    let caller = image.fde_around(address.checked_sub(1)?)?.addresses;
    let place = code::read(image, vec![caller]).after_call(address)?;
    let action = action::SEND | action::RETURNED | entry_action & action::GO;
    let detail = (place.address - address) as u32;
    Some(Point { detail, frame_offset: place.pushed, ..Point::new(place, action) })
}
