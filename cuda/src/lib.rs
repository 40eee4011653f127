//! What `rprof record --cuda` has CUDA and NVTX load. Kernels, copies and ranges all reach rprof as
//! marks, and a launch's stack through a probe.

#![expect(unsafe_code, reason = "C interfaces on both sides")]

mod activity;
mod cupti;
mod launches;
mod library;
mod nvtx;

use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use rprof_marks::interop::{bytes, lock};

/// Every function that C calls goes through here, so that no panic crosses into it.
fn guarded<T>(action: impl FnOnce() -> T) -> Option<T> {
    // The hook is that of this library's own copy of `std`, and not the program's.
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));
    panic::catch_unwind(AssertUnwindSafe(action)).ok()
}

/// To the terminal, and into the recording's log.
fn warn(message: &str) {
    let line = format!("rprof: {message}\n");
    let _ = std::io::stderr().write_all(line.as_bytes());
    if rprof_marks::is_on() {
        rprof_marks::log(line);
    }
}
