//! The certificate that the server presents: mounted, or signed by an authority that the host keeps in a Secret.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kubewright_model::cluster::{Cluster, Mutation, Precondition};
use kubewright_model::contract::Operation;
use kubewright_model::object::{Key, Object, ServedKind};
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde_json::json;

use super::ca::{Ca, CaBundle};

const AUTHORITIES: &str = "authorities.json";

/// The certificate of the next handshake.
#[derive(Debug, Default)]
pub struct ServingCertificate(RwLock<Option<Arc<CertifiedKey>>>);

impl ServingCertificate {
    pub fn is_set(&self) -> bool {
        self.0.read().is_some()
    }

    fn set(&self, certificate: &str, key: &str) -> Result<()> {
        let chain = CertificateDer::pem_slice_iter(certificate.as_bytes()).collect::<Result<_, _>>();
        let chain = chain.ok().context("the certificate is not PEM")?;
        // A parse error could quote the key, so it is dropped.
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok().context("the private key is not PEM")?;
        let certified = CertifiedKey::from_der(chain, key, &crate::serve::tls_provider());
        *self.0.write() = Some(Arc::new(certified.context("the certificate and its key are no usable pair")?));
        Ok(())
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

pub enum Certificates {
    /// A folder with `tls.crt`, `tls.key` and, unless the certificate is its own authority, `ca.crt`.
    Mounted(PathBuf),
    Generated {
        secret: Key,
        names: Vec<String>,
        lifetime: Duration,
        signer: Option<Ca>,
    },
}

impl Certificates {
    /// Brings `presented` up to date, and returns the PEM bundle that the API server should trust.
    /// After an error, the last good certificate stays.
    pub async fn refresh(&mut self, cluster: &dyn Cluster, presented: &ServingCertificate) -> Result<String> {
        match self {
            Self::Mounted(folder) => {
                load(folder, presented).await.with_context(|| format!("cannot use the certificate in {folder:?}"))
            }
            Self::Generated { secret, names, lifetime, signer } => {
                let shared = rotate(cluster, secret, *lifetime).await;
                let shared =
                    shared.with_context(|| format!("cannot keep the webhook's authority in Secret {secret}"))?;
                if let Some(due) = shared.signer(Timestamp::now()).filter(|due| Some(*due) != signer.as_ref()) {
                    let (certificate, key) = due.issue(names)?;
                    presented.set(&certificate, &key)?;
                    *signer = Some(due.clone());
                    tracing::info!(?names, "made a certificate for the webhook");
                }
                Ok(shared.bundle())
            }
        }
    }
}

async fn load(folder: &Path, presented: &ServingCertificate) -> Result<String> {
    let read = |name| tokio::fs::read_to_string(folder.join(name));
    let certificate = read("tls.crt").await.context("tls.crt")?;
    presented.set(&certificate, &read("tls.key").await.context("tls.key")?)?;
    match read("ca.crt").await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(certificate),
        authority => authority.context("ca.crt"),
    }
}

/// The authorities in the Secret, after any rotation that is due. Of replicas that race, the first wins.
async fn rotate(cluster: &dyn Cluster, key: &Key, lifetime: Duration) -> Result<CaBundle> {
    let secrets = Arc::new(ServedKind::well_known("v1", "Secret", "secrets", true));
    let secret = cluster.get(&secrets, key, None).await?;
    let stored = secret.as_ref().and_then(stored_in).unwrap_or_default();
    let rotated = stored.rotated(Timestamp::now(), lifetime)?;
    if rotated == stored {
        return Ok(stored);
    }
    let body = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": key,
        "data": {AUTHORITIES: BASE64_STANDARD.encode(serde_json::to_vec(&rotated)?)},
    });
    let precondition = Precondition::as_seen(secret.as_ref());
    let apply = Mutation::new(secrets.clone(), key.clone(), Operation::Apply(body));
    match cluster.write(&Mutation { precondition, force: true, ..apply }).await {
        Ok(_) => Ok(rotated),
        Err(error) if error.code == 409 => {
            cluster.get(&secrets, key, None).await?.as_ref().and_then(stored_in).ok_or_else(|| error.into())
        }
        Err(error) => Err(error.into()),
    }
}

/// `None` if it holds none or is damaged; a new authority then replaces it.
fn stored_in(secret: &Object) -> Option<CaBundle> {
    let bytes = BASE64_STANDARD.decode(secret.to_value().ok()?["data"][AUTHORITIES].as_str()?).ok()?;
    serde_json::from_slice(&bytes).ok()
}
