//! Spans that time work on a CUDA stream, with an event at each end. Nothing here waits for the GPU:
//! a thread of this module asks when the events have happened.
//!
//! ```no_run
//! # let stream = std::ptr::null_mut();
//! // SAFETY: the stream is of this thread's current context, and outlives the span.
//! let _forward = unsafe { rprof_marks::cuda::span("forward", stream) };
//! // Launch kernels on `stream`.
//! ```
//!
//! They show on a track of their own, as `NAME (CUDA)`. Work of other streams can lengthen them.

#![expect(unsafe_code, reason = "calls the CUDA driver")]

mod collector;
mod driver;

use std::cell::RefCell;
use std::ffi::c_void;
use std::marker::PhantomData;

#[doc(hidden)]
pub use self::collector::collect;
use self::collector::{Pending, Tree};
#[doc(hidden)]
pub use self::driver::Driver;
#[doc(hidden)]
pub use crate::gpu::Timed;
use crate::runtime::system;

/// A `CUstream` or a `cudaStream_t`. Null is the default stream.
pub type Stream = *mut c_void;

/// Spans past this many in one tree are not timed.
const MAX_SPANS: usize = 4096;

thread_local! {
    static OPEN: RefCell<Open> = RefCell::default();
}

#[derive(Default)]
struct Open {
    tree: Option<Tree>,
    /// Innermost last. `None` for one that is not timed.
    spans: Vec<Option<usize>>,
}

/// Ends its span when dropped.
#[must_use = "the span ends when this is dropped"]
#[derive(Debug)]
pub struct CudaSpan {
    /// `None` if marks were off.
    stream: Option<Stream>,
    stays_on_thread: PhantomData<*const ()>,
}

/// Does nothing while marks are off, if the program has not loaded the driver, or while the stream
/// is being captured into a graph.
///
/// # Safety
///
/// `stream` must be valid in the thread's current context until the span is dropped.
pub unsafe fn span(name: impl AsRef<[u8]>, stream: Stream) -> CudaSpan {
    let driver = crate::is_on().then(Driver::of_process).flatten();
    // SAFETY: the caller's promise.
    driver.inspect(|&driver| unsafe { begin(driver, name.as_ref(), stream, None) });
    CudaSpan { stream: driver.map(|_| stream), stays_on_thread: PhantomData }
}

impl Drop for CudaSpan {
    fn drop(&mut self) {
        // SAFETY: the promise that was made to `span`.
        self.stream.inspect(|&stream| unsafe { end(stream) });
    }
}

/// Is given a finished tree, outermost first, on the collecting thread.
#[doc(hidden)]
pub type Listener = Box<dyn FnOnce(&[Timed]) + Send>;

/// `listener` counts only for an outermost span.
///
/// # Safety
///
/// `stream` must be valid in the driver's context.
#[doc(hidden)]
pub unsafe fn begin(driver: Driver, name: &[u8], stream: Stream, listener: Option<Listener>) {
    let _ = OPEN.try_with(|open| {
        let Open { tree, spans } = &mut *open.borrow_mut();
        if spans.is_empty() {
            let thread = system::thread_id();
            *tree = driver.in_its_context().map(|driver| Tree {
                driver,
                thread,
                spans: Vec::new(),
                listener,
            });
        }
        let is_wanted = |tree: &&mut Tree| tree.spans.len() < MAX_SPANS && !spans.contains(&None);
        let index = tree.as_mut().filter(is_wanted).and_then(|tree| {
            // SAFETY: the caller's promise.
            let (issued, begin) = (system::now(), unsafe { tree.driver.record(stream) }?);
            tree.spans.push(Pending {
                name: name.into(),
                depth: spans.len(),
                issued,
                begin,
                end: None,
            });
            Some(tree.spans.len() - 1)
        });
        spans.push(index);
    });
}

/// # Safety
///
/// As [`begin`].
#[doc(hidden)]
pub unsafe fn end(stream: Stream) {
    let _ = OPEN.try_with(|open| {
        let Open { tree, spans } = &mut *open.borrow_mut();
        if let (Some(Some(index)), Some(tree)) = (spans.pop(), tree.as_mut()) {
            // SAFETY: the caller's promise.
            tree.spans[index].end = unsafe { tree.driver.record(stream) };
        }
        tree.take_if(|_| spans.is_empty()).into_iter().for_each(collector::submit);
    });
}
