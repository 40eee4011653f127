//! Spans that time work in Vulkan's command buffers, with a timestamp query at each end.
//!
//! ```no_run
//! # use rprof_marks::vulkan::{Handles, Queue};
//! # unsafe fn draw(handles: Handles, commands: rprof_marks::vulkan::Handle) { unsafe {
//! let queue = Queue::new(handles).expect("no timestamps");
//! // For each frame:
//! let shadows = queue.span(commands, "shadows");
//! // Record commands.
//! drop(shadows);
//! // Submit them, and then:
//! queue.collect();
//! # }}
//! ```
//!
//! They show on a track of their own, as `NAME (Vulkan)`. Only dropping the [`Queue`] waits for the GPU.

#![expect(unsafe_code, reason = "calls the Vulkan driver")]

mod binding;
mod functions;

use std::cell::RefCell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::Arc;

use self::binding::Binding;
use self::functions::Functions;
#[doc(hidden)]
pub use self::functions::Table;
use crate::gpu::queries::Open;

/// A `VkInstance`, `VkPhysicalDevice`, `VkDevice`, `VkQueue` or `VkCommandBuffer`.
pub type Handle = *mut c_void;

/// The fewest bits that Vulkan lets a queue's timestamps have, if it has any.
const FEWEST_BITS: u32 = 36;

thread_local! {
    static OPEN: RefCell<Open<Binding, Handle>> = const { RefCell::new(Open::NEW) };
}

/// Laid out as C's `rprof_vulkan_handles`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Handles {
    pub instance: Handle,
    pub physical_device: Handle,
    pub device: Handle,
    pub queue: Handle,
    pub queue_family: u32,
    /// `vkGetInstanceProcAddr`.
    pub get_instance_proc_addr: *const c_void,
}

/// Why a queue cannot be timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub &'static std::ffi::CStr);

impl std::fmt::Display for Error {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0.to_string_lossy())
    }
}

impl std::error::Error for Error {}

/// Times the command buffers that go to one queue. Any threads may record spans in it.
pub struct Queue(Arc<Binding>);

impl Queue {
    /// # Safety
    ///
    /// The handles must be valid until this is dropped, and no other thread may use the queue during
    /// that drop. The device must have the features `hostQueryReset` and `timelineSemaphore` on.
    pub unsafe fn new(handles: Handles) -> Result<Self, Error> {
        let Handles { physical_device, device, queue, .. } = handles;
        // SAFETY: the caller's promise.
        unsafe {
            let (functions, bits) = (Functions::of(&handles)?, functions::valid_bits(&handles)?);
            Binding::new([physical_device, device, queue], functions, bits).map(Self)
        }
    }

    /// For Remotery, which does not say which family the queue is of.
    ///
    /// # Safety
    ///
    /// As [`Queue::new`]. The handles are the physical device, the device and the queue.
    #[doc(hidden)]
    pub unsafe fn with_table(handles: [Handle; 3], table: &Table) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        unsafe { Binding::new(handles, Functions::from_table(table)?, FEWEST_BITS).map(Self) }
    }

    /// Does nothing while marks are off.
    ///
    /// # Safety
    ///
    /// `commands` must be recording until the span is dropped, outside any render pass with
    /// multiview, and be submitted at most once, to this queue.
    pub unsafe fn span(&self, commands: Handle, name: impl AsRef<[u8]>) -> VulkanSpan {
        let has_begun = crate::is_on();
        if has_begun {
            // SAFETY: the caller's promise.
            unsafe { self.begin(commands, name.as_ref()) };
        }
        VulkanSpan { has_begun, stays_on_thread: PhantomData }
    }

    /// Times a span whether or not marks are on.
    ///
    /// # Safety
    ///
    /// As [`Queue::span`], until [`end`].
    #[doc(hidden)]
    pub unsafe fn begin(&self, commands: Handle, name: &[u8]) {
        let query = OPEN.try_with(|it| it.borrow_mut().begin(&self.0, name, commands));
        // SAFETY: the caller's promise.
        query.ok().flatten().inspect(|&query| _ = unsafe { self.0.write(commands, query) });
    }

    /// Call it once a frame, after the frame's commands have been submitted. It picks up what the
    /// GPU has finished, and submits a semaphore's signal to learn when it finishes the rest.
    ///
    /// # Safety
    ///
    /// No other thread may use the queue meanwhile.
    pub unsafe fn collect(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.0.collect() };
    }
}

/// Waits until the queue is idle, because the GPU may be writing to the queries.
impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the promise that was made to `new`.
        unsafe { self.0.unbind() };
    }
}

/// Ends its span when dropped.
#[must_use = "the span ends when this is dropped"]
#[derive(Debug)]
pub struct VulkanSpan {
    has_begun: bool,
    stays_on_thread: PhantomData<*const ()>,
}

impl Drop for VulkanSpan {
    fn drop(&mut self) {
        if self.has_begun {
            end();
        }
    }
}

/// Begins a span that only keeps an [`end`] from ending another.
#[doc(hidden)]
pub fn begin_untimed() {
    let _ = OPEN.try_with(|it| it.borrow_mut().begin_untimed());
}

/// Ends this thread's innermost Vulkan span.
#[doc(hidden)]
pub fn end() {
    // SAFETY: the promise that was made when the span began.
    let write = |binding: &Binding, commands, query| unsafe { binding.write(commands, query) };
    let _ = OPEN.try_with(|it| it.borrow_mut().end(write));
}
