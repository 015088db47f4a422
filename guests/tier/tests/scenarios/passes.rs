//! What one pass over a workload leaves to the next. The host makes no call for writes that a read ignores.

use kubewright_sdk::prelude::*;
use kubewright_sdk::{Consistency, Operation, Source};
use tier::TierController;

use crate::world::*;

/// `web` has one pod, and is about to get a Tier with a budget and a toleration, whose class exists.
fn about_to_opt_in() -> World {
    let mut world = World::without_tier();
    world.add(pod("web-a", "n1"));
    world.add(object(&CLASS, Key::cluster("std"), json!({"value": 1})));
    let (disruption, reschedule) = (json!({"pdbMinAvailable": 1}), json!({"fastTolerationSeconds": 5}));
    world
        .fake
        .add(tier("std", json!({"priorityClassName": "std", "disruption": disruption, "reschedule": reschedule})));
    world
}

fn plan(world: &World) -> Plan {
    world.fake.reconcile::<TierController>("deployments", &shop("web")).unwrap()
}

fn step(world: &mut World) -> Vec<Kind> {
    let writes = world.fake.step::<TierController>("deployments", &shop("web")).unwrap();
    writes.into_iter().map(|write| write.target.kind).collect()
}

#[test]
fn opting_in_takes_one_pass_and_one_patch_of_the_workload() {
    let mut world = about_to_opt_in();
    assert_eq!(step(&mut world), [DEPLOYMENT, POD, BUDGET]);
    assert_eq!((world.label("applied-tier"), world.class()), (json!("std"), json!("std")));
    assert_eq!((world.events("PriorityStamped").len(), step(&mut world)), (1, vec![]));
}

#[test]
fn a_refusal_of_the_class_holds_up_nothing_else() {
    for (lost, replicas) in [(false, 8), (true, 7)] {
        let mut world = about_to_opt_in();
        world.fake.patch(&TIER, &Key::cluster("std"), json!({"spec": {"capacity": {"replicaLossPerNode": 1}}}));
        world.fake.fail_writes(|write| {
            let stamps = matches!(&write.operation, Operation::MergePatch(it) if it["spec"]["template"].is_object());
            stamps.then_some((403, "Forbidden"))
        });
        if lost {
            world.fake.patch(&NODE, &Key::cluster("n2"), json!({"status": world.readiness("Unknown")}));
            world.fake.advance(Duration::from_secs(15));
            world.fake.step::<TierController>("nodes", &Key::cluster("nodes")).unwrap();
        }
        step(&mut world);
        assert_eq!(world.replicas(), replicas);
        world.settle();
        assert_eq!((world.label("applied-tier"), world.class()), (json!("std"), Value::Null));
        assert_eq!((&world.budget()["spec"]["minAvailable"], world.writes_to(&POD)), (&json!(1), 1));
        assert_eq!((world.reason("Ready"), world.events("PriorityStamped").len()), ("WriteFailed".to_owned(), 0));
    }
}

#[test]
fn after_writes_to_pods_and_budgets_the_plan_is_the_same_without_them() {
    let theirs = object(&BUDGET, shop("theirs"), json!({"spec": {"selector": {}, "maxUnavailable": 1}}));
    let changes: [&dyn Fn(&mut World); 5] = [
        &|world| _ = world.fake.add(pod("web-b", "n2")),
        &|world| world.fake.patch(&TIER, &Key::cluster("std"), json!({"spec": {"reschedule": null}})),
        &|world| world.fake.delete(&BUDGET, &shop("tier-deployment-web")),
        &|world| world.fake.patch(&BUDGET, &shop("tier-deployment-web"), json!({"spec": {"minAvailable": 8}})),
        &|world| _ = world.fake.add(theirs.clone()),
    ];
    for (index, change) in changes.into_iter().enumerate() {
        let mut world = about_to_opt_in();
        world.settle();
        change(&mut world);
        let mut expected = plan(&world);
        assert_eq!((step(&mut world).len(), expected.writes.len()), (1, 1), "{index}");
        expected.writes.clear();
        assert_eq!(plan(&world), expected, "{index}");
    }
}

#[test]
fn undoing_is_woken_by_its_own_writes() {
    for label in [None, Some("unknown")] {
        let mut world = about_to_opt_in();
        world.settle();
        world.fake.fail_reads(|read| {
            let is_ignored = read.consistency == Consistency::IgnoringOwnWrites && read.source != Source::Objects(TIER);
            is_ignored.then(|| ReadError::Unavailable("it ignores its own writes".into()))
        });
        world.label_web("tier", label);
        assert_eq!((world.budget(), world.events("Released").len()), (Value::Null, 1));
    }
}
