//! The flags that say how modules are fetched, shared by every command that takes a module.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::registry::Access;
use super::signature::{PublicKey, Trust};
use super::store::Store;
use super::{Fetched, Fetcher, Source};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Registries")]
pub struct RegistryArgs {
    /// Talk to registries over HTTP, without TLS
    #[arg(long)]
    pub plain_http: bool,

    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE", value_parser = read_text)]
    pub registry_ca: Vec<String>,
}

impl RegistryArgs {
    pub fn access(&self) -> Access {
        Access { plain_http: self.plain_http, authorities: self.registry_ca.clone(), pull_secrets: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Registries")]
pub struct FetchArgs {
    #[command(flatten)]
    pub registry: RegistryArgs,

    /// Require oci:// modules on the command line to be signed by this cosign public key, or by another one given
    #[arg(long, alias = "key", value_name = "FILE", value_parser = read_key)]
    pub verify_key: Vec<PublicKey>,

    /// Where pulled modules and compiled code are kept [default: kubewright in the user's cache folder]
    #[arg(long, value_name = "DIR", env = "KUBEWRIGHT_CACHE_DIR")]
    pub cache_dir: Option<PathBuf>,
}

impl FetchArgs {
    /// The cache folder, unless none was given and the user has no home.
    pub fn cache_dir(&self) -> Option<PathBuf> {
        self.cache_dir.clone().or_else(|| Some(dirs::cache_dir()?.join("kubewright")))
    }

    pub fn fetcher(&self) -> Fetcher {
        Fetcher {
            store: Store::new(self.cache_dir()),
            access: self.registry.access(),
            trust: if self.verify_key.is_empty() { Trust::Anyone } else { Trust::Keys(self.verify_key.clone()) },
            show_progress: true,
        }
    }

    pub async fn fetch(&self, source: &Source) -> Result<Fetched> {
        self.fetcher().fetch(source).await
    }
}

fn read_text(path: &str) -> Result<String> {
    Ok(fs::read_to_string(path)?)
}

/// Reads a cosign public key for a flag.
pub fn read_key(path: &str) -> Result<PublicKey> {
    read_text(path)?.parse()
}
