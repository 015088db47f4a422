//! 1,000 clusters and 200 Placements, with every reconcile counted.

use kubewright_tests::{PATIENCE, eventually, eventually_eq, eventually_within};
use serde_json::{Value, json};

use super::hub::{Hub, predicates};

const SHARDS: usize = 40;

fn conditions(heartbeat: usize) -> Value {
    json!([{"type": "ManagedClusterConditionAvailable", "status": "True", "message": format!("heartbeat {heartbeat}")}])
}

fn cluster(number: usize) -> (String, Value) {
    let (shard, resources) = ((number % SHARDS).to_string(), json!({"cpu": (number + 1).to_string(), "memory": "1Gi"}));
    let claims = json!([{"name": "zone", "value": format!("zone-{shard}")}]);
    let status =
        json!({"clusterClaims": claims, "allocatable": resources, "capacity": resources, "conditions": conditions(0)});
    (format!("many-{number}"), json!({"metadata": {"labels": {"shard": shard, "gpu": "none"}}, "status": status}))
}

/// Five Placements for each shard of 25 clusters.
fn placements(shard: usize) -> [(&'static str, Value); 5] {
    let labels = json!({"matchLabels": {"shard": shard.to_string()}});
    let with_cel = |expression: &str| {
        predicates(json!({"labelSelector": labels, "celSelector": {"celExpressions": [expression]}}))
    };
    let zone = json!({"key": "zone", "operator": "In", "values": [format!("zone-{shard}")]});
    let by_cpu =
        json!({"mode": "Exact", "configurations": [{"scoreCoordinate": {"builtIn": "ResourceAllocatableCPU"}}]});
    let in_shard = predicates(json!({"labelSelector": labels}));
    // Only that of the first shard reads what a heartbeat changes.
    let health = if shard == 0 { "c.message != ''" } else { "c.status == 'True'" };
    [
        ("label", json!({"predicates": in_shard})),
        ("claim", json!({"predicates": predicates(json!({"claimSelector": {"matchExpressions": [zone]}}))})),
        ("gpu", json!({"predicates": with_cel("managedCluster.metadata.labels.gpu != 'busy'")})),
        ("healthy", json!({"predicates": with_cel(&format!("managedCluster.status.conditions.all(c, {health})"))})),
        ("largest", json!({"predicates": in_shard, "numberOfClusters": 1, "prioritizerPolicy": by_cpu})),
    ]
}

pub fn a_change_runs_only_the_placements_that_read_it(hub: &Hub) {
    let fleet = hub.fleet("many");
    fleet.join((0..1000).map(cluster));
    let specs = (0..SHARDS).flat_map(|shard| placements(shard).map(|(kind, spec)| (format!("{kind}-{shard}"), spec)));
    fleet
        .api
        .create_all(&Vec::from_iter(specs.map(|(name, spec)| fleet.object("Placement", &name, json!({"spec": spec})))));
    eventually_within(PATIENCE * 4, "every Placement to be scheduled", || {
        let placements = fleet.objects("Placement").list();
        let counts = placements.iter().filter_map(|placement| placement["status"]["numberOfSelectedClusters"].as_u64());
        let selected = counts.sum::<u64>();
        (selected == 4 * 1000 + 40).then_some(()).ok_or(format!("{selected} are selected"))
    });

    let clusters = fleet.objects("ManagedCluster");
    let beat = |number: usize, count: usize| {
        let status = json!({"conditions": conditions(count), "allocatable": {"memory": format!("{}Gi", count + 1)}});
        clusters.patch_status(&format!("many-{number}"), status);
    };
    let label = |labels: Value| clusters.patch("many-1", json!({"metadata": {"labels": labels}}));
    let mut expected = hub.calls();
    // Each step ends with a change that runs something, which shows that the host has seen those before it.
    let mut expect = |what: &str, reconciles: u64| {
        expected += reconciles;
        eventually(what, || hub.host.calls("placement", "placements") >= expected);
        assert_eq!(hub.calls(), expected, "{what}");
    };

    (1..SHARDS).for_each(|number| beat(number, 1));
    beat(0, 1);
    expect("a heartbeat in each shard runs healthy-0 alone", 1);

    label(json!({"owner": "nobody-asks"}));
    label(json!({"gpu": "idle"}));
    expect("an unread label runs nothing, and a read one runs gpu-1", 1);

    // One that takes every cluster that qualifies need not see what it wrote.
    label(json!({"gpu": "busy"}));
    eventually_eq("gpu-1 to lose the cluster", || fleet.selected("gpu-1").len(), 24);
    expect("a label that evicts runs gpu-1", 1);

    label(json!({"shard": "2"}));
    eventually_eq("label-2 to gain the cluster", || fleet.selected("label-2").len(), 26);
    expect("a move runs the four that select each shard by label", 2 * 4);
}
