//! Time in the run queue: the thread could have run, and had no CPU or no quota left.

use super::definition::exact;
use super::{Definition, Field, Kind, Unit};

pub const DEFINITION: Definition = Definition {
    name: "runnable",
    title: "waiting for a CPU",
    help: "Time waiting for a CPU, under the code that was preempted or woken",
    unit: Unit::Nanoseconds,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: true,
    pprof_types: &["runnable"],
    overall: Field::shown("runnable_ns", "Runnable"),
    own: Field::as_weight("self_runnable_ns", "Self runnable"),
    total: Field::shown("runnable_ns", "Runnable"),
    needs: "the stacks of the run queue: record with --off-cpu",
    variance: exact,
    from_events: None,
};
