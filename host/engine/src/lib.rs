//! From a watched change to a write. It reaches the cluster through [`Cluster`] and a module through [`Guest`], so it
//! runs, and is tested, with no server and no WebAssembly.
//!
//! ```text
//! cache ──change──▶ schedule ──subject──▶ call ──plan──▶ check ──▶ write
//!   ▲                  ▲  (read sets)      │ reads        (grants)    │
//!   └──────────────────┴───────────────────┘◀──────── results ────────┘
//! ```
//!
//! An [`Engine`] is what all modules share, and a [`Runner`] is one version of one module at work. A folder imports
//! only those before it in this order: `cache`, `schedule`, `check`, `write`, `call`, `runner`. The Rust API is not
//! stable.
//!
//! [`Cluster`]: kubewright_model::cluster::Cluster
//! [`Guest`]: kubewright_model::contract::Guest

pub mod cache;
mod call;
pub mod check;
mod clock;
mod engine;
pub mod log_target;
pub mod metrics;
mod retry;
mod runner;
mod schedule;
mod work;
pub mod write;

pub use call::{Module, UnfitSettings};
pub use clock::Clock;
pub use engine::{Engine, HostFacts};
pub use retry::{ATTEMPTS, attempting};
pub use runner::{
    Difference, DryRuns, Exemptions, Failure, Fault, FaultKind, GrantedRule, Mode, Observer, Pacing, PendingPlan,
    Report, Response, Rivalry, RunHook, RunSummary, Runner, RunnerConfig, Status, Subject, true_conditions,
};
