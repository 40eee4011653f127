//! Objects that had not been freed when the profile, or the range that it is cut to, ended.

use super::definition::from_heap_samples;
use super::{Definition, Field, Kind, Measure, Unit};
use crate::model::HeapSum;

pub const DEFINITION: Definition = Definition {
    name: "live-objects",
    title: "live objects",
    help: "Objects not yet freed",
    unit: Unit::Count,
    kind: Kind::Level,
    parts: &[],
    is_in_menu: true,
    pprof_types: &["inuse_objects", "objects"],
    overall: Field::shown("live_objects", "Live objects"),
    own: Field::as_weight("self_live_objects", "Self objects"),
    total: Field::as_weight("live_objects", "Live objects"),
    needs: "a heap profile: record with --heap, or give one in pprof's format",
    variance: |cost, measures| {
        from_heap_samples(cost[Measure::LiveObjects], cost[Measure::LiveBytes], measures)[0]
    },
    from_events: Some(|profile| HeapSum { counts_blocks: true, ..HeapSum::LIVE }.amounts(profile)),
};
