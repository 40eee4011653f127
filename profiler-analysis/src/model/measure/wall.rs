//! Time on a CPU, waiting for one or blocked, which together are a thread's lifetime.
//!
//! What it has beside its parts is imported time of which it is not known how the thread spent it.

use super::definition::from_samples;
use super::{Definition, Field, Kind, Measure, Unit};

pub const DEFINITION: Definition = Definition {
    name: "wall",
    title: "wall time",
    help: "Time on a CPU, waiting for one or blocked",
    unit: Unit::Nanoseconds,
    kind: Kind::Sum,
    parts: &[Measure::Cpu, Measure::Sleep, Measure::Wait, Measure::Runnable],
    is_in_menu: true,
    pprof_types: &["wall", "wall-time", "wall_time", "wallclock"],
    overall: Field::as_weight("wall_ns", "Wall"),
    own: Field::as_weight("self_wall_ns", "Self wall"),
    total: Field::shown("total_wall_ns", "Wall"),
    needs: "off-CPU time: record with --off-cpu",
    variance: |cost, _| from_samples(Measure::Wall, cost),
    from_events: None,
};
