//! The entries and returns of an allocator's functions.
//!
//! A return needs a uretprobe, which an exception cannot pass. So `operator new` is never probed.

use object::Object;
use profiler_common::heap::shape;
use profiler_common::probes::action;

use super::{Plan, Planned, Point};
use crate::instrument::code::{self, Breakable, Unchanged};
use crate::instrument::symbols::{Function, Symbols};
use crate::model::ProbeKind;
use crate::resolve::{Probe, Role};

/// What comes before the usual names in jemalloc, its Rust crate, tcmalloc and mimalloc.
const PREFIXES: [&str; 5] = ["", "je_", "_rjem_", "tc_", "mi_"];
const FUNCTIONS: [(&str, u32); 21] = [
    ("malloc", shape::MALLOC),
    ("valloc", shape::MALLOC),
    ("pvalloc", shape::MALLOC),
    ("mallocx", shape::MALLOC),
    ("zalloc", shape::MALLOC),
    ("malloc_aligned", shape::MALLOC),
    ("zalloc_aligned", shape::MALLOC),
    ("calloc", shape::CALLOC),
    ("aligned_alloc", shape::ALIGNED),
    ("memalign", shape::ALIGNED),
    ("posix_memalign", shape::POSIX),
    ("realloc", shape::REALLOC),
    ("rallocx", shape::REALLOC),
    ("realloc_aligned", shape::REALLOC),
    ("free", shape::FREE),
    ("free_sized", shape::FREE),
    ("free_aligned_sized", shape::FREE),
    ("dallocx", shape::FREE),
    ("sdallocx", shape::FREE),
    ("free_size", shape::FREE),
    ("cfree", shape::FREE),
];

/// How a heap is to be probed.
#[derive(Clone, Copy, Debug)]
pub struct HeapProbes {
    /// The preloaded library sees to shared ones, so only programs' own allocators are probed.
    pub is_launched: bool,
    /// The probes are to stay however much they slow the target.
    pub is_forced: bool,
    /// The probes only count their hits.
    pub is_trial: bool,
}

fn named(symbols: &Symbols, name: &str) -> Option<Function> {
    let found = symbols.matching(&name.parse().ok()?);
    found.into_iter().find(|it| it.symbol.split('@').next() == Some(name) && !it.is_indirect)
}

/// The prefixes of the allocators that a file has.
fn allocators(symbols: &Symbols) -> impl Iterator<Item = &'static str> {
    let may_have = symbols.has_name_with("malloc") && !symbols.image.has_text_relocations;
    PREFIXES
        .into_iter()
        .filter(move |it| may_have && named(symbols, &format!("{it}malloc")).is_some())
}

/// Whether a program would call no `malloc` that is preloaded, or not only that.
pub fn escapes_preloading(symbols: &Symbols) -> bool {
    let is_static = symbols.image.elf().is_some_and(|it| it.section_by_name(".interp").is_none());
    is_static || allocators(symbols).next().is_some()
}

pub fn plan(probes: HeapProbes, symbols: &Symbols, plan: &mut Plan) {
    let sampling = if probes.is_trial { 0 } else { action::HEAP };
    for (prefix, (name, shape)) in
        allocators(symbols).flat_map(|prefix| FUNCTIONS.map(|it| (prefix, it)))
    {
        let Some(function) = named(symbols, &format!("{prefix}{name}")) else { continue };
        let (address, unchanged) = (
            function.addresses.start,
            Unchanged { arguments: true, stack_pointer: shape != shape::FREE },
        );
        if plan.planned.iter().any(|it| it.address == address) {
            continue;
        }
        let Some(entry) = code::read(symbols.image, vec![function.addresses]).entry(unchanged)
        else {
            // Without all its functions, freed blocks would seem to be live.
            plan.planned.clear();
            return plan
                .refused
                .push((function.name, "it has no instruction that is safe to probe"));
        };
        let mut points =
            vec![Point { detail: shape, ..Point::new(entry, action::COUNT | sampling) }];
        let exit = Point::new(Breakable { is_emulated: true, ..entry }, action::LEAVE | sampling);
        points.extend((shape != shape::FREE).then_some(Point { is_uretprobe: true, ..exit }));
        let probe = Probe {
            name: format!("[{name}]").into(),
            kind: ProbeKind::Support,
            role: Role::Function,
        };
        plan.planned.push(Planned { probe, address, points, callers: Vec::new() });
    }
    plan.matches = plan.planned.len();
    let is_of_other_kind =
        || ["mallocx", "tc_malloc", "mi_malloc"].iter().any(|it| named(symbols, it).is_some());
    if plan.matches > 0 && !probes.is_trial && is_of_other_kind() {
        plan.notes.push("warning: this allocator has a `new` of its own, which is not probed; launch the program to see C++ objects".into());
    }
}
