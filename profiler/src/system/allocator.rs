//! Tells glibc's allocator when to keep the memory that rprof has freed, and when to give it back.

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
pub fn map_large_blocks() {
    set_megabytes(1, 2, 1);
}

/// For a server of a file. Each question builds tables as large as the last one's, and fresh pages
/// would take a quarter of its time.
pub fn reuse_large_blocks() {
    // With less padding than the size of a thread's heap, an empty one is unmapped.
    set_megabytes(32, 256, 64);
}

/// Setting one of these fixes the other two, at sizes that cost a system call every few blocks.
#[expect(unsafe_code, reason = "the allocator has no safe interface")]
fn set_megabytes(mapped_from: i32, trimmed_from: i32, padding: i32) {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes two numbers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, mapped_from << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, trimmed_from << 20);
        libc::mallopt(libc::M_TOP_PAD, padding << 20);
    }
}
