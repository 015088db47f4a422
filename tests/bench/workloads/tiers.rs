//! 500 Nodes that send heartbeats, and 1,000 Deployments of five pods in three Tiers, two of which shed.

use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use kubewright_tests::Api;
use serde_json::{Value, json};

use super::{Change, SEED, Ticker, Workload, expect_equal, namespace, scaled, text};

const NODES: usize = 500;
const WORKLOADS: usize = 1000;
const WORKLOADS_IN_A_NAMESPACE: usize = 20;
const REPLICAS: usize = 5;
/// With the replicas that each sheds for a node.
const TIERS: [(&str, usize); 3] = [("critical", 0), ("standard", 1), ("batch", 1)];
const TIER_LABEL: &str = "platform.olb42.com/tier";
/// Each of 500 Nodes writes its status every 10 s, thirty times as often as a kubelet does by default. The rate stays
/// the same at a larger scale, or a small control plane would do nothing else.
const HEARTBEAT_PERIOD: Duration = Duration::from_millis(20);
const CORDONS: usize = 3;

pub struct Tiers {
    nodes: usize,
    workloads: usize,
}

impl Tiers {
    pub fn new(scale: f64) -> Self {
        Self { nodes: scaled(NODES, scale), workloads: scaled(WORKLOADS, scale) }
    }

    pub fn workloads(&self) -> usize {
        self.workloads
    }

    pub fn pods(&self) -> usize {
        self.workloads * REPLICAS
    }

    /// Makes every object, owners first. `store` keeps some, and gives them back with their UIDs.
    pub fn make(&self, mut store: impl FnMut(Vec<Value>) -> Vec<Value>) {
        let account = |it| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": it, "name": "default"}});
        store(self.namespaces().map(|name| namespace(&name)).collect());
        store(self.namespaces().map(account).chain(TIERS.map(tier)).chain((0..self.nodes).map(node)).collect());
        let deployments = store((0..self.workloads).map(deployment).collect());
        let mut random = Rng::with_seed(SEED);
        for owners in deployments.chunks(WORKLOADS) {
            let sets = store(owners.iter().map(replica_set).collect());
            let places = sets.iter().flat_map(|set| (0..REPLICAS).map(move |index| (set, index)));
            store(places.map(|(set, index)| pod(set, index, random.usize(..self.nodes))).collect());
        }
    }

    /// Checks the objects that `list` gives for an API version, a kind and a namespace.
    pub fn check(&self, cordoned: usize, mut list: impl FnMut(&str, &str, &str) -> Vec<Value>) -> Result<(), String> {
        let mut workloads = 0;
        for namespace in self.namespaces() {
            let mut list = |api_version, kind| list(api_version, kind, &namespace);
            let deployments = list("apps/v1", "Deployment");
            for deployment in &deployments {
                let (tier, loss) =
                    TIERS.iter().find(|it| deployment["metadata"]["labels"][TIER_LABEL] == it.0).unwrap();
                expect_equal("replicas", &deployment["spec"]["replicas"], &json!(REPLICAS - loss * cordoned))?;
                expect_equal("class", text(deployment, "/spec/template/spec/priorityClassName"), tier)?;
            }
            expect_equal("budgets", list("policy/v1", "PodDisruptionBudget").len(), deployments.len())?;
            let has_cost =
                |pod: &Value| pod["metadata"]["annotations"]["controller.kubernetes.io/pod-deletion-cost"].is_string();
            expect_equal(
                "ranked pods",
                list("v1", "Pod").into_iter().filter(has_cost).count(),
                deployments.len() * REPLICAS,
            )?;
            workloads += deployments.len();
        }
        expect_equal("workloads", workloads, self.workloads)
    }

    fn namespaces(&self) -> impl Iterator<Item = String> {
        (0..self.workloads).step_by(WORKLOADS_IN_A_NAMESPACE).map(namespace_of)
    }
}

impl Workload for Tiers {
    fn name(&self) -> &'static str {
        "tier"
    }

    fn load(&self, api: &Api) {
        self.make(|objects| api.create_all(&objects));
    }

    fn verify(&self, api: &Api) -> Result<(), String> {
        let cordoned = api.objects("v1", "Node").with_fields("spec.unschedulable=true").list().len();
        self.check(cordoned, |api_version, kind, namespace| api.objects(api_version, kind).within(namespace).list())
    }

    /// Each cordons a further node.
    fn changes(&self) -> Vec<Change> {
        let cordon = |index| Change {
            api_version: "v1",
            kind: "Node",
            namespace: String::new(),
            name: node_name(index),
            patch: json!({"spec": {"unschedulable": true}}),
            is_answer: Box::new(|request| request.resource == "deployments"),
            answers: (0..self.workloads).filter(|index| tier_of(*index).1 > 0).count(),
        };
        (0..CORDONS).map(cordon).collect()
    }

    fn start_background(&self, api: &Api) -> Option<Ticker> {
        let (nodes, count) = (api.objects("v1", "Node"), self.nodes);
        Some(Ticker::start(HEARTBEAT_PERIOD, move |beat| {
            nodes.patch_status(&node_name(beat % count), json!({"conditions": conditions()}));
        }))
    }
}

fn tier_of(workload: usize) -> (&'static str, usize) {
    TIERS[workload % TIERS.len()]
}

fn namespace_of(workload: usize) -> String {
    format!("team-{:03}", workload / WORKLOADS_IN_A_NAMESPACE)
}

fn node_name(index: usize) -> String {
    format!("node-{index:04}")
}

fn tier((name, loss): (&str, usize)) -> Value {
    json!({
        "apiVersion": "platform.olb42.com/v1alpha1", "kind": "Tier", "metadata": {"name": name},
        "spec": {
            "priorityClassName": name, "priorityValue": 1000, "deletionCostBase": 100,
            "capacity": {"replicaLossPerNode": loss}, "disruption": {"pdbMinAvailable": 1},
        },
    })
}

fn conditions() -> [Value; 4] {
    let now = Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string();
    ["MemoryPressure", "DiskPressure", "PIDPressure", "Ready"].map(|name| {
        json!({
            "type": name, "status": if name == "Ready" { "True" } else { "False" },
            "reason": "KubeletReports", "message": "kubelet is posting its status",
            "lastHeartbeatTime": now, "lastTransitionTime": "2025-01-01T00:00:00Z",
        })
    })
}

fn node(index: usize) -> Value {
    let (name, zone) = (node_name(index), format!("zone-{}", index % 3));
    let resources = json!({"cpu": "16", "memory": "64Gi", "ephemeral-storage": "200Gi", "pods": "110"});
    let image = |it| json!({"names": [format!("registry.example/image-{it}@sha256:{it:064}")], "sizeBytes": 1 << 27});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {
            "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
            "topology.kubernetes.io/zone": zone,
        }},
        "status": {
            "capacity": resources, "allocatable": resources, "conditions": conditions(),
            "images": Vec::from_iter((0..10).map(image)),
        },
    })
}

fn deployment(index: usize) -> Value {
    let name = format!("app-{index:05}");
    let container = json!({
        "name": "app", "image": format!("registry.example/{name}:1.0"),
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": "LOG_LEVEL", "value": "info"}, {"name": "SERVICE", "value": name}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
    });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"namespace": namespace_of(index), "name": name, "labels": {TIER_LABEL: tier_of(index).0}},
        "spec": {
            "replicas": REPLICAS, "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
        },
    })
}

fn replica_set(deployment: &Value) -> Value {
    let spec = &deployment["spec"];
    json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata_below(deployment, "5d9c7b"),
        "spec": {"replicas": REPLICAS, "selector": spec["selector"], "template": spec["template"]},
    })
}

fn pod(set: &Value, index: usize, node: usize) -> Value {
    let mut spec = set["spec"]["template"]["spec"].clone();
    spec["nodeName"] = json!(node_name(node));
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata_below(set, &index.to_string()), "spec": spec})
}

fn metadata_below(owner: &Value, suffix: &str) -> Value {
    let [api_version, kind, namespace, name, uid] =
        ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name", "/metadata/uid"].map(|it| text(owner, it));
    json!({
        "namespace": namespace, "name": format!("{name}-{suffix}"),
        "labels": owner["spec"]["template"]["metadata"]["labels"],
        "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}],
    })
}
