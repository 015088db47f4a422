//! Keeps glibc from holding on to what the compiler has freed. With another C library this does nothing.
#![cfg_attr(
    all(target_os = "linux", target_env = "gnu"),
    expect(unsafe_code, reason = "the standard library has no such calls")
)]

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod glibc {
    use std::ffi::c_int;

    pub const M_TRIM_THRESHOLD: c_int = -1;
    pub const M_MMAP_THRESHOLD: c_int = -3;

    // SAFETY: these are glibc's signatures. Both take any values, lock the heap, and touch only free memory.
    unsafe extern "C" {
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        pub safe fn malloc_trim(padding: usize) -> c_int;
    }
}

/// Left alone, glibc raises these thresholds to suit the largest block that was freed. Each thread's heap may then
/// keep up to 64 MiB at its top, which [`return_free_memory`] does not reach. Call this before any thread starts.
pub fn fix_thresholds() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for threshold in [glibc::M_MMAP_THRESHOLD, glibc::M_TRIM_THRESHOLD] {
        glibc::mallopt(threshold, 1 << 20);
    }
}

/// A compilation leaves about 100 MiB free and resident.
pub fn return_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    glibc::malloc_trim(0);
}
