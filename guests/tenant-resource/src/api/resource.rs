//! A resource of any of the four kinds.

use kubewright_sdk::prelude::*;

use super::kinds::ResourceKind;
use super::spec::{LocalSpec, Spec};
use super::status::Status;

#[derive(Deserialize)]
pub struct Resource<S = Spec> {
    pub metadata: Metadata,
    #[serde(default)]
    pub spec: S,
    #[serde(default)]
    pub status: Status,
}

impl Resource {
    /// The pass's own writes to it cause no further pass, unless it also calls [`Self::follow`].
    pub fn read(cluster: &Cluster, kind: ResourceKind, key: &Key) -> Result<Option<Self>, ReadError> {
        let query = cluster.query(&kind.kind()).at(key).ignoring_own_writes();
        let Some(namespace) = &key.namespace else { return query.get() };
        let local: Option<Resource<LocalSpec>> = query.get()?;
        Ok(local.map(|Resource { metadata, spec, status }| Self { metadata, spec: spec.within(namespace), status }))
    }

    /// Has another pass follow this one, if its writes change the resource.
    pub fn follow(cluster: &Cluster, kind: ResourceKind, key: &Key) -> Result<(), ReadError> {
        let written = ["metadata.annotations", "metadata.finalizers", "status"];
        cluster.query(&kind.kind()).at(key).project(written).list_json().map(drop)
    }
}
