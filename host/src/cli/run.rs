//! `kubewright run`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::connection::ConnectionArgs;
use super::loading::Loader;
use super::record::RecordArgs;
use super::replica::ReplicaArgs;
use super::settings::SettingsArgs;
use crate::admission::{Admission, WebhookArgs};
use crate::engine::{Clock, Engine};
use crate::leader::Election;
use crate::modules::supervisor::{Options, Supervisor};
use crate::modules::{FetchArgs, Source};
use crate::probes::{Observed, Probes};
use crate::roster::Roster;
use crate::serve::Address;

const EXAMPLES: &str = "Examples:
  kubewright run --module tier --set tier.restoreDelay=5m
  kubewright run --module ./my-module.wasm --context staging --record recordings/
  kubewright run --leader-elect --namespace kubewright --metrics-addr :8080";

/// Run the cluster's PolicyModules, and each --module
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A builtin's name, a file (reloaded when it changes) or an oci:// reference. It is trusted with every permission that it asks for
    #[arg(long = "module", value_name = "MODULE")]
    modules: Vec<Source>,

    #[command(flatten)]
    settings: SettingsArgs,

    /// Let PolicyModules load file:// sources, from this folder only
    #[arg(long, value_name = "DIR")]
    module_dir: Option<PathBuf>,

    /// Serve /metrics, /healthz and /readyz at HOST:PORT, or on every interface at :PORT
    #[arg(long, value_name = "ADDR")]
    metrics_addr: Option<Address>,

    #[command(flatten)]
    record: RecordArgs,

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
        let Some(supervisor) = stopping.run_until_cancelled(self.start(&roster, &stopping)).await.transpose()? else {
            return Ok(());
        };
        let election = self.replica.leader_elect.then(|| {
            let engine = &supervisor.engine;
            let (cluster, namespace) = (engine.cluster.clone(), engine.facts.home().to_owned());
            tokio::spawn(
                Election::new(cluster, roster.clone(), namespace, self.replica.lease_duration).run(stopping.clone()),
            )
        });

        stopping.cancelled().await;
        tracing::info!("stopping once the writes in flight have ended");
        supervisor.stopped().await;
        OptionFuture::from(election).await.transpose()?;
        Ok(())
    }

    async fn start(&self, roster: &Arc<Roster>, stopping: &CancellationToken) -> Result<Arc<Supervisor>> {
        let (probes, recorder) = (Probes::default(), self.record.start()?);
        if let Some(address) = &self.metrics_addr {
            tokio::spawn(probes.clone().serve(address.bind().await?));
        }
        let config = self.connection.config().await?;
        let facts = self.replica.facts(&config);
        let server = self.connection.connect(config)?;
        let loader = Loader::new(&self.fetch)?;
        let modules = loader.versions(&self.modules, &self.settings, facts.namespace.as_deref()).await?;

        let engine = Engine::start(Arc::new(server.clone()), facts, Clock::Real).await;
        let options = Options {
            fetch: self.fetch.clone(),
            module_dir: self.module_dir.clone(),
            recorder,
            stopping: stopping.clone(),
        };
        let supervisor = Supervisor::new(engine.clone(), roster.clone(), loader.sandbox, options);
        let enlist = |(source, (digest, module))| supervisor.enlist(source, digest, module);
        let enlisted = self.modules.iter().zip(modules).map(enlist).collect::<Result<_>>()?;
        let required = roster.members().into_keys().collect();
        let admission = Admission::start(&self.webhook, engine.clone(), roster.clone()).await?;
        supervisor.start(enlisted);
        probes.observe(Observed {
            server,
            engine,
            roster: roster.clone(),
            admission,
            required,
            stopping: stopping.clone(),
        });
        Ok(supervisor)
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
