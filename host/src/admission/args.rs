//! The flags of the admission server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;

use super::certificates::Certificates;
use super::registration::Endpoint;
use crate::object::Key;
use crate::serve::Address;

const SECRET: &str = "kubewright-webhook-authority";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Admission")]
pub struct WebhookArgs {
    /// Serve admission over TLS at HOST:PORT, or on every interface at :PORT
    #[arg(long, value_name = "ADDR")]
    pub webhook_addr: Option<Address>,

    /// Register webhooks at this https:// URL, for a host outside the cluster
    #[arg(long, value_name = "URL", requires = "webhook_addr", value_parser = https_url)]
    webhook_url: Option<Uri>,

    /// Register webhooks at port 443 of this Service in the host's namespace
    #[arg(long, value_name = "NAME", requires = "webhook_addr", conflicts_with = "webhook_url")]
    webhook_service: Option<String>,

    /// Use tls.crt, tls.key and ca.crt from this folder, reloading them when they change. Without it the host makes
    /// and rotates a certificate, and keeps its authority in the Secret kubewright-webhook-authority
    #[arg(long, value_name = "DIR", requires = "webhook_addr")]
    webhook_cert_dir: Option<PathBuf>,

    /// How long an authority that the host makes is valid. The next one is made half way
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = crate::duration::at_least(8))]
    pub webhook_cert_lifetime: Duration,
}

impl WebhookArgs {
    pub(super) fn endpoint(&self) -> Option<Endpoint> {
        let url = self.webhook_url.as_ref().map(|url| Endpoint::Url(url.to_string().trim_end_matches('/').to_owned()));
        url.or_else(|| self.webhook_service.clone().map(Endpoint::Service))
    }

    pub(super) fn certificates(&self, namespace: &str, bound: SocketAddr) -> Certificates {
        if let Some(folder) = &self.webhook_cert_dir {
            return Certificates::Mounted(folder.clone());
        }
        let by_url = self.webhook_url.as_ref().and_then(Uri::host).map(|host| host.trim_matches(['[', ']']).to_owned());
        let by_service = self.webhook_service.as_ref().map(|service| format!("{service}.{namespace}.svc"));
        let by_address = Some(bound.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
        let mut names: Vec<_> = [by_url, by_service, by_address].into_iter().flatten().collect();
        names.dedup();
        let secret = Key::new(Some(namespace), SECRET);
        Certificates::Made { secret, names, lifetime: self.webhook_cert_lifetime, signer: None }
    }
}

/// The API server calls no other kind of URL.
fn https_url(text: &str) -> Result<Uri, String> {
    let url: Uri = text.parse().map_err(|error| format!("{error}"))?;
    let usable = url.scheme_str() == Some("https") && !text.contains(['?', '#', '@']);
    if usable { Ok(url) } else { Err("expected https://HOST[:PORT][/PATH], with no user, query or fragment".into()) }
}
