//! Leaving a Tier, moving to another, deleting one, and handing one over.

use kubewright_sdk::prelude::*;

use crate::world::*;

/// `web`, whose author's class is `old`, has a stamped pod and a budget, and is shed to 6.
fn applied() -> World {
    let mut world = World::without_tier();
    world.edit_web(json!({"spec": {"template": {"spec": {"priorityClassName": "old"}}}}));
    world.add(pod("web-a", "n2"));
    let (capacity, disruption) = (json!({"replicaLossPerNode": 2}), json!({"pdbMinAvailable": 1}));
    world.add(tier("std", json!({"priorityClassName": "std", "capacity": capacity, "disruption": disruption})));
    world.lose("n1");
    assert_eq!((world.replicas(), world.class()), (6, json!("std")));
    world
}

fn assert_released(world: &World, class: &str) {
    assert_eq!((world.replicas(), world.budget(), world.class()), (8, Value::Null, json!(class)));
    assert_eq!(world.get(&POD, shop("web-a"))["metadata"]["annotations"], json!({}));
    assert_eq!(world.events("Released").len(), 1);
}

#[test]
fn scenario_22_removing_the_label_undoes_everything() {
    let mut world = applied();
    world.label_web("tier", None);
    assert_released(&world, "old");
    assert_eq!(world.web()["metadata"]["labels"], json!({}));
    assert_eq!(world.web()["spec"]["template"]["metadata"]["annotations"], json!({}));
    assert_eq!(world.status()["appliedWorkloadCount"], 0);
}

#[test]
fn the_applied_tier_label_stays_until_all_else_is_undone() {
    let mut world = applied();
    world.fake.fail_writes(|write| (write.target.kind == BUDGET).then_some((500, "InternalError")));
    world.label_web("tier", None);
    assert_eq!((world.replicas(), world.label("applied-tier")), (8, json!("std")));
    world.fake.heal();
    world.fake.restart();
    world.settle();
    assert_released(&world, "old");
}

#[test]
fn a_move_keeps_the_baseline_the_budget_and_the_first_original() {
    let mut world = applied();
    let uid = world.budget()["metadata"]["uid"].take();
    let (capacity, disruption) = (json!({"replicaLossPerNode": 5}), json!({"pdbMinAvailable": 2}));
    world.add(tier("low", json!({"priorityClassName": "low", "capacity": capacity, "disruption": disruption})));
    world.label_web("tier", Some("low"));
    assert_eq!((world.replicas(), world.label("baseline-replicas"), world.class()), (3, json!("8"), json!("low")));
    assert!(world.events("Restored").is_empty());
    let budget = world.budget();
    assert_eq!((&budget["metadata"]["uid"], &budget["spec"]["minAvailable"]), (&uid, &json!(2)));
    assert_eq!(budget["metadata"]["labels"][p("applied-tier")], "low");
    world.label_web("tier", None);
    assert_eq!(world.class(), "old");
}

#[test]
fn scenario_23_a_deleted_tier_is_held_until_its_workloads_are_released_and_restarts_none() {
    let mut world = applied();
    world.fake.fail_writes(|write| (write.target.kind == DEPLOYMENT).then_some((403, "Forbidden")));
    world.delete(&TIER, Key::cluster("std"));
    assert_eq!(world.condition("Ready").message, "Could not be updated: Deployment shop/web (Forbidden)");
    world.fake.heal();
    world.settle();
    assert_released(&world, "std");
    assert_eq!(world.get(&TIER, Key::cluster("std")), Value::Null);
    assert_eq!(world.get(&CLASS, Key::cluster("std"))["value"], 0);
    world.label_web("tier", None);
    assert_eq!(world.class(), "old");
}

#[test]
fn a_tier_removed_by_force_and_an_unknown_name_lead_to_the_same_state() {
    let mut forced = applied();
    forced.fake.restart();
    forced.fake.remove(&TIER, &Key::cluster("std"));
    forced.settle();
    let mut renamed = applied();
    renamed.label_web("tier", Some("No_Such"));
    for world in [forced, renamed] {
        assert_released(&world, "std");
        assert!(world.events("UnknownTier").last().is_some());
    }
}

#[test]
fn a_tier_that_is_handed_over_is_released_and_then_left_alone() {
    let mut world = applied();
    world.patch(&TIER, Key::cluster("std"), json!({"metadata": {"labels": {"kubewright.dev/module": "gpu"}}}));
    assert_released(&world, "old");
    assert_eq!(world.web()["metadata"]["labels"], json!({p("tier"): "std"}));
    assert_eq!(world.get(&TIER, Key::cluster("std"))["metadata"]["finalizers"], Value::Null);
    assert_eq!(world.status()["conditions"], Value::Null);

    let theirs = json!({"metadata": {"labels": {p("baseline-replicas"): "8", p("applied-replicas"): "1"}}, "spec": {"replicas": 1}});
    world.fake.patch(&DEPLOYMENT, &shop("web"), theirs);
    assert_eq!(world.settle(), []);

    world.patch(&TIER, Key::cluster("std"), json!({"metadata": {"labels": null}}));
    assert_eq!((world.replicas(), world.reason("Ready")), (6, "Applied".to_owned()));
}

#[test]
fn a_workload_that_is_being_deleted_is_neither_counted_nor_shed() {
    let mut world = World::new();
    world.edit_web(json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    world.delete(&DEPLOYMENT, shop("web"));
    world.lose("n1");
    assert_eq!((world.replicas(), &world.status()["appliedWorkloadCount"]), (8, &json!(0)));
}
