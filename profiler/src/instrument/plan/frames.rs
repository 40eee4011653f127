//! The points at which a call ends a frame.

use profiler_common::probes::action;

use super::{Plan, Planned, Point, function};
use crate::binary::elf::Image;
use crate::instrument::code;
use crate::instrument::pattern::FunctionPattern;
use crate::instrument::symbols::Symbols;
use crate::model::ProbeKind;
use crate::resolve::{Probe, Role};

pub fn plan(pattern: &FunctionPattern, symbols: &Symbols, limit: usize, plan: &mut Plan) {
    function::plan(pattern, None, symbols, limit, plan);
    let counters = std::mem::take(&mut plan.planned).into_iter();
    plan.planned = counters.map(|it| from_counter(pattern, it.address, it.points)).collect();
}

/// For a function that has no name. `None` unless the unwind tables say that one starts there.
pub fn at(pattern: &FunctionPattern, image: &Image, address: u64) -> Option<Planned> {
    let range = Some(image.fde_around(address)?.addresses).filter(|it| it.start == address)?;
    let points = function::points(&*code::read(image, vec![range]), &[], None, false).ok()?;
    Some(from_counter(pattern, address, points))
}

fn from_counter(pattern: &FunctionPattern, address: u64, mut points: Vec<Point>) -> Planned {
    points[0].action |= action::SEND | action::ENTER;
    let (name, role) = (format!("[{}]", pattern.name).into(), Role::Frame { function: address });
    let probe = Probe { name, kind: ProbeKind::Support, role };
    Planned { probe, address, points, callers: Vec::new() }
}
