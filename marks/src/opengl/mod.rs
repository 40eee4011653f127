//! Spans that time work in the current OpenGL context, with a timestamp query at each end.
//!
//! ```no_run
//! let shadows = rprof_marks::opengl::span("shadows");
//! // Draw.
//! drop(shadows);
//! // Before the context is destroyed:
//! rprof_marks::opengl::unbind();
//! ```
//!
//! They show on a track of their own, as `NAME (OpenGL)`. Results are picked up as later spans
//! begin, and only [`unbind`] waits for the GPU. The context must come from EGL or GLX, and have
//! OpenGL 3.3, `ARB_timer_query` or `EXT_disjoint_timer_query`.

#![expect(unsafe_code, reason = "calls the OpenGL driver")]

mod context;
mod driver;
mod handle;

use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Once;

use self::context::Context;
use crate::gpu::queries::Open;
use crate::wire::gpu::GpuRecord;

thread_local! {
    static OPEN: RefCell<Open<Context, ()>> = const { RefCell::new(Open::NEW) };
}

/// Ends its span when dropped, at which time the same context must be current.
#[must_use = "the span ends when this is dropped"]
#[derive(Debug)]
pub struct OpenGlSpan {
    has_begun: bool,
    stays_on_thread: PhantomData<*const ()>,
}

/// Does nothing while marks are off. Without a context that can time it, the span counts as lost
/// and the log says why.
pub fn span(name: impl AsRef<[u8]>) -> OpenGlSpan {
    let has_begun = crate::is_on();
    if has_begun {
        begin(name);
    }
    OpenGlSpan { has_begun, stays_on_thread: PhantomData }
}

impl Drop for OpenGlSpan {
    fn drop(&mut self) {
        if self.has_begun {
            end();
        }
    }
}

/// As [`span`], for one that [`end`] ends.
pub fn begin(name: impl AsRef<[u8]>) {
    static SAID: Once = Once::new();
    if !crate::is_on() {
        let _ = OPEN.try_with(|it| it.borrow_mut().begin_untimed());
    } else if let Err(why) = try_begin(name.as_ref()) {
        SAID.call_once(|| crate::log(format!("rprof: OpenGL spans are not timed: {why}")));
        GpuRecord::lost(1).write();
    }
}

/// Times a span whether or not marks are on. It needs its [`end`] even if it fails.
#[doc(hidden)]
pub fn try_begin(name: &[u8]) -> Result<(), &'static str> {
    let begin = |open: &RefCell<Open<Context, ()>>| {
        let open = &mut *open.borrow_mut();
        let context = Context::current(|it| open.has(it)).inspect_err(|_| open.begin_untimed())?;
        if !open.has(&context) {
            context.collect_if_due();
        }
        open.begin(&context, name, ()).inspect(|&query| context.write(query));
        Ok(())
    };
    OPEN.try_with(begin).unwrap_or(Ok(()))
}

/// Ends this thread's innermost OpenGL span.
pub fn end() {
    let write =
        |context: &Context, (), query| context.is_current().then(|| context.write(query)).is_some();
    let _ = OPEN.try_with(|it| it.borrow_mut().end(write));
}

/// Picks up all that the GPU has finished in the current context, without waiting. It is optional,
/// and best called between frames, as it may make the driver flush.
pub fn collect() {
    Context::known().inspect(|it| it.collect(0));
}

/// Waits for the current context's spans, and deletes its queries. Without this, those of the last
/// 50 ms are counted as lost.
pub fn unbind() {
    Context::known().inspect(|it| it.unbind());
}
