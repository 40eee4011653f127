//! Bytes that had not been freed when the profile was taken.

use super::definition::from_heap_samples;
use super::{Definition, Field, Kind, Measure, Unit};

pub const DEFINITION: Definition = Definition {
    name: "live",
    title: "live memory",
    help: "Bytes not yet freed",
    unit: Unit::Bytes,
    kind: Kind::Level,
    parts: &[],
    is_in_menu: true,
    pprof_types: &["inuse_space", "space"],
    overall: Field::shown("live_bytes", "Live"),
    own: Field::as_weight("self_live_bytes", "Self live"),
    total: Field::as_weight("live_bytes", "Live"),
    needs: "a heap profile in pprof's format",
    variance: |cost, measures| {
        from_heap_samples(cost[Measure::LiveObjects], cost[Measure::LiveBytes], measures)[1]
    },
    from_events: None,
};
