//! Time blocked on locks, I/O and all else but timed sleeps. Go's profiles call it delay.

use super::definition::exact;
use super::{Definition, Field, Kind, Unit};

pub const DEFINITION: Definition = Definition {
    name: "wait",
    title: "waiting",
    help: "Time blocked, other than in timed sleeps",
    unit: Unit::Nanoseconds,
    kind: Kind::Sum,
    parts: &[],
    is_in_menu: false,
    pprof_types: &["wait", "delay"],
    overall: Field::shown("wait_ns", "Wait"),
    own: Field::as_weight("self_wait_ns", "Self wait"),
    total: Field::shown("wait_ns", "Wait"),
    needs: "off-CPU time: record with --off-cpu",
    variance: exact,
    from_events: None,
};
