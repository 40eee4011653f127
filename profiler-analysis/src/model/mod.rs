//! A profile: chunks of timed events over interned tracks, stacks, frames and names.
//!
//! Events are the truth and trees are query results. Nothing here knows how events were captured.

mod cause;
mod chunk;
mod container;
mod copy;
mod cost;
mod frame;
mod heap;
mod latency;
mod marks;
mod measure;
mod overview;
mod period;
mod probes;
mod profile;
mod run_info;
mod series;
mod sums;
mod table;
mod units;

pub use cause::{Cause, WaitKind};
pub use chunk::{Block, BlockKind, Chunk, Loss, LossKind, Sample, StackTotal, ThreadTimes, Waker};
pub use container::ContainerNames;
pub use copy::Copier;
pub use cost::Cost;
pub use frame::{
    ANONYMOUS_CODE, BUILT_IN_MODULE, CodeKind, Frame, FrameId, GPU_FRAME, GUESSED_STEP, JIT_CODE,
    Module, ModuleId, NATIVE_GAP, Symbol, Truncation, WAITING_FOR_CPU, WAITING_FOR_GVL,
    WAITING_THEN_FOR_GVL, anonymous_function, is_jitdump,
};
pub use heap::{HeapChange, HeapStep, HeapSum, PARTS_OF_A_BLOCK, memory_series, time_of_peak};
pub use latency::Latency;
pub use marks::{
    Calls, Link, LogLine, MarkId, MarkNode, Span, SpanKind, Tag, TagId, TagValue, span_flag,
};
pub use measure::{Amounts, Context, Field, ForeignMeasure, Kind, Measure, Measures, Unit};
pub use overview::OVERVIEW_PERIOD;
pub use period::{Moment, Period};
pub use probes::{LATE_PROBES, ProbeHits, ProbeKind, heavy_probes, throw_tag};
pub use profile::{Profile, StackId, StackNode, Track, TrackId};
pub use run_info::{GpuIdle, RunInfo};
pub use series::{
    CPU_USE, NOTABLY_STOLEN, Owner, Reading, STOLEN_TIME, Series, SeriesId, SeriesKind,
    cgroup_series, gpu_series, target_series,
};
pub use sums::{SampleSums, Samples};
pub(crate) use table::id_type;
pub use table::{Id, StringId, Table, mix};
pub use units::{FileOffset, Nanos, Pid};
