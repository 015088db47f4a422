//! One Node, as it is now.

use kubewright_sdk::Query;
use kubewright_sdk::prelude::*;

use crate::constraints::{NODE_DOWN_TAINTS, Taint, Traits};
use crate::kinds::NODE;
use crate::marks;

const CONTROL_PLANE_TAINTS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const RETIRING_TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
/// Other taints that come and go with a node's start, condition or end.
const PASSING_TAINTS: [&str; 12] = [
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disruption",
    "karpenter.sh/unregistered",
    "cloud.google.com/impending-node-termination",
    "node.cilium.io/agent-not-ready",
];
const PASSING_TAINT_PREFIXES: [&str; 4] = [
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "aws-node-termination-handler/",
];

/// It has no heartbeat time, so a heartbeat wakes nobody.
#[derive(Deserialize)]
pub struct Node {
    pub metadata: NodeMetadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeMetadata {
    pub name: String,
    pub uid: String,
    pub creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    labels: Labels,
    pub annotations: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<NodeCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeCondition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

impl Node {
    /// Of the labels that are not the module's own, it reads only these.
    pub fn query<'a>(labels: &[&str], cluster: &'a Cluster) -> Query<'a> {
        let labels = labels.iter().copied().chain([marks::IGNORE_NODE]);
        let nodes = cluster.query(&NODE).only_keys("metadata.labels", labels);
        nodes.only_keys("metadata.annotations", [marks::SKIP_STORAGE_HOLD])
    }

    pub fn is_ready(&self) -> bool {
        self.ready_condition().is_some_and(|ready| ready.status == "True")
    }

    /// When it last became Ready, or stopped being so.
    pub fn readiness_changed(&self) -> Option<Timestamp> {
        self.ready_condition()?.last_transition_time
    }

    pub fn is_ignored(&self) -> bool {
        let reserves = |taint: &Taint| taint.effect == "NoSchedule" && CONTROL_PLANE_TAINTS.contains(&&*taint.key);
        marks::is_on(&self.metadata.labels, marks::IGNORE_NODE) || self.spec.taints.iter().any(reserves)
    }

    pub fn is_cordoned(&self) -> bool {
        self.spec.unschedulable
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_retiring(&self) -> bool {
        self.is_deleting() || self.spec.taints.iter().any(|taint| RETIRING_TAINTS.contains(&&*taint.key))
    }

    pub fn is_withdrawn(&self) -> bool {
        self.is_cordoned() || self.is_retiring()
    }

    /// Whether it is cordoned or retiring, and not ignored.
    pub fn is_being_emptied(&self) -> bool {
        self.is_withdrawn() && !self.is_ignored()
    }

    /// What a pod must tolerate to be scheduled here although the node is withdrawn.
    pub fn withdrawal_taints(&self) -> impl Iterator<Item = Taint> {
        let cordon = || Taint { key: CORDON_TAINT.to_owned(), effect: "NoSchedule".to_owned(), ..Taint::default() };
        let retiring = self.spec.taints.iter().filter(|taint| RETIRING_TAINTS.contains(&&*taint.key));
        retiring.cloned().chain(self.is_cordoned().then(cordon))
    }

    pub fn traits(&self) -> Traits {
        let lasting = self.spec.taints.iter().filter(|it| it.effect != "PreferNoSchedule" && !is_passing(&it.key));
        Traits { labels: self.metadata.labels.clone(), taints: lasting.cloned().collect() }
    }

    fn ready_condition(&self) -> Option<&NodeCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == "Ready")
    }
}

fn is_passing(taint: &str) -> bool {
    [&NODE_DOWN_TAINTS[..], &RETIRING_TAINTS, &[CORDON_TAINT], &PASSING_TAINTS].iter().any(|keys| keys.contains(&taint))
        || PASSING_TAINT_PREFIXES.iter().any(|prefix| taint.starts_with(prefix))
}
