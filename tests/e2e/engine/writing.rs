//! Plans: order, failures, no-ops, drift and Events.

use kubewright_tests::{eventually, eventually_eq, eventually_some};
use serde_json::{Value, json};

use super::Fixture;

fn config_map(namespace: &str, name: &str) -> Value {
    json!({"kind": "ConfigMap", "namespace": namespace, "name": name, "apply": {"data": {"a": "1"}}})
}

fn with(mut line: Value, key: &str, value: Value) -> Value {
    line[key] = value;
    line
}

pub fn a_failure_holds_back_only_its_dependants(fixture: &Fixture) {
    let writes = [
        config_map("not-yet", "refused"),
        with(config_map("ordered", "dependant"), "after", json!(0)),
        with(config_map("ordered", "follower"), "afterEnd", json!(0)),
        config_map("ordered", "independent"),
        config_map("ordered", "no/name"),
    ];
    let script = fixture.script("ordered", json!({"writes": writes}));
    script.expect("failed", json!([["refused", 404], ["no/name", 422]]));
    assert_eq!(script.config_maps.names(), ["follower", "independent", "script"]);
    eventually("an Event on the failure", || script.events("WriteFailed").iter().any(|note| note.contains("not-yet")));

    script.api.create_namespace("not-yet", json!({}));
    script.expect("failed", json!([["no/name", 422]]));
    assert!(script.config_maps.get("dependant").is_some());
}

pub fn writes_to_one_object_follow_each_other(fixture: &Fixture) {
    let patch = json!({"kind": "ConfigMap", "namespace": "chained", "name": "a", "patch": {"data": {"b": "2"}}});
    let script = fixture.script("chained", json!({"writes": [config_map("chained", "a"), patch]}));
    eventually_eq("both writes", || script.config_maps.field("a", "/data"), json!({"a": "1", "b": "2"}));
    script.set(json!({"writes": [{"kind": "ConfigMap", "namespace": "chained", "name": "a"}]}));
    eventually("the deletion", || script.config_maps.get("a").is_none());
    fixture.host.wait_idle();
    let writes = fixture.plane.writes().into_iter().filter(|write| write.namespace == "chained" && write.name == "a");
    assert_eq!(writes.map(|write| write.code).collect::<Vec<_>>(), [201, 200, 200]);
}

pub fn applied_objects_settle_and_are_repaired(fixture: &Fixture) {
    let container = json!({"name": "c", "image": "i", "env": [], "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 0.5}}});
    let template =
        json!({"metadata": {"labels": {"a": "b"}, "creationTimestamp": null}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"a": "b"}}, "strategy": {}, "template": template});
    let text = "tab\t \u{7f}\u{85}\u{2028} é 🎈";
    let writes = [
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "settled", "name": "d", "apply": {"spec": spec}}),
        json!({"kind": "Secret", "namespace": "settled", "name": "s", "apply": {"stringData": {"k": "v"}}}),
        with(config_map("settled", "c"), "apply", json!({"data": {"text": text}})),
        with(config_map("settled", "empty"), "apply", json!({})),
    ];
    let script = fixture.script("settled", json!({"writes": writes, "event": "said once"}));
    let deployments = script.api.objects("apps/v1", "Deployment").within("settled");
    let secrets = script.api.objects("v1", "Secret").within("settled");
    eventually_eq("the Event", || script.events("Scripted"), ["said once"]);
    assert_eq!(script.config_maps.field("c", "/data/text"), text);

    deployments.patch("d", json!({"spec": {"replicas": 5}}));
    eventually_eq("the replicas", || deployments.field("d", "/spec/replicas"), 2);
    secrets.patch("s", json!({"data": {"k": null, "theirs": "eA=="}}));
    eventually_eq("the Secret", || secrets.field("s", "/data"), json!({"k": "dg==", "theirs": "eA=="}));

    fixture.host.wait_idle();
    let written = fixture.plane.writes().len();
    deployments.patch("d", json!({"metadata": {"labels": {"theirs": "x"}}, "spec": {"paused": true}}));
    fixture.host.restart();
    eventually("a call after the restart", || fixture.host.calls("scripted", "scripts") > 0);
    fixture.host.wait_idle();
    assert_eq!(fixture.plane.writes()[written..], []);
}

pub fn a_plan_beyond_the_permissions_writes_nothing(fixture: &Fixture) {
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "namespace": "beyond", "name": "r"});
    let writes = [config_map("beyond", "permitted"), with(role, "apply", json!({}))];
    let script = fixture.script("beyond", json!({"writes": writes}));
    let note = eventually_some("the refusal", || script.events("PlanRefused").pop());
    assert!(note.contains("roles"), "{note}");
    assert_eq!(script.config_maps.names(), ["script"]);
}

pub fn an_error_is_an_event_and_writes_nothing(fixture: &Fixture) {
    let before = fixture.host.calls("scripted", "scripts");
    let script =
        fixture.script("failing", json!({"writes": [config_map("failing", "a")], "error": "no \u{1b}[31mgood"}));
    eventually("retries", || fixture.host.calls("scripted", "scripts") >= before + 4);
    eventually_eq("one Event for them all", || script.events("ReconcileFailed"), ["no \u{1b}[31mgood"]);
    assert_eq!(script.config_maps.names(), ["script"]);
    assert!(!fixture.host.log().contains('\u{1b}'));
}

pub fn a_plan_that_never_settles_is_slowed_and_names_its_field(fixture: &Fixture) {
    let script = fixture.script("restless", json!({"count": true}));
    let note = eventually_some("the report", || script.events("NotSettling").pop());
    assert!(note.contains("data.count"), "{note}");
    // Unchecked, it would never be idle.
    fixture.host.wait_idle();
}
