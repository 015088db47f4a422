//! The kinds of `capsule.clastix.io/v1beta2`. Doc comments here are the descriptions in our CRDs.

pub mod spec;
pub mod status;
pub mod tenant;

use kubewright_sdk::prelude::*;

use spec::{LocalSpec, Spec};
use status::Status;

pub const TENANT: Kind = Kind::new("capsule.clastix.io/v1beta2", "Tenant");
pub const TENANT_RESOURCE: Kind = Kind::new("capsule.clastix.io/v1beta2", "TenantResource");
pub const GLOBAL_TENANT_RESOURCE: Kind = Kind::new("capsule.clastix.io/v1beta2", "GlobalTenantResource");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace");

/// A resource of either kind.
#[derive(Deserialize)]
pub struct Resource<S = Spec> {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: S,
    #[serde(default)]
    pub status: Status,
}

impl Resource {
    /// A key with a namespace is a TenantResource's.
    pub fn read(cluster: &Cluster, key: &Key) -> Result<Option<Self>, ReadError> {
        let Some(namespace) = &key.namespace else { return cluster.get(&GLOBAL_TENANT_RESOURCE, key) };
        let local: Option<Resource<LocalSpec>> = cluster.get(&TENANT_RESOURCE, key)?;
        Ok(local.map(|Resource { metadata, spec, status }| Self { metadata, spec: spec.within(namespace), status }))
    }
}
