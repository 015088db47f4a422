//! What to run, from environment variables.

use std::env;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

pub const ALL_WORKLOADS: &str =
    "placement tenant-resource tier rust-template go-template many-controllers plan modules";

pub struct Options {
    pub workloads: Vec<String>,
    pub runs: usize,
    pub scale: f64,
    /// How long a settled controller is watched.
    pub idle: Duration,
    /// The floor runs once with each of these numbers of requests in flight.
    pub floor_concurrencies: Vec<usize>,
}

impl Options {
    pub fn from_environment() -> Self {
        let floors = variable("FLOOR_CONCURRENCY", "8 16 32".to_owned());
        let floors = floors.split_whitespace().map(|text| parse("FLOOR_CONCURRENCY", text));
        Self {
            workloads: variable("WORKLOADS", ALL_WORKLOADS.to_owned()).split_whitespace().map(Into::into).collect(),
            runs: variable("RUNS", 3),
            scale: variable("SCALE", 1.0),
            idle: Duration::from_secs(variable("IDLE_SECONDS", 300)),
            floor_concurrencies: floors.filter(|concurrency| *concurrency > 0).collect(),
        }
    }
}

/// What to compare with: a shell command in `TENANT_RESOURCE_PEER` and its like, and a binary in `PLAN_PEER` and
/// `KUBE_RS_PEER`.
pub fn peer_of(name: &str) -> Option<String> {
    env::var(format!("{}_PEER", prefix(name))).ok()
}

/// A folder of CRDs to run all contenders on, in place of the module's own.
pub fn crds_of(module: &str) -> Option<PathBuf> {
    env::var_os(format!("{}_CRDS", prefix(module))).map(Into::into)
}

fn prefix(module: &str) -> String {
    module.to_uppercase().replace('-', "_")
}

fn variable<T: FromStr>(name: &str, default: T) -> T {
    env::var(name).map_or(default, |text| parse(name, &text))
}

fn parse<T: FromStr>(name: &str, text: &str) -> T {
    text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}"))
}
