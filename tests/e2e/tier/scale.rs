//! The cost of a change follows its size, with 500 Nodes, 1,000 workloads and 5,000 pods.

use std::collections::BTreeSet;

use kubewright_tests::{Api, AuditedWrite, ControlPlane, Host, PATIENCE, eventually, eventually_eq, eventually_within};
use serde_json::{Value, json};

use super::cluster::{COST, node, readiness, tier, tiers, workload};

const NODES: usize = 500;
const WORKLOADS: usize = 1000;
const REPLICAS: usize = 5;
/// The name of the namespace, the Tier and the class.
const NAME: &str = "large";
const RECONCILERS: [&str; 9] =
    ["deployments", "statefulsets", "daemonsets", "rollouts", "nodes", "resizers", "storage", "capacity", "tiers"];

pub fn in_a_large_cluster_shedding_overtakes_stamping_and_a_change_runs_only_its_own_workload() {
    let plane = ControlPlane::start();
    plane.install_crds(&["tier"]);
    let api = plane.api();
    populate(api);
    let host = plane.host().module("tier").start();
    let (nodes, pods) = (api.objects("v1", "Node"), api.objects("v1", "Pod").within(NAME));
    let ledger = api.objects("v1", "ConfigMap").within("default");
    eventually("the ledger", || ledger.get("tier-ledger").is_some());

    api.apply(&tier(NAME));
    eventually("stamping to start", || plane.writes().iter().any(|write| write.resource == "pods"));
    nodes.patch_status("n0", readiness("Unknown"));
    eventually_within(PATIENCE * 6, "the Tier to be applied", || {
        let reason = tiers(api).condition(NAME, "Degraded")["reason"].take();
        (reason == "NodeLost").then_some(()).ok_or(reason.to_string())
    });
    host.wait_idle();
    let shed = api.objects("apps/v1", "Deployment").labelled("platform.olb42.com/applied-replicas=3");
    assert_eq!(shed.list().len(), WORKLOADS);
    let writes = plane.writes();
    // Each workload's last write lets go of the count that the one before it has set.
    let mut let_go = BTreeSet::new();
    let is_shed = |write: &AuditedWrite| {
        write.resource == "deployments" && write.code == 200 && !let_go.insert(write.name.clone())
    };
    let last_shed = writes.iter().rposition(is_shed).unwrap();
    let stamps =
        |writes: &[AuditedWrite]| writes.iter().filter(|write| write.resource == "pods" && write.code == 200).count();
    let overtaken = stamps(&writes[last_shed..]);
    eprintln!("{overtaken} of {} pod stamps came after the last shed", stamps(&writes));
    assert!(stamps(&writes) >= WORKLOADS * REPLICAS && overtaken > WORKLOADS, "only {overtaken} stamps were overtaken");

    let before = calls(&host);
    for name in (1..NODES).map(|index| format!("n{index}")) {
        let beat =
            json!([{"op": "add", "path": "/status/conditions/0/lastHeartbeatTime", "value": "2030-01-01T00:00:00Z"}]);
        nodes.json_patch(&format!("{name}/status"), beat);
    }
    host.wait_idle();
    assert_eq!(calls(&host), before);

    pods.patch("w7-0", json!({"metadata": {"annotations": {COST: "1"}}}));
    eventually_eq("the repair", || pods.field("w7-0", "/metadata/annotations")[COST].take(), "500");
    host.wait_idle();
    let after = calls(&host);
    assert_eq!(after[0] - before[0], 1, "{before:?}, then {after:?}");
    assert_eq!(after[1..], before[1..]);
}

fn calls(host: &Host) -> [u64; 9] {
    RECONCILERS.map(|reconciler| host.calls("tier", reconciler))
}

/// Plays the Deployment and ReplicaSet controllers, which would take longer.
fn populate(api: &Api) {
    api.create_namespace(NAME, json!({}));
    api.create(
        &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAME}}),
    );
    api.create_all(&(0..NODES).map(|index| node(&format!("n{index}"))).collect::<Vec<_>>());

    let replicated = |kind, index| {
        let mut object = workload(kind, NAME, &format!("w{index}"));
        object["spec"]["replicas"] = json!(REPLICAS);
        object["spec"]["template"]["spec"]["priorityClassName"] = json!(NAME);
        object
    };
    let deployments = api.create_all(&(0..WORKLOADS).map(|index| replicated("Deployment", index)).collect::<Vec<_>>());
    let sets = deployments.iter().enumerate().map(|(index, owner)| owned(replicated("ReplicaSet", index), owner));
    let sets = api.create_all(&sets.collect::<Vec<_>>());
    let pod = |index: usize| {
        let (workload, template) = (index / REPLICAS, workload("Pod", NAME, &format!("w{}", index / REPLICAS)));
        let mut pod = template["spec"]["template"].clone();
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        pod["metadata"]["namespace"] = json!(NAME);
        pod["metadata"]["name"] = json!(format!("w{workload}-{}", index % REPLICAS));
        pod["spec"]["nodeName"] = json!(format!("n{}", index % NODES));
        owned(pod, &sets[workload])
    };
    api.create_all(&(0..WORKLOADS * REPLICAS).map(pod).collect::<Vec<_>>());
}

fn owned(mut object: Value, owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    object["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true},
    ]);
    object
}
