//! Names the code in a file, from its symbol tables, its DWARF or a separate debug file.

pub mod debug_file;
mod debuginfod;
mod demangle;
mod elf_limits;
pub mod file;
mod kernel;
mod public_names;
mod sources;
mod split_dwarf;
mod split_functions;
mod symbol_table;

use std::sync::Arc;

pub use self::debuginfod::Artifact;
pub use self::demangle::{demangle, demangle_type};
pub use self::kernel::KernelSymbols;
pub use self::sources::{DebugSources, in_perfs_cache};

#[derive(Clone, Debug)]
pub struct Function {
    pub name: Arc<str>,
    /// The function's other names, separated by spaces.
    pub aliases: Option<Arc<str>>,
    pub file: Option<String>,
    pub line: u32,
}

impl Function {
    pub fn named(name: Arc<str>) -> Self {
        Self { name, aliases: None, file: None, line: 0 }
    }
}
