//! rprof, a whole-system profiler for Linux. Its interface is the command line; see
//! `docs/architecture.md` for how the modules fit together.

mod capture;
#[doc(hidden)]
pub mod cli;
mod credentials;
mod model;
mod output;
mod query;
mod recorder;
mod resolve;
#[cfg(test)]
mod testing;
mod text;
