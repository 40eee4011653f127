//! Time on a CPU, estimated from samples.

use super::definition::from_samples;
use super::{Definition, Field, Kind, Measure, Unit};

pub const DEFINITION: Definition = Definition {
    name: "cpu",
    title: "CPU time",
    help: "Time on a CPU, or whatever a file without it counts",
    unit: Unit::Nanoseconds,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: true,
    pprof_types: &["cpu", "cpu-time", "cpu_time"],
    overall: Field::shown("cpu_ns", "CPU"),
    own: Field::shown("self_cpu_ns", "Self CPU"),
    total: Field::shown("total_cpu_ns", "CPU"),
    needs: "CPU time: -F gives the rate of a file that has only counts",
    variance: |cost, _| from_samples(Measure::Cpu, cost),
    from_events: None,
};
