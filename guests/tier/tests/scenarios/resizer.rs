//! The resizer signal.

use kubewright_sdk::prelude::*;

use crate::world::*;

const POLICY: Kind = Kind::new("attune.io/v1alpha1", "AttunePolicy");
const SIGNAL: &str = "shrink.platform.olb42.com/std";

fn policy(name: &str, paused: bool) -> Value {
    object(&POLICY, shop(name), json!({"spec": {"paused": paused}}))
}

fn resources(name: &str) -> Value {
    let reference = json!({"apiVersion": POLICY.api_version, "kind": POLICY.kind, "namespace": "shop", "name": name});
    json!({"shrinkOnDegradedCapacity": true, "resizerRef": reference})
}

fn signalled(paused: bool) -> World {
    let mut world = World::new();
    world.add(policy("sizer", paused));
    world.edit_tier(json!({"resources": resources("sizer")}));
    assert_eq!(world.reason("ShrinkRequested"), "NotRequested");
    world.lose("n1");
    world
}

/// Its annotations, and whether it is paused.
fn state(world: &World, name: &str) -> (Value, Value) {
    let mut policy = world.get(&POLICY, shop(name));
    (policy["metadata"]["annotations"].take(), policy["spec"]["paused"].take())
}

#[test]
fn scenario_24_a_paused_policy_is_signalled_once_and_paused_again_when_the_window_closes() {
    let mut world = signalled(true);
    let expected = (json!({SIGNAL: "2026-01-01T00:00:15Z", p("was-paused"): "true"}), json!(false));
    world.lose("n2");
    world.recover("n1");
    assert_eq!((state(&world, "sizer"), world.writes_to(&POLICY)), (expected, 1));
    assert_eq!(world.reason("ShrinkRequested"), "Signalled");
    world.recover("n2");
    assert_eq!(state(&world, "sizer"), (json!({}), json!(true)));
    assert_eq!(world.get(&CONFIG_MAP, ledger())["data"]["resizers"], Value::Null);
}

#[test]
fn a_running_policy_only_gets_the_annotation() {
    let mut world = signalled(false);
    assert_eq!(state(&world, "sizer"), (json!({SIGNAL: "2026-01-01T00:00:15Z"}), json!(false)));
    assert_eq!(world.reason("ShrinkRequested"), "AlreadyRunning");
    world.recover("n1");
    assert_eq!(state(&world, "sizer"), (json!({}), json!(false)));
}

#[test]
fn a_shared_policy_is_paused_when_the_last_tier_lets_go() {
    let mut world = signalled(true);
    world.add(tier("low", json!({"priorityClassName": "low", "resources": resources("sizer")})));
    world.edit_tier(json!({"resources": {"shrinkOnDegradedCapacity": false}}));
    assert_eq!((state(&world, "sizer").0[SIGNAL].take(), state(&world, "sizer").1), (Value::Null, json!(false)));
    world.delete(&TIER, Key::cluster("low"));
    assert_eq!(state(&world, "sizer"), (json!({}), json!(true)));
}

#[test]
fn an_old_target_is_cleaned_up_after_a_restart() {
    let mut world = signalled(true);
    world.fake.restart();
    world.fake.add(policy("next", true));
    world.edit_tier(json!({"resources": resources("next")}));
    assert_eq!((state(&world, "sizer"), state(&world, "next").1), ((json!({}), json!(true)), json!(false)));
    world.fake.restart();
    world.fake.remove(&TIER, &Key::cluster("std"));
    world.settle();
    assert_eq!(state(&world, "next"), (json!({}), json!(true)));
}

#[test]
fn nothing_is_signalled_before_the_ledger_has_noted_it() {
    let mut world = World::new();
    world.add(policy("sizer", true));
    world.lose("n1");
    world.fake.fail_writes(|write| (write.target.kind == CONFIG_MAP).then_some((500, "InternalError")));
    world.edit_tier(json!({"resources": resources("sizer")}));
    assert_eq!((world.writes_to(&POLICY), world.reason("Ready")), (0, "WriteFailed".to_owned()));
}

#[test]
fn a_tier_is_held_until_its_signal_is_gone() {
    let mut world = signalled(true);
    world.fake.fail_writes(|write| (write.target.kind == POLICY).then_some((403, "Forbidden")));
    world.delete(&TIER, Key::cluster("std"));
    assert_eq!(world.reason("Ready"), "WriteFailed");
    world.fake.heal();
    world.settle();
    assert_eq!(world.get(&TIER, Key::cluster("std")), Value::Null);
}

#[test]
fn an_unusable_reference_is_reported_outside_a_window_too() {
    let mut world = World::new();
    world.add(policy("sizer", true));
    for (change, reason) in [
        (Value::Null, "InvalidResizerRef"),
        (json!({"name": null}), "InvalidResizerRef"),
        (json!({"namespace": ""}), "InvalidResizerRef"),
        (json!({"apiVersion": "v1", "kind": "Secret"}), "InvalidResizerRef"),
        (json!({"name": "absent"}), "ResizerNotFound"),
        (json!({"apiVersion": "attune.io/v9"}), "ResizerNotFound"),
    ] {
        world.edit_tier(json!({"resources": resources("sizer")}));
        assert_eq!(world.reason("Ready"), "Applied");
        world.edit_tier(json!({"resources": {"resizerRef": change}}));
        assert_eq!(world.reason("Ready"), reason);
    }
    world.fake.serve(&POD, "pods", true, &["status"]);
    world.edit_tier(json!({"resources": resources("sizer")}));
    world.lose("n1");
    assert_eq!((world.reason("Ready"), world.writes_to(&POLICY)), ("InPlaceResizeUnsupported".to_owned(), 0));
}

#[test]
fn another_allowed_kind_only_gets_the_annotation() {
    let kind = Kind::new("example.com/v1", "Sizer");
    let mut world = World::new();
    world.fake.settings = json!({"resizerKinds": [{"apiGroup": "example.com", "kind": "Sizer", "resource": "sizers"}]});
    world.add(object(&kind, Key::cluster("all"), json!({"spec": {"paused": true}})));
    let reference = json!({"apiVersion": "example.com/v1", "kind": "Sizer", "name": "all"});
    world.edit_tier(json!({"resources": {"shrinkOnDegradedCapacity": true, "resizerRef": reference}}));
    world.cordon("n1", true);
    let sizer = world.get(&kind, Key::cluster("all"));
    assert_eq!(
        (&sizer["metadata"]["annotations"], &sizer["spec"]["paused"]),
        (&json!({SIGNAL: world.fake.now}), &json!(true))
    );
    assert_eq!(world.reason("ShrinkRequested"), "Signalled");
}
