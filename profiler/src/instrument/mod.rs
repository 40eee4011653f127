//! Counts and times functions, and follows USDT probes, Remotery's calls and exceptions, in
//! programs that were not built for it. One thread does the slow work of reading their code.

mod code;
mod control;
mod ctl_state;
mod debuggers;
mod diagnosis;
mod heap_trial;
mod inlining;
pub mod listing;
mod loader_paths;
mod members;
mod pattern;
mod placement;
mod plan;
mod planting;
mod prober;
mod request;
mod symbols;
pub mod usdt;
mod usdt_pattern;
mod vulkan;
mod worker;

pub use self::control::Control;
pub use self::pattern::FunctionPattern;
pub use self::plan::{HeapProbes, ProbeSpec, Timer};
pub use self::usdt_pattern::UsdtPattern;
pub use self::worker::{ProbeSettings, prepare};
