//! Bytes that were never freed, not even after the range that the profile is cut to.

use super::definition::of_part_of_heap;
use super::{Definition, Field, Kind, Measure, Unit};
use crate::model::{HeapStep, HeapSum};

pub const DEFINITION: Definition = Definition {
    name: "leaked",
    title: "memory never freed",
    help: "Bytes allocated in the range, and never freed",
    unit: Unit::Bytes,
    kind: Kind::Level,
    parts: &[],
    is_in_menu: true,
    pprof_types: &[],
    overall: Field::as_weight("leaked_bytes", "Leaked"),
    own: Field::as_weight("self_leaked_bytes", "Self leaked"),
    total: Field::as_weight("leaked_bytes", "Leaked"),
    needs: "a recording of the heap: record with --heap",
    variance: |cost, measures| of_part_of_heap(Measure::LeakedBytes, cost, measures),
    from_events: Some(|profile| {
        HeapSum { less: &[HeapStep::Freed, HeapStep::FreedLater], ..HeapSum::ALLOCATED }
            .amounts(profile)
    }),
};
