//! Leaving a Tier, moving to another, deleting one, and handing one over.

use kubewright_tests::{eventually, eventually_eq};
use serde_json::{Value, json};

use super::cluster::{COST, Cluster, Scene, p, priority_class, tier};

/// Sheds `web` to 6 and gives it a budget. Returns the template of its author, whose class is `old`.
fn shed_with_budget(scene: &Scene) -> Value {
    scene.api.apply(&priority_class("old", 1));
    let template = scene.api.apply(&authors_web(scene, "old"))["spec"]["template"].take();
    scene.add_tier();
    scene.edit_tier(json!({"disruption": {"pdbMinAvailable": 1}}));
    scene.set_ready("n1", "Unknown");
    scene.expect_replicas(6);
    assert_eq!((scene.class(), scene.budget("/spec/minAvailable")), (json!(scene.name), json!(1)));
    template
}

fn authors_web(scene: &Scene, class: &str) -> Value {
    let mut web = scene.web(8);
    web["spec"]["template"]["spec"]["priorityClassName"] = json!(class);
    web
}

#[track_caller]
fn expect_released(scene: &Scene, labels: Value, template: &Value) {
    eventually_eq("labels", || scene.deployments.field("web", "/metadata/labels"), labels);
    let web = scene.deployments.get("web").unwrap();
    assert_eq!((&web["spec"]["replicas"], &web["spec"]["template"]), (&json!(8), template));
    assert!(scene.budgets.list().is_empty());
    let mut live = scene.pods.list().into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    assert!(live.all(|pod| pod["metadata"]["annotations"][COST].is_null()));
    assert!(!web["metadata"]["managedFields"].to_string().contains("tier-controller"), "{web}");
    scene.expect_event("Deployment", "Released");
}

pub fn scenario_22_removing_the_label_undoes_everything(cluster: &Cluster) {
    let scene = cluster.scene("leaving");
    let template = shed_with_budget(&scene);
    scene.deployments.patch("web", json!({"metadata": {"labels": {p("tier"): null}}}));
    expect_released(&scene, Value::Null, &template);
    eventually_eq("the count", || scene.tiers.field(scene.name, "/status/appliedWorkloadCount"), 0);
    scene.try_apply_unforced(&authors_web(&scene, "system-node-critical")).unwrap();
}

pub fn scenario_23_deleting_a_tier_restores_and_restarts_nothing(cluster: &Cluster) {
    let scene = cluster.scene("deleted");
    shed_with_budget(&scene);
    let template = scene.deployments.field("web", "/spec/template");

    scene.tiers.delete(scene.name);
    eventually("the Tier to go", || scene.tiers.get(scene.name).is_none());
    assert_eq!(scene.deployments.field("web", "/spec/replicas"), 8);
    assert_eq!((scene.deployments.field("web", "/spec/template"), scene.budget("")), (template, Value::Null));
    assert!(scene.classes.get(scene.name).is_some());
}

pub fn a_move_keeps_the_baseline_and_a_tier_removed_by_force_still_lets_go(cluster: &Cluster) {
    let scene = cluster.scene("moving");
    let template = shed_with_budget(&scene);
    let uid = scene.budget("/metadata/uid");
    let mut lower = tier("lower");
    lower["spec"]["capacity"]["replicaLossPerNode"] = json!(5);
    lower["spec"]["disruption"] = json!({"pdbMinAvailable": 2});
    scene.api.apply(&lower);
    eventually_eq("the other Tier", || scene.tiers.condition("lower", "Ready")["status"].take(), "True");

    let watch = scene.deployments.watch();
    scene.deployments.patch("web", json!({"metadata": {"labels": {p("tier"): "lower"}}}));
    scene.expect_replicas(3);
    eventually("the class and the budget", || scene.class() == "lower" && scene.budget("/spec/minAvailable") == 2);
    assert_eq!((scene.label("baseline-replicas"), scene.budget("/metadata/uid")), (json!("8"), uid));
    assert!(watch.events().iter().all(|event| event["object"]["spec"]["replicas"] != 8));

    cluster.host.kill();
    scene.tiers.patch("lower", json!({"metadata": {"finalizers": null}}));
    scene.tiers.delete("lower");
    scene.deployments.patch("web", json!({"metadata": {"labels": {p("tier"): null}}}));
    cluster.host.restart();
    expect_released(&scene, Value::Null, &template);
}

pub fn a_tier_that_is_handed_over_is_released_and_then_left_alone(cluster: &Cluster) {
    let scene = cluster.scene("handed");
    let template = shed_with_budget(&scene);
    let hand_to = |module: Value| json!({"metadata": {"labels": {"kubewright.dev/module": module}}});
    scene.tiers.patch(scene.name, hand_to(json!("other")));
    expect_released(&scene, json!({p("tier"): scene.name}), &template);
    eventually_eq("finalizers", || scene.tiers.field(scene.name, "/metadata/finalizers"), Value::Null);
    assert_eq!(scene.tiers.field(scene.name, "/status/conditions"), Value::Null);

    cluster.host.wait_idle();
    let written = || ["deployments", "pods", "poddisruptionbudgets", "tiers"].map(|it| scene.writes_to(it).len());
    let before = written();
    scene.scale(7);
    scene.set_ready("n2", "Unknown");
    scene.expect_noted_down("n2");
    assert_eq!(written(), before);

    scene.tiers.patch(scene.name, hand_to(Value::Null));
    scene.expect_replicas(3);
}
