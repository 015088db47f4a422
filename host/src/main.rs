use tikv_jemallocator::Jemalloc;

/// glibc's takes a fifth of the host's processor time, and keeps more of what each compilation has freed.
#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

/// Work moves between threads, so more arenas would only scatter the cache. Threads keep only small blocks, and
/// freed pages go back soon.
#[expect(unsafe_code, reason = "jemalloc takes its defaults from a symbol of this name")]
// SAFETY: jemalloc declares the symbol weak, as a pointer to text that ends in a zero byte, which this is.
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &u8 = &c"narenas:2,tcache_max:2048,dirty_decay_ms:200".to_bytes_with_nul()[0];

fn main() -> std::process::ExitCode {
    kubewright::cli::main()
}
