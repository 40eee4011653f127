//! An imported quantity that is none of the others. The profile has its title and its unit, in
//! [`super::Measures::foreign`].

use super::definition::from_samples;
use super::{Definition, Field, Kind, Measure, Unit};

pub const DEFINITION: Definition = Definition {
    name: "value",
    title: "value",
    help: "An imported file's own quantity, such as cycles",
    unit: Unit::Count,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: true,
    pprof_types: &[],
    overall: Field::shown("value", "Value"),
    own: Field::as_weight("self_value", "Self value"),
    total: Field::as_weight("value", "Total value"),
    needs: "an imported file with a quantity of its own",
    variance: |cost, measures| {
        if measures.has_real_samples() { from_samples(Measure::Foreign, cost) } else { 0.0 }
    },
    from_events: None,
};
