//! What a process was started with, to tell which option it needs for a useful perf map.

use crate::resolve::processes::Process;

/// Whether the process has mapped a file whose name begins with `start`.
pub fn has_mapped(process: &Process, start: &str) -> bool {
    let mut names =
        process.space.mappings().iter().filter_map(|it| it.file.as_ref()?.path.file_name());
    names.any(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// A process's arguments and environment, or `None` once it has gone.
pub struct Options(pub Option<String>);

impl Options {
    pub fn lack(&self, option: &str) -> bool {
        self.0.as_ref().is_some_and(|all| !all.contains(option))
    }
}
