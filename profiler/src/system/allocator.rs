//! What a run that never ends needs of the allocator.

/// Gives freed pages back. glibc would keep those of old tables, and so grow with each copy.
#[expect(unsafe_code, reason = "the allocator has no safe interface")]
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks what it touches.
    unsafe {
        libc::malloc_trim(0);
    }
}
