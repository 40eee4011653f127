//! Keeps glibc's allocator from holding on to memory that rprof has freed.

/// Gives freed pages back. glibc would keep those of old tables, and so grow with each copy.
#[expect(unsafe_code, reason = "the allocator has no safe interface")]
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and locks what it touches.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Gives each large block a mapping of its own, so that a table grows in place and leaves no hole.
/// glibc stops doing that by itself once a large block has been freed.
#[expect(unsafe_code, reason = "the allocator has no safe interface")]
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes two numbers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        // Setting that one also fixes these two, at sizes that cost a system call every few blocks.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TOP_PAD, 1 << 20);
    }
}

/// For a server of a file. Each question builds tables as large as the last one's, and fresh pages
/// would take a quarter of its time.
#[expect(unsafe_code, reason = "the allocator has no safe interface")]
pub fn reuse_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes two numbers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
        // With less than the size of a thread's heap, an empty one is unmapped.
        libc::mallopt(libc::M_TOP_PAD, 64 << 20);
    }
}
