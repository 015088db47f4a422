//! A Deployment, StatefulSet or DaemonSet, as far as a Tier cares.

use kubewright_sdk::prelude::*;

use crate::kinds;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    DaemonSet,
}

impl WorkloadKind {
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet];

    pub fn kind(self) -> Kind {
        match self {
            Self::Deployment => kinds::DEPLOYMENT,
            Self::StatefulSet => kinds::STATEFUL_SET,
            Self::DaemonSet => kinds::DAEMON_SET,
        }
    }

    /// Its name in RBAC, and the name of its reconciler.
    pub fn resource(self) -> &'static str {
        match self {
            Self::Deployment => "deployments",
            Self::StatefulSet => "statefulsets",
            Self::DaemonSet => "daemonsets",
        }
    }

    /// A DaemonSet has no replica count, and its pods never move.
    pub fn is_replicated(self) -> bool {
        self != Self::DaemonSet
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
    pub managed_fields: Vec<ManagedFields>,
}

/// It has no time, which would change with every write of the status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields {
    pub manager: String,
    fields_v1: OwnedFields,
}

#[derive(Default, Deserialize)]
struct OwnedFields {
    #[serde(rename = "f:spec")]
    spec: Option<OwnedSpec>,
}

#[derive(Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:replicas")]
    replicas: Option<Value>,
    #[serde(rename = "f:template")]
    template: Option<OwnedTemplate>,
}

/// Only whether it is there: reading the whole of every manager's would cost more than all else.
#[derive(Deserialize)]
struct OwnedTemplate {
    #[serde(rename = ".")]
    _itself: Option<Value>,
}

impl ManagedFields {
    /// What to cut from an entry so that it has nothing of `spec`.
    pub fn spec_branch(&self) -> Option<&'static str> {
        self.fields_v1.spec.as_ref().map(|_| "f:spec")
    }

    /// What to cut from one of our entries so that it lacks `spec.replicas`. An empty `f:spec` would claim `spec`.
    pub fn replicas_branch(&self) -> Option<&'static str> {
        let spec = self.fields_v1.spec.as_ref().filter(|spec| spec.replicas.is_some())?;
        Some(if spec.template.is_some() { "f:spec/f:replicas" } else { "f:spec" })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    replicas: Option<i32>,
    pub selector: LabelSelector,
    pub template: Template,
    persistent_volume_claim_retention_policy: RetentionPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RetentionPolicy {
    when_scaled: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Template {
    pub metadata: TemplateMetadata,
    pub spec: TemplateSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TemplateMetadata {
    pub labels: Labels,
    pub annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TemplateSpec {
    pub priority_class_name: String,
    pub priority: Option<i32>,
    pub preemption_policy: Option<String>,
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
        let stored = cluster.get::<Stored>(&at.kind, key)?.filter(|it| it.metadata.deletion_timestamp.is_none());
        Ok(stored.map(|Stored { metadata, spec }| Self { kind, at, metadata, spec }))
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
