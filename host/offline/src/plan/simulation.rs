//! Runs modules over a simulated cluster until nothing is left to do.

use std::sync::Arc;

use anyhow::Result;
use kubewright_engine::{Clock, Engine, HostFacts, Pacing, Runner, RunnerConfig};
use kubewright_model::contract::{ReadError, SeedKey};
use kubewright_model::object::ObjectRef;

use super::admission::{Answer, Request};
use super::lineage::Lineage;
use super::result::PlanResult;
use crate::server::SimulatedCluster;

pub struct Simulation {
    pub cluster: Arc<SimulatedCluster>,
    pub modules: Vec<RunnerConfig>,
    pub host_namespace: Option<String>,
    /// Each call's seed is derived from this.
    pub seed: SeedKey,
    /// Is called after each call of a module.
    pub progress: Arc<dyn Fn() + Send + Sync>,
}

impl Simulation {
    /// What the modules make of the cluster as it is now. On a single thread the result is the same every time.
    pub async fn settle(&self) -> Result<PlanResult> {
        self.settle_around(None).await
    }

    /// Settles, sends a request for an object through admission, and settles again.
    pub async fn settle_around(&self, mut request: Option<(&Request, &ObjectRef)>) -> Result<PlanResult> {
        let mut admission = Answer::default();
        self.cluster.mark_start();
        let lineage = Arc::new(Lineage::new(self.progress.clone()));
        self.cluster.collect_garbage()?;
        loop {
            let runners = self.run_engine(&lineage).await;
            let mut problems: Vec<_> = runners.iter().flat_map(problems).chain(lineage.verdict()).collect();
            let gauges = runners.iter().flat_map(Runner::gauges).map(|(it, value)| (it.to_string(), value)).collect();
            let is_runaway = lineage.runaway.is_cancelled();
            let sent = request.take().filter(|_| !is_runaway);
            if let Some((request, target)) = sent {
                admission = request.send(target, &runners, &self.cluster).await?;
            }
            futures::future::join_all(runners.iter().map(Runner::stop)).await;
            // No watch tells of the request or of collected garbage, so a new engine has to look.
            if is_runaway || (!self.cluster.collect_garbage()? && sent.is_none()) {
                problems.append(&mut admission.problems);
                return Ok(PlanResult { gauges, admission, ..PlanResult::of(&self.cluster, problems) });
            }
        }
    }

    /// Returns the runners once they have nothing left to do.
    async fn run_engine(&self, lineage: &Arc<Lineage>) -> Vec<Runner> {
        let facts = HostFacts { namespace: self.host_namespace.clone(), workload: None };
        let engine = Engine::start(self.cluster.clone(), facts, Clock::Fixed(self.cluster.now())).await;
        // Each engine counts its calls from the start, and must not repeat the seeds of the one before.
        let seed = self.seed.derive(&self.cluster.version().to_string());
        let runner = |config: &RunnerConfig| {
            engine.set_webhook_registered(&config.name, true);
            engine.runner(RunnerConfig {
                pacing: Pacing::Deterministic,
                seed: Some(seed),
                observer: Some(lineage.clone()),
                ..config.clone()
            })
        };
        let runners: Vec<_> = self.modules.iter().map(runner).collect();
        runners.iter().for_each(Runner::start);
        lineage.runaway.run_until_cancelled(engine.settled()).await;
        runners
    }
}

fn problems(runner: &Runner) -> Vec<String> {
    let (name, status) = (runner.name(), runner.status());
    let unlisted = status.unlisted.iter().filter(|(_, error)| !matches!(error, ReadError::NoSuchKind(_)));
    let unlisted =
        unlisted.map(|(reconciler, error)| format!("{name}: {reconciler} cannot list its subjects: {error}"));
    unlisted.chain(status.problems.iter().map(|(subject, trouble)| format!("{name}: {subject}: {trouble}"))).collect()
}
