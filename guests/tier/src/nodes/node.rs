//! One Node: what it shows now, what is remembered of it, and the state that follows.

use kubewright_sdk::Query;
use kubewright_sdk::prelude::*;

use crate::kinds::NODE;
use crate::marks;

const CONTROL_PLANE_TAINTS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
const RETIRING_TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];
/// A `Ready` condition that changed later than this after the Node's creation must have been true before.
const LONGEST_JOIN: Duration = Duration::from_secs(600);

/// It has no heartbeat time, so a heartbeat wakes nobody.
#[derive(Deserialize)]
pub struct Node {
    pub metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
    effect: String,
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

/// A Node's entry in the ledger.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// Only for people who read the ledger.
    #[serde(default)]
    name: String,
    was_ready: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    down: Option<Outage>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Outage {
    since: Timestamp,
    /// Whether the node was cordoned or retiring when it was first seen down.
    planned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Ignored,
    Joining,
    Lost,
    Retiring,
    Cordoned,
    Healthy,
}

impl Node {
    pub fn query(cluster: &Cluster) -> Query<'_> {
        let nodes = cluster.query(&NODE).only_keys("metadata.labels", [marks::IGNORE_NODE]);
        nodes.only_keys("metadata.annotations", [marks::SKIP_STORAGE_HOLD])
    }

    pub fn is_ready(&self) -> bool {
        self.ready_condition().is_some_and(|ready| ready.status == "True")
    }

    /// Whether it is cordoned or retiring, and not ignored.
    pub fn is_being_emptied(&self) -> bool {
        self.is_withdrawn() && !self.is_ignored()
    }

    /// Its history, brought up to date.
    pub fn observe(&self, past: Option<History>, now: Timestamp) -> History {
        let name = self.metadata.name.clone();
        if self.is_ready() {
            return History { name, was_ready: true, down: None };
        }
        let changed = self.ready_condition().and_then(|ready| ready.last_transition_time);
        let had_joined = || {
            let created = self.metadata.creation_timestamp;
            changed.is_some_and(|changed| created.is_none_or(|created| changed > created + LONGEST_JOIN))
        };
        let was_ready = past.as_ref().map_or_else(had_joined, |past| past.was_ready);
        let first_sight =
            Outage { since: changed.map_or(now, |changed| changed.min(now)), planned: self.is_withdrawn() };
        let outage = past.and_then(|past| past.down).unwrap_or(first_sight);
        History { name, was_ready, down: was_ready.then_some(outage) }
    }

    /// When the grace of an outage that nobody asked for ends.
    pub fn lost_at(&self, history: &History, grace: Duration) -> Option<Timestamp> {
        history.down.filter(|outage| !outage.planned || !self.is_withdrawn()).map(|outage| outage.since + grace)
    }

    pub fn state(&self, history: &History, grace: Duration, now: Timestamp) -> State {
        if self.is_ignored() {
            State::Ignored
        } else if !history.was_ready {
            State::Joining
        } else if self.lost_at(history, grace).is_some_and(|lost_at| lost_at <= now) {
            State::Lost
        } else if self.is_retiring() {
            State::Retiring
        } else if self.spec.unschedulable {
            State::Cordoned
        } else {
            State::Healthy
        }
    }

    fn ready_condition(&self) -> Option<&NodeCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == "Ready")
    }

    fn is_ignored(&self) -> bool {
        let reserves = |taint: &Taint| taint.effect == "NoSchedule" && CONTROL_PLANE_TAINTS.contains(&&*taint.key);
        marks::is_on(&self.metadata.labels, marks::IGNORE_NODE) || self.spec.taints.iter().any(reserves)
    }

    fn is_retiring(&self) -> bool {
        self.metadata.is_deleting() || self.spec.taints.iter().any(|taint| RETIRING_TAINTS.contains(&&*taint.key))
    }

    fn is_withdrawn(&self) -> bool {
        self.spec.unschedulable || self.is_retiring()
    }
}
