//! The host's Prometheus metrics. Their names and labels are a released interface.

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub registry: Mutex<Registry>,
    pub calls: Family<Labels, Counter>,
    pub call_seconds: Family<Labels, Histogram>,
    pub queue_wait_seconds: Family<Labels, Histogram>,
    pub denials: Family<Labels, Counter>,
    pub writes: Family<Labels, Counter>,
    pub admissions: Family<Labels, Counter>,
    pub busy_subjects: Family<Labels, Gauge>,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.0005, 4.0, 9));
        let (calls, denials, writes, busy_subjects): (Family<_, _>, Family<_, _>, Family<_, _>, Family<_, _>) =
            Default::default();
        let (call_seconds, queue_wait_seconds) =
            (Family::new_with_constructor(seconds), Family::new_with_constructor(seconds));

        let mut registry = Registry::with_prefix("kubewright");
        registry.register("calls", "Calls, by outcome: ok, waiting, error, trap or refused", calls.clone());
        registry.register(
            "call_duration_seconds",
            "How long calls take, waits for watches included",
            call_seconds.clone(),
        );
        registry.register("queue_wait_seconds", "How long subjects wait for their call", queue_wait_seconds.clone());
        registry.register("denials", "Reads and plans outside a module's permissions", denials.clone());
        let admissions = Family::default();
        registry.register("admissions", "Judged requests, by outcome: allow, deny or error", admissions.clone());
        let outcomes = "Planned writes, by outcome: made, unneeded, withheld, conflict, skipped or failed";
        registry.register("writes", outcomes, writes.clone());
        registry.register(
            "busy_subjects",
            "Subjects that are queued, running or sending Events",
            busy_subjects.clone(),
        );
        Self {
            registry: Mutex::new(registry),
            calls,
            call_seconds,
            queue_wait_seconds,
            denials,
            writes,
            admissions,
            busy_subjects,
        }
    }
}

impl Metrics {
    /// In the OpenMetrics text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        prometheus_client::encoding::text::encode(&mut text, &self.registry.lock()).ok();
        text
    }
}

/// The encoder does not escape label values, so only plain names may be given.
pub fn labels(pairs: &[(&'static str, &str)]) -> Labels {
    pairs.iter().map(|&(name, value)| (name, value.to_owned())).collect()
}
