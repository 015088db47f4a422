//! Whatever happens, once all nodes are healthy every workload is at the count that its owner last asked for.

use fastrand::Rng;
use kubewright_tests::{Objects, eventually, eventually_eq};
use serde_json::{Value, json};

use super::cluster::{Cluster, NODES, heal_nodes, p};

const SEED: u64 = 4;
const ROUNDS: usize = 3;
const STEPS: usize = 20;

pub fn every_workload_ends_at_the_count_that_its_owner_last_asked_for(cluster: &Cluster) {
    let scene = cluster.scene("property");
    scene.add_tier();
    let sets = scene.api.objects("apps/v1", "StatefulSet").within(scene.name);
    let mut db = scene.classed("db", 5);
    db["kind"] = json!("StatefulSet");
    scene.api.create_all(&[scene.classed("web", 8), scene.classed("api", 4), db]);
    let mut workloads = [(&scene.deployments, "web", 8), (&scene.deployments, "api", 4), (&sets, "db", 5)];

    let mut random = Rng::with_seed(SEED);
    for round in 0..ROUNDS {
        // The host dies once in each round, wherever it is in its work, and misses the next few steps.
        let death = random.usize(STEPS / 4..STEPS - 4);
        for step in 0..STEPS {
            let node = NODES[random.usize(..3)];
            match random.u8(..6) {
                0 | 1 => scene.set_ready(node, ["True", "False", "Unknown"][random.usize(..3)]),
                2 => scene.cordon(node, random.bool()),
                3 => _ = scene.tiers.patch(scene.name, json!({"spec": {"capacity": capacity(&mut random)}})),
                _ => {
                    let (objects, name, asked) = &mut workloads[random.usize(..3)];
                    *asked = scale(objects, name, random.u32(..10));
                }
            }
            match step.checked_sub(death) {
                Some(0) => cluster.host.kill(),
                Some(1 | 2) => {}
                Some(3) => cluster.host.restart(),
                _ if random.u8(..4) == 0 => cluster.host.wait_idle(),
                _ => {}
            }
        }

        heal_nodes(scene.api);
        for (objects, name, asked) in workloads {
            let state = || {
                let workload = objects.get(name).unwrap();
                let marks = ["baseline-replicas", "applied-replicas", "overrides"].map(p);
                let marked = marks.iter().any(|mark| workload["metadata"]["labels"].get(mark).is_some());
                (workload["spec"]["replicas"].clone(), marked)
            };
            eventually_eq(&format!("{name} after round {round}"), state, (json!(asked), false));
        }
    }
    scene.expect_event("Deployment", "Shed");
    sets.delete("db");
}

fn capacity(random: &mut Rng) -> Value {
    json!({
        "replicaLossPerNode": random.u8(1..4), "minReplicasFloor": random.u8(..3),
        "scaleToZeroOnNodeLoss": random.u8(..4) == 0,
    })
}

/// Scales to this count or the next, and returns which: a write of the count that the host applied cannot be seen.
fn scale(objects: &Objects, name: &str, wanted: u32) -> u32 {
    let mut replicas = wanted;
    eventually("a scale with no conflict", || {
        let metadata = objects.field(name, "/metadata");
        replicas = wanted + u32::from(metadata["labels"][p("applied-replicas")] == wanted.to_string().as_str());
        let version = json!({"resourceVersion": metadata["resourceVersion"]});
        objects.try_patch(name, json!({"metadata": version, "spec": {"replicas": replicas}})).is_ok()
    });
    replicas
}
