//! The commands that look at a running machine from a terminal: `rprof stacks` and `rprof top`.

pub mod stacks;
pub mod top;
