//! Runs guests: a fresh instance for each call, under limits, with nothing to reach but [`Reads`].
//!
//! [`Reads`]: kubewright_model::contract::Reads

mod bindings;
mod call;
mod clock;
mod compiler;
pub mod component;
pub mod disk_cache;
mod imports;
mod log;
mod processor;
mod program;
mod random;
mod version;
mod wasi;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use kubewright_model::memory::MemoryBudget;
pub use program::Program;
use tokio::sync::Semaphore;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use self::call::Call;
use self::clock::EpochClock;
use self::compiler::Compiler;
use self::processor::Processor;

/// Calls in progress, over all modules. More wait their turn.
const INSTANCES: u32 = 256;
/// Of those, the ones for calls beyond the first of a module. The rest let every module start one call.
const SHARED_INSTANCES: usize = 64;
/// For each instance. A Rust component has one memory and two tables; a Python one has about 20 core instances.
const MEMORIES: u32 = 4;
const TABLES: u32 = 8;
const CORE_INSTANCES: u32 = 100;
const TABLE_ELEMENTS: usize = 100_000;
/// After a call, this much of the memory that it wrote to is put back as it was, and stays. That is cheaper than the
/// page faults of the next call. It takes Linux 6.7, which can tell those pages.
const RESIDENT_MEMORY_BYTES: usize = 1 << 20;
const RESIDENT_TABLE_BYTES: usize = 16 << 10;
/// With this many idle memories kept for their modules, a further module takes over one of them.
const WARM_MEMORIES: u32 = 16;
/// A guest's stack. Deeper recursion traps.
const STACK_BYTES: usize = 1 << 20;

/// Compiles components. Clones share one wasmtime engine.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    engine: Engine,
    linker: Linker<Call>,
    clock: EpochClock,
    instances: Semaphore,
    shared_instances: Semaphore,
    processor: Arc<Processor>,
    memory: MemoryBudget,
    compiler: Compiler,
}

impl Sandbox {
    /// Compiled code is kept below `cache_dir`, which must be writable by trusted users only.
    pub fn new(cache_dir: Option<PathBuf>) -> Result<Self> {
        let mut config = Config::new();
        config.epoch_interruption(true).max_wasm_stack(STACK_BYTES).async_stack_size(4 * STACK_BYTES);
        config.wasm_backtrace_max_frames(None).generate_address_map(false).native_unwind_info(false);
        // The pool reserves terabytes of address space, which `ulimit -v` and some kernels refuse.
        let engine = Engine::new(config.clone().allocation_strategy(InstanceAllocationStrategy::Pooling(pool())))
            .or_else(|_| Engine::new(&config))?;

        let mut linker = Linker::new(&engine);
        wasi::link(&mut linker)?;
        bindings::MutatingController::add_to_linker::<_, HasSelf<_>>(&mut linker, |call| call)?;
        let memory = MemoryBudget::default();
        Ok(Self(Arc::new(Shared {
            clock: EpochClock::start(&engine)?,
            compiler: Compiler::new(engine.clone(), cache_dir.map(|dir| dir.join("compiled")), memory.clone()),
            engine,
            linker,
            instances: Semaphore::new(INSTANCES as usize),
            shared_instances: Semaphore::new(SHARED_INSTANCES),
            processor: Arc::default(),
            memory,
        })))
    }

    /// Compiles a component, or loads the code cached for it, and checks its imports and exports.
    /// `sha256` names the code in the cache, so it must be the checked hash of `wasm`, in hexadecimal.
    pub async fn compile(&self, wasm: Bytes, sha256: String) -> Result<Program> {
        let component = self.0.compiler.load_or_compile(wasm, &sha256).await?;
        Program::link(self.0.clone(), &component)
    }

    /// What compilation and `describe` draw on. An engine that runs these programs should share it.
    pub fn memory(&self) -> &MemoryBudget {
        &self.0.memory
    }
}

fn pool() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(INSTANCES).total_stacks(INSTANCES);
    // With a cap on each component and room for all of them at the cap, no module can use up another's share.
    pool.max_memories_per_component(MEMORIES).total_memories(INSTANCES * MEMORIES);
    pool.max_tables_per_component(TABLES).total_tables(INSTANCES * TABLES);
    pool.max_core_instances_per_component(CORE_INSTANCES).total_core_instances(INSTANCES * CORE_INSTANCES);
    pool.max_tables_per_module(TABLES).table_elements(TABLE_ELEMENTS);
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(RESIDENT_MEMORY_BYTES);
    }
    pool.table_keep_resident(RESIDENT_TABLE_BYTES).max_unused_warm_slots(WARM_MEMORIES);
    pool
}
