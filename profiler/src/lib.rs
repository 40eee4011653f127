//! rprof, a whole-system profiler for Linux. Its interface is the command line, and [`ctl`] for
//! the counters of a run. `docs/architecture.md` says how the modules fit together.

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("rprof runs on Linux, on x86-64 and aarch64");

mod agent;
mod allocator;
mod capture;
#[doc(hidden)]
pub mod cli;
mod counters;
mod credentials;
pub mod ctl;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod http;
#[cfg(test)]
mod layers;
mod probes;
mod recorder;
mod resolve;
mod said_once;
mod saving;
mod serve;
mod terminal;

#[cfg(any(test, fuzzing))]
use profiler_analysis::testing;
use profiler_analysis::{import, model, output, query, recording, text};

/// Waits for a thread, and carries on its panic if it had one.
fn join<T>(thread: std::thread::JoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
