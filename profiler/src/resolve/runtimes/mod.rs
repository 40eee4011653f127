//! Frames that are in no file: those of interpreters, and of code that is compiled as it runs.

mod jit;
pub mod perf_map;
mod python;

use rustc_hash::FxHashSet;
use tracing::warn;

pub use self::jit::Jits;
pub use self::python::{PythonFile, Pythons};

/// Says each kind of thing once, because a machine may run a thousand such processes.
#[derive(Default)]
pub struct Notices {
    said: FxHashSet<&'static str>,
}

impl Notices {
    fn tell(&mut self, subject: impl FnOnce() -> String, text: &'static str) {
        if self.said.insert(text) {
            warn!("{} {text}", subject());
        }
    }
}
