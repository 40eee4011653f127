//! Marks say which request, frame or task a program is working on. `rprof record` puts each sample
//! under the marks that were open on its thread, and times every span exactly.
//!
//! ```
//! fn handle(path: &str) {
//!     rprof_marks::span!("request");
//!     rprof_marks::tag("path", path);
//!     let parsing = rprof_marks::span("parse");
//!     drop(parsing);
//! }
//! # handle("/");
//! ```
//!
//! Marks are off, and cost under a nanosecond, until a recorder attaches or the program calls
//! [`set_enabled`]. Names may be any bytes, and are copied.

#[cfg(feature = "cuda")]
pub mod cuda;
mod events;
pub mod flight;
#[cfg(any(feature = "cuda", feature = "opengl", feature = "vulkan"))]
#[doc(hidden)]
pub mod gpu;
#[doc(hidden)]
pub mod interop;
#[cfg(feature = "tracing")]
mod layer;
#[cfg(feature = "opengl")]
pub mod opengl;
mod property;
mod runtime;
mod spans;
mod tags;
mod task;
#[cfg(feature = "vulkan")]
pub mod vulkan;
#[doc(hidden)]
pub mod wire;

pub use events::{Link, frame, instant, link_in, link_out, log, set_thread_name, tagged_instant};
#[cfg(feature = "tracing")]
pub use layer::{MarksLayer, layer};
#[doc(hidden)]
pub use property::reading;
pub use property::{Group, Property, PropertyValue, reset_frame_properties, snapshot_properties};
#[doc(hidden)]
pub use runtime::switch::{SWITCH, Switch};
pub use spans::{Flags, Span, begin, begin_with, end, end_named, span, span_with};
#[doc(hidden)]
pub use spans::{begin_unchecked, end_unchecked};
pub use tags::{TagValue, tag};
pub use task::{AsyncSpan, Entered};

use runtime::{process, switch, thread};

/// Whether marks are being recorded. Ask before building a name or a tag that is costly.
#[inline(always)]
pub fn is_on() -> bool {
    #[cold]
    fn is_on_once_started() -> bool {
        thread::ensure_started();
        switch::may_be_on()
    }
    switch::may_be_on() && (switch::state() & switch::UNSTARTED == 0 || is_on_once_started())
}

/// Turns marks on or off for the program's own [`flight`] recorder. They stay on for as long as
/// any other recorder is attached.
pub fn set_enabled(is_enabled: bool) {
    thread::ensure_started();
    process::switch_program(is_enabled);
}
