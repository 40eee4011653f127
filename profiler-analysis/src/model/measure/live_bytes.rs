//! Bytes that had not been freed when the profile, or the range that it is cut to, ended.

use super::definition::from_heap_samples;
use super::{Definition, Field, Kind, Measure, Unit};
use crate::model::HeapSum;

pub const DEFINITION: Definition = Definition {
    name: "live",
    title: "live memory",
    help: "Bytes allocated in the range, and not freed by its end",
    unit: Unit::Bytes,
    kind: Kind::Level,
    parts: &[],
    is_in_menu: true,
    pprof_types: &["inuse_space", "space"],
    overall: Field::shown("live_bytes", "Live"),
    own: Field::as_weight("self_live_bytes", "Self live"),
    total: Field::as_weight("live_bytes", "Live"),
    needs: "a heap profile: record with --heap, or give one in pprof's format",
    variance: |cost, measures| {
        from_heap_samples(cost[Measure::LiveObjects], cost[Measure::LiveBytes], measures)[1]
    },
    from_events: Some(|profile| HeapSum::LIVE.amounts(profile)),
};
