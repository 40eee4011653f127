//! A profile: chunks of timed events over interned tracks, stacks, frames and names.
//!
//! Events are the truth and trees are query results. Nothing here knows how events were captured.

mod chunk;
mod frame;
mod profile;
mod table;
mod units;

pub use chunk::{Chunk, Loss, LossKind, Sample};
pub use frame::{Frame, FrameId, Module, ModuleId, Symbol, Truncation};
pub use profile::{Profile, RunInfo, StackId, Track, TrackId};
pub(crate) use table::id_type;
pub use table::{Id, StringId, Table};
pub use units::{FileOffset, Nanos, Pid};
