//! Changes for `tier`, and the replica counts that they imply.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use kubewright_tests::{Api, Objects};
use serde_json::{Value, json};

use super::world::{Soundness, pick, same, text};

pub const TIERS: &str = "platform.olb42.com/v1alpha1";
const TIER_LABEL: &str = "platform.olb42.com/tier";
const NAMESPACE: &str = "shop";
/// The first two go down, and the third is cordoned.
const NODES: [&str; 5] = ["n1", "n2", "n3", "n4", "n5"];
/// Each Tier, and what it sheds for each node.
const LOSSES: [(&str, u64); 2] = [("gold", 1), ("silver", 2)];
const FIRST_COUNT: u64 = 3;
/// A workload is scaled once, and to a count that it cannot have: Tier gives way to repeated scaling, and cannot
/// see one that changes nothing.
const SCALED_COUNT: u64 = 4;
const MOST: usize = 6;

struct Workload {
    kind: &'static str,
    tier: Option<(&'static str, u64)>,
    baseline: u64,
}

pub struct Workloads {
    api: Api,
    workloads: BTreeMap<String, Workload>,
    /// Kept up only at the start and the end.
    is_node_lost: bool,
}

fn readiness(ready: bool) -> Value {
    let (status, since) = (if ready { "True" } else { "Unknown" }, Timestamp::now() - SignedDuration::from_mins(1));
    json!({"conditions": [{"type": "Ready", "status": status, "lastTransitionTime": since.to_string()}]})
}

impl Workloads {
    pub fn create(api: &Api) -> Self {
        api.create_namespace(NAMESPACE, json!({}));
        api.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAMESPACE}}));
        let node =
            |name| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": readiness(true)});
        api.create_all(&NODES.map(node));
        for (name, loss) in LOSSES {
            api.apply(&json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": 0}));
            api.apply(&json!({"apiVersion": TIERS, "kind": "Tier", "metadata": {"name": name}, "spec": {
                "priorityClassName": name, "deletionCostBase": 100 * loss, "disruption": {"pdbMinAvailable": 1},
                "capacity": {"replicaLossPerNode": loss, "minReplicasFloor": 1},
            }}));
        }
        let mut workloads = Self { api: api.clone(), workloads: [].into(), is_node_lost: false };
        workloads.add("lasting".into(), "Deployment", LOSSES[0]);
        workloads
    }

    pub fn change(&mut self, random: &mut Rng, fresh: String) {
        let (tier, kind) = (random.choice(LOSSES).unwrap(), random.choice(["Deployment", "StatefulSet"]).unwrap());
        match (random.u8(..10), pick(random, &self.workloads)) {
            (0..=2, _) => drop(self.nodes().patch_status(NODES[random.usize(..2)], readiness(random.u8(..3) > 0))),
            (3, _) => self.cordon(random.u8(..3) == 0),
            (4, Some(name)) if self.workloads[&name].baseline == FIRST_COUNT => {
                self.edit(&name, json!({"spec": {"replicas": SCALED_COUNT}})).baseline = SCALED_COUNT;
            }
            (5, Some(name)) => self.edit(&name, json!({"metadata": {"labels": {TIER_LABEL: null}}})).tier = None,
            // Another class would roll a Deployment out, which never ends without kubelets.
            (6, Some(name)) if self.workloads[&name].kind == "StatefulSet" => {
                self.edit(&name, json!({"metadata": {"labels": {TIER_LABEL: tier.0}}})).tier = Some(tier);
            }
            (_, Some(name)) if self.workloads.len() == MOST => {
                let kind = self.workloads.remove(&name).unwrap().kind;
                self.objects("apps/v1", kind).delete(&name);
            }
            _ => self.add(fresh, kind, tier),
        }
    }

    pub fn end_with_a_node(&mut self, lost: bool) {
        self.nodes().patch_status(NODES[0], readiness(!lost));
        self.nodes().patch_status(NODES[1], readiness(true));
        self.cordon(false);
        self.is_node_lost = lost;
    }

    pub fn check(&self) -> Soundness {
        let (mut budgets, mut pods) = (BTreeSet::new(), Vec::new());
        for (name, Workload { kind, tier, baseline }) in &self.workloads {
            let count = baseline - tier.filter(|_| self.is_node_lost).map_or(0, |(_, loss)| loss);
            let replicas = self.objects("apps/v1", kind).field(name, "/spec/replicas");
            same(&format!("the replicas of {name}"), replicas, json!(count))?;
            budgets.extend(tier.map(|_| format!("tier-{}-{name}", kind.to_lowercase())));
            let cost = tier.map(|(_, loss)| (100 * loss).to_string()).unwrap_or_default();
            pods.extend((0..count).filter(|_| *kind == "Deployment").map(|_| (name.clone(), cost.clone())));
        }
        same("budgets", self.objects("policy/v1", "PodDisruptionBudget").names(), Vec::from_iter(budgets))?;
        let cost = |pod: &Value| text(&pod["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"]);
        let actual = self.objects("v1", "Pod").list();
        let mut actual: Vec<_> =
            actual.iter().map(|pod| (text(&pod["metadata"]["labels"]["app"]), cost(pod))).collect();
        actual.sort();
        same("pods and their costs", actual, pods)?;
        let reasons = LOSSES.map(|(name, _)| text(&self.objects(TIERS, "Tier").condition(name, "Degraded")["reason"]));
        let reason = if self.is_node_lost { "NodeLost" } else { "FullCapacity" };
        same("the Tiers' state", reasons, LOSSES.map(|_| reason.to_owned()))
    }

    fn objects(&self, api_version: &str, kind: &str) -> Objects {
        self.api.objects(api_version, kind).within(NAMESPACE)
    }

    fn nodes(&self) -> Objects {
        self.objects("v1", "Node")
    }

    fn cordon(&self, cordoned: bool) {
        self.nodes().patch(NODES[2], json!({"spec": {"unschedulable": cordoned}}));
    }

    fn edit(&mut self, name: &str, patch: Value) -> &mut Workload {
        self.objects("apps/v1", self.workloads[name].kind).patch(name, patch);
        self.workloads.get_mut(name).unwrap()
    }

    /// A Deployment names its class already, and has pods. A StatefulSet has no controller here, and gets its class.
    fn add(&mut self, name: String, kind: &'static str, tier: (&'static str, u64)) {
        let (labels, class) = (json!({"app": name}), (kind == "Deployment").then_some(tier.0));
        let pod = json!({"priorityClassName": class, "containers": [{"name": "app", "image": "app"}]});
        self.api.create(&json!({
            "apiVersion": "apps/v1", "kind": kind,
            "metadata": {"name": name, "namespace": NAMESPACE, "labels": {TIER_LABEL: tier.0}},
            "spec": {
                "replicas": FIRST_COUNT, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }));
        self.workloads.insert(name, Workload { kind, tier: Some(tier), baseline: FIRST_COUNT });
    }
}
