//! The points of USDT probes, singly or as the two ends of a span.

use std::collections::BTreeMap;

use profiler_common::arch::IS_ARM;
use profiler_common::probes::action;

use super::{Plan, Planned, Point};
use crate::instrument::UsdtPattern;
use crate::instrument::code::{self, Breakable};
use crate::instrument::symbols::Symbols;
use crate::instrument::usdt::{self, Note};
use crate::model::ProbeKind;
use crate::resolve::{Probe, Role};

pub fn plan(pattern: &UsdtPattern, symbols: &Symbols, plan: &mut Plan) {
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
            let is_nop = symbols
                .image
                .code(&(note.address..note.address.saturating_add(4)))
                .starts_with(code::NOP);
            let place = Breakable { address: note.address, pushed: 0, is_emulated: !IS_ARM };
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
