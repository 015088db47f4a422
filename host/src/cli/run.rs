//! `kubewright run`.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::{OptionFuture, join_all};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::connection::ConnectionArgs;
use super::replica::ReplicaArgs;
use super::settings::SettingsArgs;
use crate::admission::{Admission, WebhookArgs};
use crate::engine::{Clock, Engine, Module, RunnerConfig};
use crate::leader::Election;
use crate::modules::{FetchArgs, Source};
use crate::probes::{Observed, Probes};
use crate::roster::Roster;
use crate::sandbox::{Limits, Sandbox};
use crate::serve::Address;

/// Run modules against a cluster
#[derive(clap::Args)]
pub struct Args {
    /// A builtin's name, a file or an oci:// reference. It is trusted with every permission that it asks for
    #[arg(long = "module", value_name = "MODULE")]
    modules: Vec<Source>,

    #[command(flatten)]
    settings: SettingsArgs,

    /// Serve /metrics, /healthz and /readyz at HOST:PORT, or on every interface at :PORT
    #[arg(long, value_name = "ADDR")]
    metrics_addr: Option<Address>,

    #[command(flatten)]
    replica: ReplicaArgs,

    #[command(flatten)]
    webhook: WebhookArgs,

    #[command(flatten)]
    connection: ConnectionArgs,

    #[command(flatten)]
    fetch: FetchArgs,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (stopping, roster) = (stop_on_signal()?, Roster::new(self.replica.leader_elect));
        let Some(engine) = stopping.run_until_cancelled(self.start(&roster, &stopping)).await.transpose()? else {
            return Ok(());
        };
        let election = self.replica.leader_elect.then(|| {
            let (cluster, namespace) = (engine.cluster.clone(), engine.facts.home().to_owned());
            tokio::spawn(
                Election::new(cluster, roster.clone(), namespace, self.replica.lease_duration).run(stopping.clone()),
            )
        });

        stopping.cancelled().await;
        tracing::info!("stopping once the writes in flight have ended");
        join_all(roster.members().values().map(|member| member.runner.stop())).await;
        OptionFuture::from(election).await.transpose()?;
        Ok(())
    }

    async fn start(&self, roster: &Arc<Roster>, stopping: &CancellationToken) -> Result<Arc<Engine>> {
        let probes = Probes::default();
        if let Some(address) = &self.metrics_addr {
            tokio::spawn(probes.clone().serve(address.bind().await?));
        }
        let config = self.connection.config().await?;
        let facts = self.replica.facts(&config);
        let server = self.connection.connect(config)?;
        let modules = self.load_modules(facts.namespace.as_deref()).await?;

        let engine = Engine::start(Arc::new(server.clone()), facts, Clock::Real).await;
        for (module, digest) in modules {
            let config =
                RunnerConfig { fence: roster.fence(&module.description.name), ..RunnerConfig::trusting(module) };
            roster.enlist(Arc::new(engine.runner(config)), &digest);
        }
        let admission = Admission::start(&self.webhook, engine.clone(), roster.clone()).await?;
        roster.members().values().for_each(|member| member.runner.start());
        roster.set_complete(true);

        let (required, stopping) = (roster.members().into_keys().collect(), stopping.clone());
        probes.observe(Observed {
            server,
            engine: engine.clone(),
            roster: roster.clone(),
            admission,
            required,
            stopping,
        });
        Ok(engine)
    }

    /// Each `--module`, with its digest.
    async fn load_modules(&self, namespace: Option<&str>) -> Result<Vec<(Module, String)>> {
        let (sandbox, limits) = (Sandbox::new(self.fetch.cache_dir())?, Limits::default());
        let mut modules = Vec::new();
        for source in &self.modules {
            let load = async {
                let fetched = self.fetch.fetch(source).await?;
                let program = sandbox.compile(fetched.bytes).await?;
                let bare = Module::new(program.clone(), json!({}), namespace, &limits).await?.description;
                let settings = self.settings.of(&bare.name, bare.settings_schema.as_ref());
                anyhow::Ok((Module::new(program, settings, namespace, &limits).await?, fetched.digest.to_string()))
            };
            modules.push(load.await.with_context(|| format!("cannot load {source}"))?);
        }
        self.settings.require_known(modules.iter().map(|(module, _)| module.description.name.as_str()))?;
        Ok(modules)
    }
}

/// A token that SIGTERM and SIGINT cancel.
fn stop_on_signal() -> Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stopping = CancellationToken::new();
    let signalled = stopping.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => signalled.cancel(),
            _ = interrupt.recv() => signalled.cancel(),
        }
    });
    Ok(stopping)
}
