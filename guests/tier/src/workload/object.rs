//! A Deployment, StatefulSet, DaemonSet or Rollout, as far as a Tier cares.

use kubewright_sdk::prelude::*;

use super::template::{Template, WorkloadRef};
use crate::kinds;
use crate::whole::whole;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
    Rollout,
}

impl WorkloadKind {
    pub const ALL: [Self; 4] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::Rollout];

    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => kinds::DEPLOYMENT,
            Self::StatefulSet => kinds::STATEFUL_SET,
            Self::DaemonSet => kinds::DAEMON_SET,
            Self::Rollout => kinds::ROLLOUT,
        }
    }

    /// Its name in RBAC, and the name of its reconciler.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Deployment => "deployments",
            Self::StatefulSet => "statefulsets",
            Self::DaemonSet => "daemonsets",
            Self::Rollout => "rollouts",
        }
    }

    /// A DaemonSet has no replica count, and its pods never move.
    pub fn is_replicated(self) -> bool {
        self != Self::DaemonSet
    }

    pub fn has_replica_sets(self) -> bool {
        matches!(self, Self::Deployment | Self::Rollout)
    }
}

pub struct Workload {
    pub kind: WorkloadKind,
    pub at: ObjectRef,
    pub metadata: WorkloadMetadata,
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadMetadata {
    pub uid: String,
    pub creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub uid: String,
    pub controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    replicas: Option<i32>,
    /// Only a Rollout may lack one.
    #[serde(deserialize_with = "whole")]
    pub selector: Option<LabelSelector>,
    pub template: Template,
    #[serde(deserialize_with = "whole")]
    workload_ref: Option<WorkloadRef>,
    ordinals: Numbering,
    persistent_volume_claim_retention_policy: RetentionPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RetentionPolicy {
    when_scaled: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Numbering {
    start: i32,
}

impl Workload {
    /// The workload, unless it is gone or being deleted.
    pub fn read(kind: WorkloadKind, key: &Key, cluster: &Cluster) -> Result<Option<Self>, ReadError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Stored {
            metadata: WorkloadMetadata,
            spec: Spec,
        }

        let at = kind.kind().at(key);
        let stored = cluster.query(&at.kind).at(key).if_served().get::<Stored>()?;
        let Some(Stored { metadata, mut spec }) = stored.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
            return Ok(None);
        };
        if let Some(reference) = &spec.workload_ref {
            let borrowed = reference.resolve(key.namespace.as_deref(), cluster)?;
            (spec.selector, spec.template) = (spec.selector.or(borrowed.selector), borrowed.template);
        }
        Ok(Some(Self { kind, at, metadata, spec }))
    }

    pub fn namespace(&self) -> &str {
        self.at.key.namespace.as_deref().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    /// The number in a label, if it is one that could be a replica count.
    pub fn number(&self, key: &str) -> Option<i32> {
        self.label(key)?.parse().ok().filter(|number| *number >= 0)
    }

    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(1)
    }

    pub fn first_ordinal(&self) -> i32 {
        self.spec.ordinals.start
    }

    /// Whether the template is its own, and not that of the object which a Rollout refers to.
    pub fn has_template(&self) -> bool {
        self.spec.workload_ref.is_none()
    }

    pub fn has_operator(&self) -> bool {
        self.metadata.owner_references.iter().any(|owner| owner.controller)
    }

    pub fn deletes_volumes_when_scaled(&self) -> bool {
        self.spec.persistent_volume_claim_retention_policy.when_scaled == "Delete"
    }

    /// The merge patch that gives these labels these values, or removes them. It is empty if they have them.
    pub fn relabel<const N: usize>(&self, labels: [(&str, Option<String>); N]) -> Value {
        let mut patch = json!({});
        for (key, value) in labels.into_iter().filter(|(key, value)| self.label(key) != value.as_deref()) {
            patch["metadata"]["labels"][key] = json!(value);
        }
        patch
    }

    /// The write of a merge patch, unless it is empty.
    pub fn patch(&self, patch: Value) -> Option<Write> {
        (patch != json!({})).then(|| Write::merge_patch(&self.at, patch))
    }
}
