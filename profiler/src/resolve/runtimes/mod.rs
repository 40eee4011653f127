//! Frames that are in no file: those of interpreters, and of code that is compiled as it runs.

mod jit;
pub mod perf_map;
mod python;

use rustc_hash::FxHashSet;

pub use self::jit::Jits;
pub use self::python::{PythonFile, Pythons};

/// Says each kind of thing once, because a machine may run a thousand such processes.
pub struct Notices {
    say: fn(&str),
    said: FxHashSet<&'static str>,
}

impl Notices {
    pub fn new(say: fn(&str)) -> Self {
        Self { say, said: FxHashSet::default() }
    }

    fn tell(&mut self, subject: impl FnOnce() -> String, text: &'static str) {
        if self.said.insert(text) {
            (self.say)(&format!("{} {text}", subject()));
        }
    }
}
