//! Readings as they leave a poller.

use std::sync::Arc;

use crate::model::{Nanos, Owner, Pid, SeriesKind};

/// Something that has counters, such as a process or a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub owner: Owner,
    /// The name of the group of series. It is empty for a process, which goes by its own name.
    pub group: String,
    pub pid: Pid,
    /// Text that goes before the names of the subject's series.
    pub prefix: String,
}

impl Subject {
    pub fn named(owner: Owner, group: String) -> Arc<Self> {
        Self { owner, group, pid: Pid(0), prefix: String::new() }.into()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Metric {
    pub name: &'static str,
    /// The unit is empty for a plain number.
    pub unit: &'static str,
    pub kind: SeriesKind,
}

impl Metric {
    pub const fn gauge(name: &'static str, unit: &'static str) -> Self {
        Self { name, unit, kind: SeriesKind::Gauge }
    }

    pub const fn cumulative(name: &'static str, unit: &'static str) -> Self {
        Self { kind: SeriesKind::Cumulative, ..Self::gauge(name, unit) }
    }

    pub const fn increment(name: &'static str) -> Self {
        Self { kind: SeriesKind::Increment, ..Self::gauge(name, "") }
    }
}

/// One round of one poller.
#[derive(Debug, Default)]
pub struct Polled {
    pub readings: Vec<(Arc<Subject>, Metric, Nanos, f64)>,
    pub failures: u64,
}
