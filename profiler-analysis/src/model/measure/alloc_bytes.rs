//! Bytes that were allocated, whether or not they have been freed.

use super::definition::from_heap_samples;
use super::{Definition, Field, Kind, Measure, Unit};
use crate::model::HeapSum;

pub const DEFINITION: Definition = Definition {
    name: "alloc",
    title: "allocated memory",
    help: "Bytes allocated",
    unit: Unit::Bytes,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: true,
    pprof_types: &["alloc_space"],
    overall: Field::shown("alloc_bytes", "Allocated"),
    own: Field::as_weight("self_alloc_bytes", "Self allocated"),
    total: Field::as_weight("alloc_bytes", "Allocated"),
    needs: "a heap profile: record with --heap, or give one in pprof's format",
    variance: |cost, measures| {
        from_heap_samples(cost[Measure::AllocObjects], cost[Measure::AllocBytes], measures)[1]
    },
    from_events: Some(|profile| HeapSum::ALLOCATED.amounts(profile)),
};
