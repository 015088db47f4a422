//! What takes a real host and server to show: turns, timers, status and Events.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use kubewright_tests::{eventually, kubewright, module, parse_yaml, repository, stdout_of};
use serde_json::json;

use super::hub::{Fleet, Hub, by_usage, cel, plain};

pub fn the_samples_are_scheduled_and_their_module_test_passes(hub: &Hub) {
    let guest = repository().join("guests/placement");
    let fleet = Fleet { api: hub.plane.api(), name: "storefront" };
    for file in ["fleet.yaml", "placements.yaml"] {
        for object in parse_yaml(&fs::read_to_string(guest.join("samples").join(file)).unwrap()) {
            fleet.api.apply_with_status(&object);
        }
    }
    fleet.await_selected("checkout", &["eu-1", "us-1"]);
    fleet.await_selected("monitoring", &["eu-staging", "eu-1", "us-1", "us-2"]);
    stdout_of(kubewright().args(["module", "test", "--module", &module("placement")]).arg(guest));
}

pub fn placements_made_at_once_spread_and_come_to_rest(hub: &Hub) {
    let fleet = hub.fleet("burst");
    fleet.join((0..8).map(|number| (format!("burst-{number}"), json!({}))));
    fleet.place("all", json!({}));
    eventually("the host to know every cluster", || fleet.selected("all").len() == 8);
    let names = Vec::from_iter((0..8).map(|number| format!("p{number}")));
    let one = |name: &String| fleet.object("Placement", name, json!({"spec": {"numberOfClusters": 1}}));
    fleet.api.create_all(&Vec::from_iter(names.iter().map(one)));
    for name in &names {
        fleet.await_condition(name, "PlacementSatisfied", "AllDecisionsScheduled");
    }
    hub.assert_at_rest();
    let mut taken = Vec::from_iter(names.iter().flat_map(|name| fleet.selected(name)));
    taken.sort();
    assert_eq!(taken, fleet.selected("all"));
}

pub fn timers_end_a_toleration_and_a_score(hub: &Hub) {
    let fleet = hub.fleet("timers");
    let taints = json!([{"key": "sick", "effect": "NoSelect", "timeAdded": "2020-01-01T00:00:00Z"}]);
    fleet.join([
        ("timers-a", json!({})),
        ("timers-b", json!({})),
        ("timers-sick", json!({"spec": {"taints": taints}})),
    ]);
    let tolerating =
        |seconds: i64| json!({"tolerations": [{"key": "sick", "operator": "Exists", "tolerationSeconds": seconds}]});
    fleet.rate("timers-b", 50, None);
    fleet.place("tolerant", tolerating(10_000_000_000));
    fleet.place("ranked", json!({"numberOfClusters": 1, "prioritizerPolicy": by_usage()}));
    fleet.await_selected("tolerant", &["timers-a", "timers-b", "timers-sick"]);
    fleet.await_selected("ranked", &["timers-b"]);

    let end = Timestamp::now() + SignedDuration::from_secs(2);
    let added: Timestamp = taints[0]["timeAdded"].as_str().unwrap().parse().unwrap();
    fleet.place("tolerant", tolerating(end.duration_since(added).as_secs() + 1));
    fleet.rate("timers-b", 50, Some(end.to_string()));
    fleet.await_selected("ranked", &["timers-a"]);
    fleet.await_selected("tolerant", &["timers-a", "timers-b"]);
    assert!(Timestamp::now() >= end);
    eventually("a warning of the expired score", || {
        fleet.api.events("Placement", "ranked").iter().any(|event| {
            (&event["type"], &event["reportingController"]) == (&json!("Warning"), &json!("placement-controller"))
                && event["related"]["name"] == "ranked-decision-1"
        })
    });
}

pub fn a_typo_is_reported_and_evicts_nothing(hub: &Hub) {
    let fleet = hub.fleet("typo");
    fleet.join(plain(&["typo-a", "typo-b"]));
    fleet.place("web", json!({}));
    fleet.await_selected("web", &["typo-a", "typo-b"]);
    let before = fleet.decisions("web").list();
    fleet.place("web", json!({"predicates": cel(&["managedClustr.metadata.name != ''"])}));
    let message = fleet.await_condition("web", "PlacementMisconfigured", "Misconfigured");
    assert_eq!(message, "Predicate:predicates[0]: celExpressions[0]: undeclared reference to 'managedClustr'");
    assert_eq!(fleet.decisions("web").list(), before);
}
