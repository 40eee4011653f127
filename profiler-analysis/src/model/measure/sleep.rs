//! Time in timed sleeps.

use super::definition::exact;
use super::{Definition, Field, Kind, Unit};

pub const DEFINITION: Definition = Definition {
    name: "sleep",
    title: "sleep",
    help: "Time in timed sleeps",
    unit: Unit::Nanoseconds,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: false,
    pprof_types: &["sleep"],
    overall: Field::shown("sleep_ns", "Sleep"),
    own: Field::as_weight("self_sleep_ns", "Self sleep"),
    total: Field::shown("sleep_ns", "Sleep"),
    needs: "off-CPU time: record with --off-cpu",
    variance: exact,
    from_events: None,
};
