//! What to run, from environment variables.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub const ALL_WORKLOADS: &str = "placement tenant-resource tier modules";

pub struct Options {
    pub workloads: Vec<String>,
    pub runs: usize,
    pub scale: f64,
    /// How long a settled controller is watched.
    pub idle: Duration,
    /// The floor's requests in flight. With 0 the floor is left out.
    pub floor_concurrency: usize,
}

impl Options {
    pub fn from_environment() -> Self {
        Self {
            workloads: variable("WORKLOADS", ALL_WORKLOADS.to_owned()).split_whitespace().map(Into::into).collect(),
            runs: variable("RUNS", 3),
            scale: variable("SCALE", 1.0),
            idle: Duration::from_secs(variable("IDLE_SECONDS", 300)),
            floor_concurrency: variable("FLOOR_CONCURRENCY", 16),
        }
    }
}

/// The shell command of the controller to compare a module with, such as `TENANT_RESOURCE_PEER`.
pub fn peer_of(module: &str) -> Option<String> {
    env::var(format!("{}_PEER", prefix(module))).ok()
}

/// A folder of CRDs to run all contenders on, in place of the module's own.
pub fn crds_of(module: &str) -> Option<PathBuf> {
    env::var_os(format!("{}_CRDS", prefix(module))).map(Into::into)
}

fn prefix(module: &str) -> String {
    module.to_uppercase().replace('-', "_")
}

fn variable<T: FromStr>(name: &str, default: T) -> T {
    env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}
