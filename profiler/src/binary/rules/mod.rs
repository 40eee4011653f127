//! Compiles unwind rules from a file's call frame information, Go's tables or its instructions.

pub mod block;
mod cfi;
pub mod fibers;
mod go;
#[cfg(test)]
#[cfg(target_arch = "x86_64")]
mod tests;
mod uncovered;

pub use self::block::rule_in_generated;
pub use self::uncovered::{has_v8, rules_of_function};
