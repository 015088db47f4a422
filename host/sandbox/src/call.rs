//! The state of one call, and the account of what it has used.

use std::collections::HashSet;
use std::sync::Arc;

use kubewright_model::contract::{Limits, Reads};
use kubewright_model::memory::Share;
use serde_json::Value;
use wasmtime::component::{Resource, ResourceTable};
use wasmtime::{ResourceLimiter, Result, bail, ensure, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::TABLE_ELEMENTS;

/// The API server's own limit on a request's body.
const MAX_JSON_BYTES: usize = 3 << 20;
/// What any value passed to the host is taken to cost beyond its text.
const OVERHEAD_BYTES: usize = 64;
/// The budget has one lock for all calls, so it is not told of smaller changes than this.
const REPORTING_STEP: usize = 256 << 10;

pub struct Call {
    pub table: ResourceTable,
    pub reads: Arc<dyn Reads>,
    pub limits: Limits,
    wasi: WasiCtx,
    memory: Arc<Share>,
    /// What `memory` was last told.
    reported_bytes: usize,
    memory_bytes: usize,
    /// The last answer to a read, which the host holds until the guest has a copy.
    answer_bytes: usize,
    pub host_bytes: usize,
    read_count: usize,
    /// The queries that have been run. Each further run leaves another copy with the host.
    pub used_queries: HashSet<u32>,
    /// The items in all lists of all permissions.
    pub permission_items: usize,
    /// For the client whose request is judged.
    pub warnings: Vec<String>,
}

impl Call {
    pub fn new(wasi: WasiCtx, reads: Arc<dyn Reads>, limits: Limits, memory: Arc<Share>) -> Self {
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.plan_writes + 1000);
        Self {
            table,
            reads,
            limits,
            wasi,
            memory,
            reported_bytes: 0,
            memory_bytes: 0,
            answer_bytes: 0,
            host_bytes: 0,
            read_count: 0,
            used_queries: HashSet::new(),
            permission_items: 0,
            warnings: Vec::new(),
        }
    }

    pub fn count_read(&mut self) -> Result<()> {
        self.read_count += 1;
        ensure!(self.read_count <= self.limits.reads, "it passed its limit of {} reads", self.limits.reads);
        Ok(())
    }

    /// Counts host memory that the guest's data takes.
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.host_bytes += bytes + OVERHEAD_BYTES;
        let limit = self.limits.plan_bytes;
        ensure!(self.host_bytes <= limit, "it passed its plan size limit of {}", mebibytes(limit));
        self.report_memory()
    }

    /// An answer, on its way to the guest.
    pub fn answer(&mut self, json: String) -> Result<Vec<u8>> {
        self.answer_bytes = json.len();
        self.report_memory()?;
        Ok(json.into_bytes())
    }

    fn report_memory(&mut self) -> Result<()> {
        let bytes = self.memory_bytes + self.host_bytes + self.answer_bytes;
        if bytes.abs_diff(self.reported_bytes) >= REPORTING_STEP {
            self.reported_bytes = bytes;
            self.memory.resize(bytes)?;
        }
        Ok(())
    }

    pub fn json(&mut self, bytes: &[u8]) -> Result<Value> {
        ensure!(bytes.len() <= MAX_JSON_BYTES, "it passed the size limit of {} on JSON", mebibytes(MAX_JSON_BYTES));
        let value = kubewright_model::json::parse(bytes).map_err(|error| format_err!("it gave bad JSON: {error}"))?;
        self.charge(bytes.len() + tree_bytes(&value))?;
        Ok(value)
    }

    pub fn hold<T: Send + 'static>(&mut self, value: T) -> Result<Resource<T>> {
        self.charge(size_of::<T>())?;
        Ok(self.table.push(value)?)
    }

    pub fn release<T: 'static>(&mut self, resource: Resource<T>) -> Result<()> {
        Ok(self.table.delete(resource).map(drop)?)
    }
}

/// Roughly what a parsed value takes beyond its text. A map's smallest node has room for 11 entries.
fn tree_bytes(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::Array(items) => items.iter().map(tree_bytes).sum(),
            Value::Object(map) if !map.is_empty() => 600 + map.values().map(tree_bytes).sum::<usize>(),
            _ => 0,
        }
}

fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes as f64 / f64::from(1 << 20))
}

impl ResourceLimiter for Call {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        self.memory_bytes = self.memory_bytes.saturating_add(desired.saturating_sub(current));
        if self.memory_bytes > self.limits.memory_bytes {
            bail!("it passed its memory limit of {}", mebibytes(self.limits.memory_bytes));
        }
        self.report_memory()?;
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, desired: usize, _: Option<usize>) -> Result<bool> {
        Ok(desired <= TABLE_ELEMENTS)
    }

    fn instances(&self) -> usize {
        super::CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        super::TABLES as usize
    }

    fn memories(&self) -> usize {
        super::MEMORIES as usize
    }
}

impl WasiView for Call {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}
