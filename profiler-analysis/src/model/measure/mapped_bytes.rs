//! Bytes from `mmap` and `brk` that were still mapped at the end. An allocator's own are among them.

use super::definition::exact;
use super::{Definition, Field, Kind, Unit};
use crate::model::HeapSum;

pub const DEFINITION: Definition = Definition {
    name: "mapped",
    title: "mapped memory",
    help: "Bytes from mmap and brk in the range, and still mapped at its end",
    unit: Unit::Bytes,
    kind: Kind::Level,
    parts: &[],
    is_in_menu: true,
    pprof_types: &[],
    overall: Field::as_weight("mapped_bytes", "Mapped"),
    own: Field::as_weight("self_mapped_bytes", "Self mapped"),
    total: Field::as_weight("mapped_bytes", "Mapped"),
    needs: "a recording of the heap: record with --heap",
    variance: exact,
    from_events: Some(|profile| HeapSum { of_mappings: true, ..HeapSum::LIVE }.amounts(profile)),
};
