//! ManagedCluster, its sets and its add-on scores. Doc comments here become the CRDs' descriptions.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;
use serde::de::IgnoredAny;

use super::names::KEY_PATTERN;
use crate::amount::Amount;

/// Holds only the fields that were asked for.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ManagedCluster {
    pub metadata: ClusterMetadata,
    pub spec: ClusterSpec,
    pub status: ClusterStatus,
}

impl ManagedCluster {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    /// Of repeated claims, the last counts.
    pub fn claim(&self, name: &str) -> Option<&str> {
        self.status.cluster_claims.iter().rfind(|claim| claim.name == name).map(|claim| claim.value.as_str())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterMetadata {
    pub name: String,
    pub labels: Labels,
    pub deletion_timestamp: Option<Timestamp>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    /// Keeps away Placements that do not tolerate them.
    pub taints: Vec<Taint>,
    /// How often the cluster's agent reports. Only CEL predicates read it.
    #[schemars(extend("default" = 60))]
    pub lease_duration_seconds: Option<i32>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    #[schemars(length(max = 316), pattern(KEY_PATTERN))]
    pub key: String,
    #[serde(default)]
    #[schemars(length(max = 1024))]
    pub value: String,
    pub effect: Effect,
    /// What tolerationSeconds counts from.
    #[schemars(extend("nullable" = true))]
    pub time_added: Option<Timestamp>,
}

/// NoSelect rules a cluster out, NoSelectIfNew does unless it is selected already, and PreferNoSelect ranks it last.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum Effect {
    NoSelect,
    PreferNoSelect,
    NoSelectIfNew,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    /// Facts that the cluster reports about itself.
    pub cluster_claims: Vec<Claim>,
    /// The resources that workloads can use.
    #[schemars(with = "BTreeMap<String, Quantity>")]
    pub allocatable: Resources<Approximate>,
    /// The resources in all.
    #[schemars(with = "BTreeMap<String, Quantity>")]
    pub capacity: Resources<IgnoredAny>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Claim {
    pub name: String,
    pub value: String,
}

#[derive(Default, Deserialize)]
pub struct Resources<T> {
    pub cpu: Option<T>,
    pub memory: Option<T>,
}

/// A quantity as the prioritizers take it. An odd one is `None`, so that one cluster cannot fail a whole list.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Approximate(pub Option<f64>);

impl From<Value> for Approximate {
    fn from(json: Value) -> Self {
        Self(Amount::from_json(&json).map(|amount| amount.approximate()))
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("default" = {"clusterSelector": {"selectorType": "ExclusiveClusterSetLabel"}}))]
pub struct SetSpec {
    #[schemars(extend("default" = {"selectorType": "ExclusiveClusterSetLabel"}))]
    pub cluster_selector: SetSelector,
}

/// Which clusters are members.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SetSelector {
    pub selector_type: SelectorType,
    pub label_selector: Option<LabelSelector>,
}

/// Those whose clusterset label has the set's name, or those that labelSelector matches.
#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub enum SelectorType {
    #[default]
    ExclusiveClusterSetLabel,
    LabelSelector,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScoreStatus {
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub scores: Vec<ScoreItem>,
    /// After this time, prioritizers count every score here as 0.
    pub valid_until: Option<Timestamp>,
}

#[derive(Clone, Hash, Deserialize, JsonSchema)]
pub struct ScoreItem {
    pub name: String,
    #[schemars(range(min = -100, max = 100))]
    pub value: i32,
}
