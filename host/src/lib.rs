//! The Kubewright host: runs Kubernetes controllers that are WebAssembly components.
//!
//! Data flows one way, and each step is a module:
//!
//! ```text
//! cache ──change──▶ schedule ──subject──▶ sandbox ──plan──▶ check ──▶ write
//!   ▲                  ▲  (read sets)        │ reads          (grants)    │
//!   └──────────────────┴─────────────────────┘◀───────── results ─────────┘
//! ```
//!
//! [`engine`] joins the steps, [`modules`] feeds the sandbox, and [`cli`] only wires things together.

pub mod admission;
pub mod backoff;
pub mod cache;
pub mod check;
pub mod cli;
pub mod cluster;
pub mod contract;
mod disk_cache;
mod duration;
pub mod engine;
mod json;
pub mod leader;
mod message;
pub mod metrics;
pub mod modules;
pub mod object;
pub mod offline;
pub mod probes;
pub mod record;
pub mod roster;
pub mod sandbox;
pub mod scaffold;
pub mod schedule;
pub mod serve;
pub mod write;
