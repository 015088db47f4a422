//! What a consumer that watches the decisions sees.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_tests::eventually_eq;
use serde_json::{Value, json};

use super::hub::{Hub, listed, plain};

/// The clusters of each object.
type Layout = BTreeMap<String, Vec<String>>;

fn name_of(decision: &Value) -> String {
    decision["metadata"]["name"].as_str().unwrap().to_owned()
}

/// Cuts groups into objects as a settled Placement has them.
fn layout(groups: &[&[String]]) -> Layout {
    let pages = groups.iter().flat_map(|group| group.chunks(100)).enumerate();
    pages.map(|(index, page)| (format!("web-decision-{}", index + 1), page.to_vec())).collect()
}

pub fn clusters_move_between_decisions_without_a_gap(hub: &Hub) {
    let fleet = hub.fleet("moving");
    let staying = Vec::from_iter((100..300).map(|number| format!("moving-{number}")));
    let (low, high) = staying.split_at(100);
    for (clusters, half) in [(low, "low"), (high, "high")] {
        fleet.join(clusters.iter().map(|name| (name, json!({"metadata": {"labels": {"half": half}}}))));
    }
    let first = |half: &str, size: Value| {
        let group =
            json!({"groupName": "first", "groupClusterSelector": {"labelSelector": {"matchLabels": {"half": half}}}});
        let strategy = json!({"decisionGroups": [group], "clustersPerDecisionGroup": size});
        fleet.place("web", json!({"decisionStrategy": {"groupStrategy": strategy}}));
    };
    let decisions = fleet.decisions("web");
    let stored = || Layout::from_iter(decisions.list().iter().map(|decision| (name_of(decision), listed(decision))));
    fleet.place("web", json!({}));
    eventually_eq("the first layout", stored, layout(&[&staying]));
    hub.host.wait_idle();

    let watch = decisions.watch();
    let seen = || {
        let mut state = layout(&[&staying]);
        for event in watch.events() {
            let (name, clusters) = (name_of(&event["object"]), listed(&event["object"]));
            assert!(clusters.len() <= 100, "{name} lists {} clusters", clusters.len());
            state.insert(name.clone(), clusters);
            state.retain(|known, _| *known != name || event["type"] != "DELETED");
            let present = BTreeSet::from_iter(state.values().flatten());
            let absent = Vec::from_iter(staying.iter().filter(|cluster| !present.contains(cluster)));
            assert!(absent.is_empty(), "after {} {name}, no decision lists {absent:?}", event["type"]);
        }
        state
    };

    fleet.join(plain(&["moving-0"]));
    eventually_eq(
        "an early name to push all down",
        seen,
        layout(&[&[&["moving-0".to_owned()], &staying[..]].concat()]),
    );
    fleet.objects("ManagedCluster").delete("moving-0");
    eventually_eq("all to move back up", seen, layout(&[&staying]));
    first("high", json!("100%"));
    eventually_eq("two full objects to swap", seen, layout(&[high, low]));
    first("low", json!(30));
    eventually_eq("small groups", seen, layout(&Vec::from_iter(low.chunks(30).chain(high.chunks(30)))));
    first("high", json!(40));
    eventually_eq("small groups to swap", seen, layout(&Vec::from_iter(high.chunks(40).chain(low.chunks(40)))));
    fleet.place("web", json!({}));
    eventually_eq("the groups to merge", seen, layout(&[&staying]));
}
