//! Having the C library give freed memory back, which it would keep for ever after one large job.

/// Call it before there are threads.
#[allow(unsafe_code)]
pub fn keep_heap_small() {
    // Left alone, the first of these rises to the size of the largest block that was ever freed.
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (libc::M_MMAP_THRESHOLD, 1 << 20),
        (libc::M_TRIM_THRESHOLD, 4 << 20),
        (libc::M_ARENA_MAX, 2),
    ] {
        // SAFETY: these settings take any positive value, and no other thread allocates yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// Gives the free pages amid the heap back.
#[allow(unsafe_code)]
pub fn return_free_memory() {
    // SAFETY: it takes the allocator's locks, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(1 << 20)
    };
}
