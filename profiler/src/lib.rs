//! rprof, a whole-system profiler for Linux. Its interface is the command line, and [`ctl`] for
//! the counters of a run. `docs/architecture.md` says how the modules fit together.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("rprof runs on Linux, on x86-64 and aarch64");

mod agent;
mod annotate;
mod binary;
mod capture;
#[doc(hidden)]
pub mod cli;
mod counters;
pub mod ctl;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod instrument;
mod log;
mod perf_data;
mod recorder;
mod resolve;
mod saving;
mod serve;
mod system;
mod terminal;

#[cfg(any(test, fuzzing))]
use profiler_analysis::testing;
use profiler_analysis::{import, model, order, output, query, recording, text};
