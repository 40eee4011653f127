//! What a run that never ends needs of the allocator.

/// glibc otherwise keeps the pages of the old tables, and each copy would raise the process's size.
#[expect(unsafe_code, reason = "the allocator has no safe interface")]
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks what it touches.
    unsafe {
        libc::malloc_trim(0);
    }
}
