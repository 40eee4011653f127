//! Objects that were allocated, whether or not they have been freed.

use super::definition::from_heap_samples;
use super::{Definition, Field, Kind, Measure, Unit};
use crate::model::HeapSum;

pub const DEFINITION: Definition = Definition {
    name: "alloc-objects",
    title: "allocations",
    help: "Objects allocated",
    unit: Unit::Count,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: true,
    pprof_types: &["alloc_objects"],
    overall: Field::shown("alloc_objects", "Allocations"),
    own: Field::as_weight("self_alloc_objects", "Self allocations"),
    total: Field::as_weight("alloc_objects", "Allocations"),
    needs: "a heap profile: record with --heap, or give one in pprof's format",
    variance: |cost, measures| {
        from_heap_samples(cost[Measure::AllocObjects], cost[Measure::AllocBytes], measures)[0]
    },
    from_events: Some(|profile| {
        HeapSum { counts_blocks: true, ..HeapSum::ALLOCATED }.amounts(profile)
    }),
};
