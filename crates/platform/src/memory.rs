//! Allocator settings for the current process.

/// Makes the allocator return large blocks to the operating system when they are freed.
///
/// By default, glibc raises its mmap threshold to the size of each large block that is freed, and
/// retains blocks of that size afterwards. One large tool result would then occupy twice its size for
/// the rest of the session.
pub fn configure_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "the standard library cannot configure the system allocator")]
    // SAFETY: `mallopt` takes two integers and locks the allocator state that it modifies.
    unsafe {
        const MMAP_THRESHOLD_BYTES: i32 = 2 << 20;
        libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
        // Setting one threshold disables the dynamic growth of the other, whose default trims the heap too often.
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * MMAP_THRESHOLD_BYTES);
    }
}
