//! The flags that choose a cluster, as kubectl spells them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::cluster::ApiServer;
use crate::duration::at_least;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct ConnectionArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    /// The deadline of each request to the API server
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = at_least(1))]
    request_timeout: Duration,

    /// Renew each watch this often, which bounds how long one that has silently died goes unnoticed
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = at_least(1))]
    watch_timeout: Duration,
}

impl ConnectionArgs {
    pub fn connect(&self, config: kube::Config) -> Result<ApiServer> {
        let mut server = ApiServer::new(config)?;
        (server.request_timeout, server.watch_timeout) = (self.request_timeout, self.watch_timeout);
        Ok(server)
    }

    pub async fn config(&self) -> Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = async {
            anyhow::Ok(match &self.kubeconfig {
                Some(path) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
                None if self.context.is_some() => kube::Config::from_kubeconfig(&options).await?,
                None => kube::Config::infer().await?,
            })
        };
        config.await.context("cannot find a cluster; set $KUBECONFIG or --kubeconfig")
    }
}
