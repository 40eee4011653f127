//! Bytes that were live when the most were.

use super::definition::of_part_of_heap;
use super::{Definition, Field, Kind, Measure, Unit};
use crate::model::HeapSum;

pub const DEFINITION: Definition = Definition {
    name: "peak",
    title: "memory at the peak",
    help: "Bytes live when the most were",
    unit: Unit::Bytes,
    kind: Kind::Level,
    parts: &[],
    is_in_menu: true,
    pprof_types: &[],
    overall: Field::as_weight("peak_bytes", "Peak"),
    own: Field::as_weight("self_peak_bytes", "Self peak"),
    total: Field::as_weight("peak_bytes", "Peak"),
    needs: "a recording of the heap: record with --heap",
    variance: |cost, measures| of_part_of_heap(Measure::PeakBytes, cost, measures),
    from_events: Some(|profile| HeapSum::held_at(profile.time_of_heap_peak()).amounts(profile)),
};
