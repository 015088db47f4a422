//! The record of shed replicas, others who scale, and the exceptions.

use kubewright_sdk::Source;
use kubewright_sdk::prelude::*;
use tier::TierController;

use crate::world::*;

const AUTOSCALER: Kind = Kind::new("autoscaling/v2", "HorizontalPodAutoscaler");

fn autoscaler(api_version: &str) -> Value {
    let target = json!({"apiVersion": api_version, "kind": "Deployment", "name": "web"});
    object(&AUTOSCALER, shop("web"), json!({"spec": {"scaleTargetRef": target, "minReplicas": 3, "maxReplicas": 10}}))
}

fn shed() -> World {
    let mut world = World::new();
    world.lose("n1");
    assert_eq!(world.replicas(), 6);
    world
}

#[test]
fn only_a_workload_that_can_shed_reads_the_state_of_the_nodes() {
    for (loss, reads_it) in [(0, false), (1, true)] {
        let mut world = World::new();
        world.edit_tier(json!({"capacity": {"replicaLossPerNode": loss, "scaleToZeroOnNodeLoss": false}}));
        let notes = Source::Notes("nodes".into());
        world.fake.fail_reads(move |read| (read.source == notes).then(|| ReadError::Unavailable("it was read".into())));
        assert_eq!(world.fake.reconcile::<TierController>("deployments", &shop("web")).is_err(), reads_it);
    }
}

#[test]
fn scenario_12_workloads_at_or_below_the_floor_get_no_record() {
    for replicas in [0, 1] {
        let mut world = World::new();
        world.scale_web(replicas);
        let before = world.web();
        world.lose("n1");
        assert_eq!(world.web(), before);
        world.recover("n1");
        assert_eq!(world.web(), before);
    }
}

#[test]
fn scenario_16_a_scale_by_someone_else_becomes_the_baseline() {
    let mut world = shed();
    world.scale_web(12);
    assert_eq!((world.replicas(), world.label("baseline-replicas")), (10, json!("12")));
    assert!(world.events("BaselineChanged")[0].contains(&p("no-shed")));
    world.recover("n1");
    assert_eq!(world.replicas(), 12);
}

#[test]
fn scenario_17_the_third_override_stands_until_the_window_closes() {
    let mut world = shed();
    for expected in [6, 6, 8] {
        world.scale_web(8);
        assert_eq!(world.replicas(), expected);
    }
    world.lose("n2");
    assert_eq!((world.replicas(), world.label("overrides")), (8, json!("3")));
    assert_eq!(world.reason("WorkloadsSkipped"), "Overridden");
    world.recover("n1");
    world.recover("n2");
    assert_eq!((world.label("overrides"), world.reason("WorkloadsSkipped")), (Value::Null, "NoneSkipped".to_owned()));
    world.lose("n1");
    assert_eq!(world.replicas(), 6);
}

#[test]
fn edits_of_the_baseline_and_of_the_tier_act_at_once() {
    let mut world = shed();
    world.label_web("baseline-replicas", Some("10"));
    assert_eq!((world.replicas(), world.label("overrides")), (8, Value::Null));
    world.edit_tier(json!({"capacity": {"replicaLossPerNode": 1}}));
    assert_eq!(world.replicas(), 9);
}

#[test]
fn a_damaged_record_makes_the_current_count_the_baseline() {
    for (label, value) in
        [("baseline-replicas", Some("many")), ("baseline-replicas", Some("99999999999")), ("applied-replicas", None)]
    {
        let mut world = shed();
        world.label_web(label, value);
        assert_eq!((world.replicas(), world.label("baseline-replicas")), (4, json!("6")));
        assert_eq!(world.events("InvalidRecord").len(), 1);
    }
}

#[test]
fn a_workload_that_arrives_during_a_window_is_shed() {
    let mut world = shed();
    world.add(workload(&STATEFUL_SET, "db", 5));
    assert_eq!(world.get(&STATEFUL_SET, shop("db"))["spec"]["replicas"], 3);
    assert_eq!(world.status()["appliedWorkloadCount"], 2);
}

#[test]
fn scenario_18_an_autoscaled_workload_is_only_ever_scaled_to_zero() {
    let mut world = World::new();
    world.add(autoscaler("apps/v1"));
    assert_eq!(world.reason("WorkloadsSkipped"), "NoneSkipped");
    world.edit_tier(json!({"capacity": {"replicaLossPerNode": 8, "minReplicasFloor": 0}}));
    world.lose("n1");
    assert_eq!((world.replicas(), world.reason("WorkloadsSkipped")), (8, "AutoscalerOwned".to_owned()));
    world.edit_tier(json!({"capacity": {"scaleToZeroOnNodeLoss": true}}));
    assert_eq!((world.replicas(), world.reason("WorkloadsSkipped")), (0, "NoneSkipped".to_owned()));
    world.recover("n1");
    assert_eq!((world.replicas(), world.writes_to(&AUTOSCALER)), (8, 0));
}

#[test]
fn an_autoscaler_of_another_groups_deployment_is_no_exception() {
    let mut world = shed();
    world.add(autoscaler("example.com/v1"));
    assert_eq!(world.replicas(), 6);
}

#[test]
fn a_workload_that_becomes_an_exception_is_restored_at_once() {
    type Change<'a> = &'a dyn Fn(&mut World);

    let no_shed = || json!({"metadata": {"labels": {p("no-shed"): "true"}}});
    let cases: [(&str, Change); 4] = [
        ("NoShed", &|world| world.edit_web(no_shed())),
        ("NoShed", &|world| world.patch(&TIER, Key::cluster("std"), no_shed())),
        ("Self", &|world| world.fake.set_host(None, Some(DEPLOYMENT.at(shop("web"))))),
        ("AutoscalerOwned", &|world| {
            let mut kedas = autoscaler("apps/v1");
            kedas["metadata"]["ownerReferences"] = controlled_by(&Kind::new("keda.sh/v1alpha1", "ScaledObject"), "web");
            world.add(kedas);
        }),
    ];
    for (reason, exempt) in cases {
        let mut world = shed();
        world.edit_tier(json!({"capacity": {"scaleToZeroOnNodeLoss": true}}));
        exempt(&mut world);
        world.settle();
        assert_eq!((world.replicas(), world.reason("WorkloadsSkipped")), (8, reason.to_owned()));
        assert!(world.condition("WorkloadsSkipped").message.ends_with(": Deployment shop/web"));
    }
}

#[test]
fn a_statefulset_that_would_lose_volumes_is_never_shed() {
    let mut world = World::new();
    let mut set = workload(&STATEFUL_SET, "db", 5);
    set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenScaled": "Delete"});
    world.add(set);
    world.lose("n1");
    assert_eq!(world.get(&STATEFUL_SET, shop("db"))["spec"]["replicas"], 5);
    assert_eq!(world.reason("WorkloadsSkipped"), "WouldDeleteVolumes");
}

#[test]
fn scenario_19_pods_on_a_cordoned_node_are_ranked_before_the_scale_which_does_not_need_that_to_succeed() {
    let mut world = World::new();
    world.add(pod("web-a", "n1"));
    world.add(pod("web-b", "n2"));
    world.fake.patch(&NODE, &Key::cluster("n2"), json!({"spec": {"unschedulable": true}}));
    world.fake.step::<TierController>("nodes", &Key::cluster("nodes")).unwrap();

    let plan = world.fake.reconcile::<TierController>("deployments", &shop("web")).unwrap();
    let [rank, scale] = &plan.writes[..] else { panic!("{:?}", plan.writes) };
    assert_eq!((&rank.target, rank.priority), (&POD.at(shop("web-b")), Priority::Urgent));
    assert_eq!((scale.after_end.len(), scale.after.len(), scale.priority), (1, 0, Priority::Urgent));

    world.fake.fail_writes(|write| (write.target.kind == POD).then_some((403, "Forbidden")));
    world.settle();
    assert_eq!((world.replicas(), world.reason("Ready")), (6, "WriteFailed".to_owned()));
    world.fake.heal();
    world.settle();
    let cost = |world: &World| world.get(&POD, shop("web-b"))["metadata"]["annotations"][COST].take();
    assert_eq!((cost(&world), world.reason("Ready")), (json!("499"), "Applied".to_owned()));
    world.edit_tier(json!({"deletionCostBase": i32::MIN}));
    assert_eq!(cost(&world), i32::MIN.to_string());
}

#[test]
fn other_stamps_wait_for_the_scale_unless_it_fails() {
    let mut world = World::new();
    world.fake.add(pod("web-a", "n1"));
    world.fake.patch(&NODE, &Key::cluster("n2"), json!({"spec": {"unschedulable": true}}));
    world.fake.step::<TierController>("nodes", &Key::cluster("nodes")).unwrap();
    let plan = world.fake.reconcile::<TierController>("deployments", &shop("web")).unwrap();
    assert_eq!(plan.writes.iter().map(|write| &write.target.kind).collect::<Vec<_>>(), [&DEPLOYMENT]);

    world.fake.fail_writes(|write| (write.target.kind == DEPLOYMENT).then_some((403, "Forbidden")));
    world.settle();
    assert_eq!(world.get(&POD, shop("web-a"))["metadata"]["annotations"][COST], "500");
}
