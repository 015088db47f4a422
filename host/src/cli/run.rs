//! `kubewright run`.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::connection::ConnectionArgs;
use super::settings::SettingsArgs;
use crate::cluster::ApiServer;
use crate::engine::{Clock, Engine, HostFacts, Module, RunnerConfig};
use crate::modules::{FetchArgs, Source};
use crate::probes;
use crate::sandbox::{Limits, Sandbox};

/// Run modules against a cluster
#[derive(clap::Args)]
pub struct Args {
    /// A builtin's name, a file or an oci:// reference. It is trusted with every permission that it asks for
    #[arg(long = "module", value_name = "MODULE")]
    modules: Vec<Source>,

    #[command(flatten)]
    settings: SettingsArgs,

    /// The host's own namespace
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,

    /// Serve /metrics, /healthz and /readyz here
    #[arg(long, value_name = "IP:PORT")]
    metrics_addr: Option<SocketAddr>,

    #[command(flatten)]
    connection: ConnectionArgs,

    #[command(flatten)]
    fetch: FetchArgs,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let cluster = Arc::new(ApiServer::new(self.connection.config().await?)?);
        let (sandbox, limits) = (Sandbox::new(self.fetch.cache_dir())?, Limits::default());
        let namespace = self.namespace.as_deref();
        let mut modules = Vec::new();
        for source in &self.modules {
            let load = async {
                let program = sandbox.compile(self.fetch.fetch(source).await?.bytes).await?;
                let bare = Module::new(program.clone(), json!({}), namespace, &limits).await?.description;
                Module::new(program, self.settings.of(&bare.name, bare.settings_schema.as_ref()), namespace, &limits)
                    .await
            };
            modules.push(load.await.with_context(|| format!("cannot load {source}"))?);
        }
        self.settings.require_known(modules.iter().map(|module| module.description.name.as_str()))?;

        let engine =
            Engine::start(cluster, HostFacts { namespace: self.namespace.clone(), workload: None }, Clock::Real).await;
        let runners: Arc<Vec<_>> =
            Arc::new(modules.into_iter().map(|it| engine.runner(RunnerConfig::trusting(it))).collect());
        runners.iter().for_each(|runner| runner.start());
        if let Some(address) = self.metrics_addr {
            let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
            let runners = runners.clone();
            let readiness = move || match runners.iter().find(|runner| !runner.status().is_synced()) {
                Some(runner) => Err(format!("{} has not listed its subjects", runner.name())),
                None => Ok(()),
            };
            tokio::spawn(probes::serve(listener, engine.metrics.clone(), Arc::new(readiness)));
        }

        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        futures::future::join_all(runners.iter().map(|runner| runner.stop())).await;
        Ok(())
    }
}
