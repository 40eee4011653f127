//! How often a stack was seen.

use super::definition::from_samples;
use super::{Definition, Field, Kind, Measure, Unit};

pub const DEFINITION: Definition = Definition {
    name: "samples",
    title: "samples",
    help: "The number of samples, whatever each stands for",
    unit: Unit::Count,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: false,
    pprof_types: &["samples", "sample"],
    overall: Field::shown("samples", "Samples"),
    own: Field::as_weight("self_samples", "Self samples"),
    total: Field::as_weight("samples", "Total samples"),
    needs: "a count of samples, which this file lacks",
    variance: |cost, _| from_samples(Measure::Samples, cost),
    from_events: None,
};
