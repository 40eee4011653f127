//! The half of rprof that works on any profile: its model, its files, and the views of it.
//!
//! Nothing here needs Linux or a privilege. `docs/architecture.md` says how the modules fit together.

pub mod import;
pub mod model;
pub mod order;
pub mod output;
pub mod pprof_schema;
pub mod protobuf;
pub mod query;
pub mod recording;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
