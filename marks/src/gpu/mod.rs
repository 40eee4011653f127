//! What the spans of CUDA, OpenGL and Vulkan have in common.

#![expect(unsafe_code, reason = "finds the functions of drivers")]

#[cfg(any(feature = "opengl", feature = "vulkan"))]
pub(crate) mod queries;

#[cfg(any(feature = "opengl", feature = "vulkan"))]
pub use self::queries::{Listener, finish, listen};
use crate::wire::gpu::{GpuRecord, MAX_NAME_BYTES};

/// A span whose times are known, in `CLOCK_MONOTONIC` nanoseconds.
#[derive(Debug, PartialEq, Eq)]
pub struct Timed {
    pub name: Vec<u8>,
    pub depth: usize,
    /// When the CPU began it.
    pub issued: u64,
    pub start: u64,
    pub end: u64,
}

/// Writes a tree, given outermost first, so that a span goes out after those inside it. `common`
/// has the kind and the numbers that they share.
pub(crate) fn write_tree(common: GpuRecord, spans: &[Timed]) {
    let mut open: Vec<&Timed> = Vec::new();
    for next in spans.iter().map(Some).chain([None]) {
        while let Some(span) = open.last().filter(|_| open.len() > next.map_or(0, |it| it.depth)) {
            let path = Vec::from_iter(open.iter().map(|it| &it.name[..])).join(&0);
            let mut record = GpuRecord::new(common.kind, &path, [span.start, span.end]);
            (record.correlation, record.device, record.stream) =
                (common.correlation, common.device, common.stream);
            // Cut short, it would pass for a span around it.
            let is_cut = open.len() > 1 && path.len() > MAX_NAME_BYTES;
            if is_cut { GpuRecord::lost(1) } else { record }.write();
            open.pop();
        }
        open.extend(next);
    }
}

/// From a library, only if the program has loaded that. `F` must be the function's type.
#[cfg(any(feature = "cuda", feature = "opengl"))]
pub(crate) unsafe fn loaded_function<F: Copy>(
    library: &std::ffi::CStr,
    name: &std::ffi::CStr,
) -> Option<F> {
    // SAFETY: both are C strings; and the caller's promise.
    unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let address = if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) };
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}
