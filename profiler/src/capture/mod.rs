//! Gets events out of the kernel, in time order.

pub mod bpf;
mod cgroup_filter;
pub mod command_line;
mod container;
mod drain;
mod engine;
mod error;
mod event;
pub mod machine;
pub mod marks;
mod name_pattern;
mod perf_rings;
mod perf_samples;
mod polled;
mod priority;
pub mod probes;
#[cfg(test)]
pub mod saved;
mod side_walk;
pub mod snapshot;
mod sources;
mod target;
mod task_events;
mod thread_list;
mod trigger;
mod wakeups;

use std::sync::LazyLock;

pub use container::{Container, container_of};
pub use drain::{Batch, Cadence, Drain};
use engine::Sampling;
pub use engine::{Choice, Engine};
pub use error::CaptureError;
pub use event::{CodeMapping, Event, EventKind, ProbeHit, ProbedMark, RawSample, StackCopy};
pub use name_pattern::NamePattern;
pub use perf_samples::{FIRST_CONTEXT, fixed_name, without_user_state};
pub use polled::{Metric, Polled, Subject};
pub use priority::Priority;
pub use side_walk::{Code, SideWalk};
pub use sources::{Method, Sources};
pub use target::{Target, cgroup_members};
use task_events::TaskEvents;
pub use thread_list::{CHECKED_BY_CALLER, ListedThread, ThreadLister};
pub use trigger::{SampledEvent, Trigger};

use crate::model::Nanos;

/// The kernel's own `CLOCK_MONOTONIC`, which a time namespace shifts for rprof but not for eBPF.
pub fn now() -> Nanos {
    static SHIFT: LazyLock<i64> = LazyLock::new(|| snapshot::clock_shift("self"));
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    Nanos((time.tv_sec * 1_000_000_000 + time.tv_nsec - *SHIFT) as u64)
}
