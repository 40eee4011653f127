mod agent;
pub mod call_graph;
mod calls;
mod doubles;
mod folded;
mod process;
mod report;
mod server;
mod store;
mod svg;
mod terminal;
mod workspace;

pub use agent::Agent;
pub use calls::tool;
pub use folded::{Folded, Stack};
pub use process::{Finished, Running, wait_until};
pub use report::{Report, Row};
pub use server::{Server, Stream};
pub use store::{Store, received};
pub use svg::svg_frames;
pub use workspace::{Cgroup, NOBODY, Workspace, built, program_source, repository};

/// rprof's default rate.
pub const HZ: f64 = 997.0;

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64, what: &str) {
    let error = (actual - expected).abs() / expected;
    assert!(error <= tolerance, "{what}: {actual:.1} is {:.1}% from {expected:.1}", 100.0 * error);
}
