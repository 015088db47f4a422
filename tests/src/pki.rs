//! Certificates for servers on loopback, and a client that trusts them.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// A new authority, and its certificate for `127.0.0.1` and `localhost`. All are PEM.
pub struct Pki {
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Pki {
    pub fn generate() -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()]).unwrap();
        let certificate = server.signed_by(&key, &authority).unwrap().pem();
        Self { authority: authority.pem(), certificate, key: key.serialize_pem() }
    }
}

/// An HTTP client that uses no proxy, returns error statuses as responses, and trusts only this PEM authority.
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
pub fn http_client(authority: Option<&str>) -> Agent {
    let roots = authority.map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap());
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .root_certs(RootCerts::new_with_certs(roots.as_slice()))
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .http_status_as_error(false)
        .timeout_connect(Some(crate::PATIENCE))
        .max_idle_connections(16)
        .max_idle_connections_per_host(16)
        .build()
        .into()
}
