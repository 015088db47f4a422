//! Metrics that are read off the host's state at each scrape, so that what is gone leaves no series behind.

use std::fmt;
use std::sync::Weak;

use kubewright_engine::Engine;
use kubewright_engine::cache::Usage;
use kubewright_engine::metrics::{Labels, labels};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use crate::running::{RunningModule, RunningModules};

type Gauge<T> = (&'static str, &'static str, fn(&T) -> f64);

const OF_MODULES: [Gauge<RunningModule>; 8] = [
    ("leader", "1 while this replica may write for the module", |it| it.fence.is_open().into()),
    ("subjects", "Subjects that the module follows", |it| it.runner.subject_count() as f64),
    ("queue_depth", "Subjects that are waiting for their call", |it| it.runner.queue_depth() as f64),
    ("writes_in_flight", "Write requests in flight", |it| it.runner.write_load().in_flight as f64),
    ("writes_waiting", "Write requests that wait for one in flight to end", |it| it.runner.write_load().waiting as f64),
    ("failing_subjects", "Subjects whose last run went wrong", |it| {
        it.runner.with_status(|status| status.problems.len()) as f64
    }),
    ("dropped_samples", "Gauge values that are left out because the module has too many series", |it| {
        it.runner.dropped_samples() as f64
    }),
    ("waiting_reconcilers", "Reconcilers that lack a permission, a CRD or a first list", |it| {
        it.runner.with_status(|status| status.unlisted.len()) as f64
    }),
];

/// By resource, since modules share their watches.
const OF_RESOURCES: [Gauge<Usage>; 4] = [
    ("watches", "Running watches", |it| it.watches as f64),
    ("cache_objects", "Objects in the cache", |it| it.objects as f64),
    ("cache_bytes", "Bytes of JSON in the cache", |it| it.bytes as f64),
    ("watch_staleness_seconds", "The longest that a watch has been broken", |it| it.staleness.as_secs_f64()),
];

pub struct Gauges {
    /// Weak, since the engine owns the registry that owns this.
    pub engine: Weak<Engine>,
    pub modules: RunningModules,
}

impl fmt::Debug for Gauges {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let running = self.modules.now().running.clone();
        let digests =
            running.iter().map(|(name, it)| (labels(&[("module", name), ("digest", &it.digest.to_string())]), 1.0));
        encode(&mut encoder, "module_info", "The digest of the version that runs", digests)?;
        for (name, help, value) in OF_MODULES {
            let series = running.iter().map(|(name, module)| (labels(&[("module", name)]), value(module)));
            encode(&mut encoder, name, help, series)?;
        }
        let kept_out = self.modules.now().kept_out.clone();
        let series = running.keys().map(|name| (labels(&[("module", name)]), kept_out.contains(name).into()));
        encode(&mut encoder, "kept_out", "1 while an outsider holds a Lease that the module needs", series)?;
        // A standby plans too, and a sum over replicas would count its values twice.
        let led = running.values().filter(|it| it.fence.is_open());
        super::custom::encode(&mut encoder, &Vec::from_iter(led.map(|it| &*it.runner)))?;
        let mut rollouts = self.modules.now().rollouts.clone();
        for name in running.keys() {
            rollouts.entry(name.clone()).or_insert_with(|| ("Complete".into(), 0));
        }
        let phases = rollouts.iter().map(|(name, (phase, _))| (labels(&[("module", name), ("phase", phase)]), 1.0));
        encode(&mut encoder, "rollout_phase", "Where the module's latest version stands", phases)?;
        let waves = rollouts.iter().map(|(name, (_, wave))| (labels(&[("module", name)]), *wave as f64));
        encode(&mut encoder, "rollout_wave", "The wave that is going out, or 0", waves)?;

        let usage = self.engine.upgrade().map(|engine| engine.cache.usage()).unwrap_or_default();
        for (name, help, value) in OF_RESOURCES {
            let series = usage.iter().map(|(served, usage)| {
                let [resource, version] =
                    [&served.resource(), &served.kind.api_version].map(|it| it.escape_debug().to_string());
                (labels(&[("resource", &resource), ("api_version", &version)]), value(usage))
            });
            encode(&mut encoder, name, help, series)?;
        }
        if let Some(memory) = self.engine.upgrade().map(|engine| engine.memory.clone()) {
            let bytes = |bytes: usize| [(Labels::new(), bytes as f64)];
            encode(
                &mut encoder,
                "memory_budget_bytes",
                "The memory that calls, plans and compilation may take",
                bytes(memory.total()),
            )?;
            encode(&mut encoder, "memory_used_bytes", "How much of that budget is taken", bytes(memory.used()))?;
        }
        let resident = resident_bytes().map(|bytes| (Labels::new(), bytes));
        encode(&mut encoder, "resident_memory_bytes", "The process's resident memory", resident)
    }
}

fn encode(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels, f64)>,
) -> fmt::Result {
    let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
}

/// `None` on systems other than Linux.
fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0)
}
