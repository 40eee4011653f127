//! The few functions of the CUDA driver that events need.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use super::Stream;

type Status = u32;
type Handle = *mut c_void;

const NOT_READY: Status = 600;
const RELAXED_CAPTURE: u32 = 2;

/// Laid out as Remotery's `rmtCUDABind`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Driver {
    /// Null for whichever is current.
    pub(super) context: Handle,
    set_context: Option<unsafe extern "C" fn(Handle) -> Status>,
    get_context: Option<unsafe extern "C" fn(*mut Handle) -> Status>,
    create: Option<unsafe extern "C" fn(*mut Handle, u32) -> Status>,
    destroy: Option<unsafe extern "C" fn(Handle) -> Status>,
    record: Option<unsafe extern "C" fn(Handle, Stream) -> Status>,
    query: Option<unsafe extern "C" fn(Handle) -> Status>,
    elapsed: Option<unsafe extern "C" fn(*mut f32, Handle, Handle) -> Status>,
}

// SAFETY: the driver's functions and handles may be used from any thread.
unsafe impl Send for Driver {}
// SAFETY: as above.
unsafe impl Sync for Driver {}

#[derive(Clone, Copy)]
pub struct Event(Handle);

// SAFETY: as above.
unsafe impl Send for Event {}

/// From the driver, only if the program has loaded that. `F` must be the function's type.
unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe { crate::gpu::loaded_function(c"libcuda.so.1", name) }
}

/// In the usual mode of capture, asking about an event would spoil any thread's capture of a graph.
pub fn allow_calls_during_captures() {
    // SAFETY: the type is that of `cuda.h`, and the pointer is to a local.
    unsafe {
        let exchange = function::<unsafe extern "C" fn(&mut u32) -> Status>(
            c"cuThreadExchangeStreamCaptureMode",
        );
        exchange.inspect(|exchange| _ = exchange(&mut { RELAXED_CAPTURE }));
    }
}

/// An event would then become a node of the graph.
unsafe fn is_capturing(stream: Stream) -> bool {
    static ASK: OnceLock<Option<unsafe extern "C" fn(Stream, &mut u32) -> Status>> =
        OnceLock::new();
    let mut status = 0;
    // SAFETY: the type is that of `cuda.h`; and the stream is the caller's promise.
    unsafe {
        let ask = ASK.get_or_init(|| function(c"cuStreamIsCapturing"));
        ask.is_some_and(|ask| ask(stream, &mut status) != 0 || status != 0)
    }
}

impl Driver {
    pub(super) fn of_process() -> Option<Self> {
        static FOUND: OnceLock<Driver> = OnceLock::new();
        // SAFETY: the types are those of `cuda.h`.
        let find = || unsafe {
            Some(Self {
                context: null_mut(),
                set_context: Some(function(c"cuCtxSetCurrent")?),
                get_context: function(c"cuCtxGetCurrent"),
                create: function(c"cuEventCreate"),
                destroy: function(c"cuEventDestroy_v2"),
                record: function(c"cuEventRecord"),
                query: function(c"cuEventQuery"),
                elapsed: function(c"cuEventElapsedTime"),
            })
        };
        FOUND.get().copied().or_else(|| find().map(|found| *FOUND.get_or_init(|| found)))
    }

    fn current_context(&self) -> Option<Handle> {
        let mut context = null_mut();
        // SAFETY: the pointer is to a local.
        (unsafe { self.get_context?(&mut context) } == 0).then_some(context)
    }

    /// A context that was reset keeps its handle, and gets a new id. `None` before CUDA 12.
    pub(super) fn context_id(&self) -> Option<u64> {
        static ASK: OnceLock<Option<unsafe extern "C" fn(Handle, &mut u64) -> Status>> =
            OnceLock::new();
        let mut id = 0;
        // SAFETY: the type is that of `cuda.h`; null means the current context.
        unsafe {
            let ask = (*ASK.get_or_init(|| function(c"cuCtxGetId")))?;
            (ask(null_mut(), &mut id) == 0).then_some(id)
        }
    }

    /// `None` if it has no context, and none is current.
    pub(super) fn in_its_context(self) -> Option<Self> {
        let context = if self.context.is_null() { self.current_context()? } else { self.context };
        (!context.is_null()).then_some(Self { context, ..self })
    }

    /// The thread's own context is current again afterwards.
    pub(super) fn with_context<T>(&self, action: impl FnOnce() -> Option<T>) -> Option<T> {
        let (own, set) = (self.current_context()?, self.set_context?);
        // SAFETY: both came from the driver or from the program.
        let switch = |to| own == self.context || unsafe { set(to) } == 0;
        let result = switch(self.context).then(action)?;
        switch(own);
        result
    }

    pub(super) unsafe fn record(&self, stream: Stream) -> Option<Event> {
        // SAFETY: the pointer is to a local; and the stream is the caller's promise.
        self.with_context(|| unsafe {
            let (mut event, record) = (null_mut(), self.record?);
            if is_capturing(stream) || self.create?(&mut event, 0) != 0 {
                return None;
            } else if record(event, stream) != 0 {
                self.destroy(Event(event));
                return None;
            }
            Some(Event(event))
        })
    }

    /// An event that has failed is not pending either.
    pub(super) fn is_pending(&self, event: Event) -> bool {
        // SAFETY: the event came from `record`.
        self.query.is_some_and(|query| unsafe { query(event.0) } == NOT_READY)
    }

    pub(super) fn nanos_between(&self, first: Event, second: Event) -> Option<i64> {
        let mut millis = 0.0;
        // SAFETY: the events came from `record`, and the pointer is to a local.
        let status = unsafe { self.elapsed?(&mut millis, first.0, second.0) };
        (status == 0).then(|| (f64::from(millis) * 1e6).round() as i64)
    }

    pub(super) fn destroy(&self, event: Event) {
        // SAFETY: the event came from `record`, and is not used again.
        self.destroy.inspect(|destroy| _ = unsafe { destroy(event.0) });
    }
}
