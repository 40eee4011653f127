//! Views of a profile. They need no privilege and know nothing of how it was made.

mod flat;
mod function;
mod summary;
mod tree;

pub use flat::flat_profile;
pub use function::{Function, FunctionId, FunctionKind, Functions};
pub use summary::Summary;
pub use tree::CallTree;
