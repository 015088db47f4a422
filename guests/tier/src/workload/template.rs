//! A workload's pod template.

use kubewright_sdk::prelude::*;

use crate::constraints::{Constraints, NODE_DOWN_TAINTS, NodeSelector, Toleration};
use crate::kinds::{DEPLOYMENT, REPLICA_SET};
use crate::requests::{self, Amounts, Container, Resources};
use crate::whole::whole;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Template {
    pub metadata: TemplateMetadata,
    pub spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TemplateMetadata {
    pub labels: Labels,
    pub annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub priority_class_name: String,
    pub priority: Option<i32>,
    pub preemption_policy: Option<String>,
    node_name: String,
    node_selector: Labels,
    affinity: Affinity,
    #[serde(deserialize_with = "whole")]
    tolerations: Vec<Toleration>,
    runtime_class_name: String,
    #[serde(deserialize_with = "whole")]
    resources: Resources,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", deserialize_with = "whole")]
    required: Option<NodeSelector>,
}

impl PodSpec {
    /// What [`Self::constraints`] needs of a workload.
    pub const CONSTRAINT_FIELDS: [&str; 4] = [
        "spec.template.spec.nodeName",
        "spec.template.spec.nodeSelector",
        "spec.template.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        "spec.template.spec.tolerations",
    ];

    pub fn constraints(&self) -> Constraints {
        let tolerations = self.tolerations.iter().filter(|toleration| !NODE_DOWN_TAINTS.contains(&&*toleration.key));
        Constraints {
            node_name: self.node_name.clone(),
            node_selector: self.node_selector.clone(),
            affinity: self.affinity.node_affinity.required.clone(),
            tolerations: tolerations.cloned().collect(),
        }
    }

    pub fn requests(&self) -> Amounts {
        requests::of_pod(&self.resources, &self.init_containers, &self.containers)
    }

    /// Whether admission may give its pods tolerations, as it does for a RuntimeClass or an extended resource.
    pub fn may_gain_tolerations(&self) -> bool {
        let mut containers = self.containers.iter().chain(&self.init_containers);
        !self.runtime_class_name.is_empty() || containers.any(|container| container.resources.has_extended())
    }
}

/// Where a Rollout takes its template from.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WorkloadRef {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Borrowed {
    pub selector: Option<LabelSelector>,
    pub template: Template,
}

impl WorkloadRef {
    /// Empty if it names no Deployment or ReplicaSet that exists.
    pub fn resolve(&self, namespace: Option<&str>, cluster: &Cluster) -> Result<Borrowed, ReadError> {
        #[derive(Deserialize)]
        struct Source {
            #[serde(default)]
            spec: Borrowed,
        }

        let Some(kind) = [DEPLOYMENT, REPLICA_SET].into_iter().find(|kind| kind.kind == self.kind) else {
            return Ok(Borrowed::default());
        };
        // Nothing validates the name, and `named` refuses an impossible one.
        let nearby = cluster.query(&kind).in_namespace(namespace.unwrap_or_default());
        let mut sources: Vec<Source> = nearby.where_field("metadata.name", &self.name).list()?;
        Ok(sources.pop().map(|source| source.spec).unwrap_or_default())
    }
}
