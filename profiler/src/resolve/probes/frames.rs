//! Tells which calls of a function end a frame.
//!
//! One call may pass several functions of the name: libGL's `glXSwapBuffers` calls libGLX's, and an
//! overlay calls the one that it replaces. So a frame ends only when one of them comes round again.

use rustc_hash::FxHashMap;

use crate::model::Pid;

#[derive(Default)]
pub struct FrameCalls {
    /// The probes that each thread has passed since it last ended a frame of each name.
    passed: FxHashMap<(Pid, Box<str>), Vec<u32>>,
}

impl FrameCalls {
    pub fn ends_frame(&mut self, tid: Pid, name: &str, probe: u32) -> bool {
        let passed = self.passed.entry((tid, name.into())).or_default();
        if passed.contains(&probe) {
            passed.clear();
        }
        passed.push(probe);
        passed.len() == 1
    }

    pub fn end_thread(&mut self, tid: Pid) {
        self.passed.retain(|(it, _), _| *it != tid);
    }
}
