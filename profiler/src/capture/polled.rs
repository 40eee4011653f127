//! Readings as they leave a poller.

use std::sync::Arc;

use crate::model::{Nanos, Owner, Pid, SeriesKind};

/// What has counters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub owner: Owner,
    /// Empty for a process, which goes by its name.
    pub group: String,
    pub pid: Pid,
    /// Goes before the names of its series.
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
    /// Empty for a plain number.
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
