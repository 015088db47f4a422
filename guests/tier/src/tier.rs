//! The Tier resource. The doc comments of its spec and status are the CRD's descriptions.
//!
//! Numbers are read as 64 bits, because the API server does not enforce `format: int32`.

use kubewright_sdk::name::is_dns_subdomain;
use kubewright_sdk::prelude::*;
use kubewright_sdk::{IntOrString, Query};

use crate::kinds::TIER;
use crate::whole::whole;
use crate::{MODULE, marks};

#[derive(Deserialize)]
pub struct Tier {
    pub metadata: TierMetadata,
    #[serde(deserialize_with = "whole")]
    pub spec: Spec,
}

/// It has no finalizers or annotations, since a change to it runs every workload of the Tier.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TierMetadata {
    pub name: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
}

/// The policy for every workload that carries the label platform.olb42.com/tier with this Tier's name.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// The PriorityClass that goes on each pod template. It is created if it is missing. Setting or changing it rolls
    /// each workload out once.
    #[schemars(length(min = 1))]
    pub priority_class_name: String,
    /// The value to create the PriorityClass with; 0 if left out. A class that exists keeps its own.
    #[schemars(with = "Option<i32>")]
    pub priority_value: Option<i64>,
    /// The controller.kubernetes.io/pod-deletion-cost of each pod. A scale-down removes cheaper pods first.
    #[serde(default)]
    #[schemars(with = "i32")]
    deletion_cost_base: i64,
    /// How many replicas to give up while nodes are lost or cordoned.
    capacity: Option<Capacity>,
    /// Protection from evictions.
    disruption: Option<Disruption>,
    /// How soon pods leave a node that is down.
    reschedule: Option<Reschedule>,
    /// A resizer to signal while capacity is reduced.
    resources: Option<Resources>,
    /// What to do for Longhorn volumes before a drain. A lost node is not affected.
    storage: Option<Storage>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Capacity {
    /// The replicas that each workload gives up for each lost or cordoned node that it could run on, and that no
    /// new node has replaced.
    #[schemars(with = "i32", range(min = 0))]
    pub replica_loss_per_node: i64,
    /// The count at which shedding stops. A smaller workload is never scaled up to it.
    #[schemars(with = "i32", range(min = 0))]
    pub min_replicas_floor: i64,
    /// Scales to 0, below the floor, while a node is lost.
    pub scale_to_zero_on_node_loss: bool,
    /// Scales to 0, below the floor, while a node is cordoned.
    pub scale_to_zero_on_cordon: bool,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            replica_loss_per_node: 0,
            min_replicas_floor: 1,
            scale_to_zero_on_node_loss: false,
            scale_to_zero_on_cordon: false,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Disruption {
    /// The minAvailable of the PodDisruptionBudget that each workload gets: a number, or "0%" to "100%". Left out,
    /// there is no budget.
    pdb_min_available: Option<IntOrString>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Reschedule {
    /// How many seconds pods tolerate the taints node.kubernetes.io/not-ready and node.kubernetes.io/unreachable.
    /// Left out, pods keep what they have, which is usually 300.
    #[schemars(with = "Option<i32>", range(min = 0))]
    fast_toleration_seconds: Option<i64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Resources {
    /// Signals the resizer while a node is lost or cordoned. The cluster must support resizing pods in place.
    #[serde(default)]
    shrink_on_degraded_capacity: bool,
    /// The object to signal, such as an AttunePolicy.
    resizer_ref: Option<ResizerRef>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResizerRef {
    /// Its group and version.
    pub api_version: Option<String>,
    /// Its kind, which the module's setting resizerKinds must allow.
    pub kind: Option<String>,
    /// Its name.
    pub name: Option<String>,
    /// Its namespace, if its kind has them.
    pub namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Storage {
    /// Asks Longhorn to move replicas off a cordoned node, and holds the node's drain until the volumes of this
    /// Tier's workloads are safe.
    #[serde(default)]
    pre_migrate_longhorn: bool,
}

/// What the controller last saw.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// How many Deployments, StatefulSets, DaemonSets and Rollouts carry this Tier's label, in all namespaces.
    pub applied_workload_count: Option<i32>,
    /// Ready, Degraded, DrainBlocked, WorkloadsSkipped, ShrinkRequested and Headroom.
    pub conditions: Option<Conditions>,
    /// The generation that this status is about.
    pub observed_generation: Option<i64>,
}

pub fn crd() -> Crd {
    Crd::new(&TIER, "tiers")
        .cluster_scoped()
        .description("One resiliency policy for a class of workloads: priority, shedding, budgets and storage.")
        .spec::<Spec>()
        .status::<Status>()
        .column(Column::new("Class", "string", ".spec.priorityClassName"))
        .column(Column::new("Workloads", "integer", ".status.appliedWorkloadCount"))
        .column(Column::condition("Ready", "Ready", "status"))
        .column(Column::condition("Capacity", "Degraded", "reason"))
        .column(Column::condition("Headroom", "Headroom", "reason"))
        .column(Column::new("Per-Node", "integer", ".spec.capacity.replicaLossPerNode").wide())
        .column(Column::new("Floor", "integer", ".spec.capacity.minReplicasFloor").wide())
        .column(Column::condition("Drain", "DrainBlocked", "reason").wide())
        .column(Column::condition("Skipped", "WorkloadsSkipped", "reason").wide())
        .column(Column::age())
}

impl Tier {
    /// The Tier of this name, which may be any text that a label can hold.
    pub fn named(name: &str, cluster: &Cluster) -> Result<Option<Self>, ReadError> {
        if !is_dns_subdomain(name) {
            return Ok(None);
        }
        Self::query(cluster).named(name).get()
    }

    pub fn all(cluster: &Cluster) -> Result<Vec<Self>, ReadError> {
        Self::query(cluster).list()
    }

    fn query(cluster: &Cluster) -> Query<'_> {
        cluster.query(&TIER).only_keys("metadata.labels", [marks::HANDED_TO, marks::NO_SHED]).if_served()
    }

    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn is_handed_over(&self) -> bool {
        self.metadata.labels.get(marks::HANDED_TO).is_some_and(|module| !module.is_empty() && module != MODULE)
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether this module is to apply it.
    pub fn is_in_force(&self) -> bool {
        !self.is_handed_over() && !self.is_deleting()
    }

    pub fn capacity(&self) -> Capacity {
        self.spec.capacity.unwrap_or_default()
    }

    /// The nearest cost that a pod may have.
    pub fn deletion_cost(&self) -> i32 {
        self.spec.deletion_cost_base.clamp(i32::MIN.into(), i32::MAX.into()) as i32
    }

    pub fn toleration_seconds(&self) -> Option<i64> {
        self.spec.reschedule.as_ref()?.fast_toleration_seconds
    }

    /// The budgets' `minAvailable`, or as an error a value that the API server would refuse.
    pub fn min_available(&self) -> Result<Option<&IntOrString>, &IntOrString> {
        match self.spec.disruption.as_ref().and_then(|disruption| disruption.pdb_min_available.as_ref()) {
            Some(value) if pods_required(value, 0).is_none() => Err(value),
            value => Ok(value),
        }
    }

    pub fn wants_shrinking(&self) -> bool {
        self.is_in_force() && self.spec.resources.as_ref().is_some_and(|it| it.shrink_on_degraded_capacity)
    }

    pub fn resizer_ref(&self) -> Option<&ResizerRef> {
        self.spec.resources.as_ref()?.resizer_ref.as_ref()
    }

    pub fn wants_pre_migration(&self) -> bool {
        self.is_in_force() && self.spec.storage.as_ref().is_some_and(|storage| storage.pre_migrate_longhorn)
    }
}

/// How many of `replicas` pods a `minAvailable` keeps, if it is valid. A percentage rounds up.
pub fn pods_required(min_available: &IntOrString, replicas: i32) -> Option<i64> {
    match min_available {
        IntOrString::Int(count) => (0..=i32::MAX.into()).contains(count).then_some(*count),
        IntOrString::String(text) => {
            let digits = text.strip_suffix('%').filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
            let percent = digits.parse::<i64>().ok().filter(|percent| *percent <= 100)?;
            Some((percent * i64::from(replicas) + 99) / 100)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn min_available_is_a_count_from_zero_or_a_percentage_that_rounds_up() {
        let required = |value: Value, replicas| pods_required(&serde_json::from_value(value).unwrap(), replicas);
        assert_eq!(required(json!(0), 3), Some(0));
        assert_eq!(required(json!("50%"), 3), Some(2));
        assert_eq!(required(json!("50%"), 1), Some(1));
        assert_eq!(required(json!("100%"), i32::MAX), Some(i32::MAX.into()));
        for refused in [json!(-1), json!(1_i64 << 31), json!("2"), json!("150%"), json!("+5%"), json!("%")] {
            assert_eq!(required(refused.clone(), 3), None, "{refused}");
        }
    }
}
