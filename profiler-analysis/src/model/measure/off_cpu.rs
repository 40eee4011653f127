//! Time in which a thread was blocked, for whatever reason.

use super::definition::exact;
use super::{Definition, Field, Kind, Measure, Unit};

pub const DEFINITION: Definition = Definition {
    name: "off-cpu",
    title: "off-CPU time",
    help: "Time blocked",
    unit: Unit::Nanoseconds,
    kind: Kind::Sum,
    parts: &[Measure::Sleep, Measure::Wait],
    is_in_menu: true,
    pprof_types: &[],
    overall: Field::as_weight("off_cpu_ns", "Off CPU"),
    own: Field::as_weight("self_off_cpu_ns", "Self off CPU"),
    total: Field::as_weight("off_cpu_ns", "Off CPU"),
    needs: "off-CPU time: record with --off-cpu",
    variance: exact,
    from_events: None,
};
