//! Ending in the right state: at scale, after crashes, and after any history.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use kubewright_tests::{PATIENCE, eventually_eq, kubewright, module, stdout_of};
use serde_json::{Value, json};

use super::fixture::{
    CAPSULE, Fixture, OWNER, TENANT_LABEL, Tenant, config_map, raw, secret, shared, wait_for, wait_gone,
};

/// The tenant's objects of these kinds, by `KIND NAMESPACE/NAME`.
fn objects_of(fixture: &Fixture, tenant: &Tenant, kinds: &[&str]) -> BTreeMap<String, Value> {
    let listed = kinds.iter().flat_map(|kind| {
        let objects = fixture.api().objects("v1", kind).list();
        objects.into_iter().map(move |mut object| {
            (object["apiVersion"], object["kind"]) = (json!("v1"), json!(kind));
            object
        })
    });
    by_identity(tenant, listed)
}

fn by_identity(tenant: &Tenant, objects: impl Iterator<Item = Value>) -> BTreeMap<String, Value> {
    let identified = objects.filter_map(|object| {
        let namespace =
            object["metadata"]["namespace"].as_str().filter(|name| name.starts_with(&tenant.namespace("")))?;
        Some((format!("{} {namespace}/{}", object["kind"].as_str()?, object["metadata"]["name"].as_str()?), object))
    });
    identified.collect()
}

pub fn two_hundred_namespaces_converge_without_a_resync(fixture: &Fixture) {
    let names: Vec<_> = (0..200).map(|number| number.to_string()).collect();
    let mut members: Vec<_> = names.iter().map(String::as_str).collect();
    let tenant = fixture.tenant("big", &members);
    let holding = |value: &str| {
        let copies = fixture.api().objects("v1", "Secret").labelled(&format!("{TENANT_LABEL}=big")).list();
        copies.iter().filter(|copy| copy["data"]["k"] == value).count()
    };
    tenant.put("home", shared(secret("it", json!({"k": "one"}))));
    let resource =
        tenant.resource("it", json!({"resources": [{"namespacedItems": [tenant.copies_of("v1", "Secret")]}]}));
    resource.wait_ready(200);
    assert_eq!(holding("b25l"), 200);

    tenant.put("home", shared(secret("it", json!({"k": "two"}))));
    eventually_eq("edited copies", || holding("dHdv"), 200);

    tenant.secrets("77").delete("it");
    wait_for(&tenant.secrets("77"), "it", "/data/k", json!("dHdv"));

    fixture.api().apply(&tenant.labelled_namespace("joined"));
    members.extend(["home", "joined"]);
    tenant.list_namespaces(&members);
    wait_for(&tenant.secrets("joined"), "it", "/data/k", json!("dHdv"));

    tenant.list_namespaces(&members[1..]);
    wait_gone(&tenant.secrets("0"), "it");
    resource.wait_ready(200);
    assert_eq!(holding("dHdv"), 200);
}

pub fn a_killed_host_ends_with_exactly_the_right_objects(fixture: &Fixture) {
    // The last two are not in `allowedKinds`, so only the resource's own records lead to their replicas.
    const KINDS: [&str; 4] = ["ConfigMap", "Secret", "ServiceAccount", "LimitRange"];
    const SUFFIXES: [&str; 9] = ["home", "a", "b", "c", "d", "e", "f", "g", "h"];
    let tenant = fixture.tenant("crash", &SUFFIXES[1..]);
    let watches =
        KINDS.map(|kind| fixture.api().objects("v1", kind).labelled(&format!("{TENANT_LABEL}=crash")).watch());
    let seen = || watches.iter().map(|watch| watch.events().len()).sum::<usize>();
    let mut random = Rng::with_seed(2 + fixture.crds as u64);
    let mut expected = BTreeMap::new();

    for round in (0..5).map(|round| round.to_string()) {
        fixture.host.kill();
        let chosen = random.choose_multiple(KINDS.iter().flat_map(|kind| [(kind, "x"), (kind, "y")]), 2);
        let items = chosen.iter().map(|(kind, name)| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": {"round": round}}}));
        tenant.global("it", raw(items));
        let identities =
            chosen.iter().flat_map(|(kind, name)| SUFFIXES.map(|suffix| format!("{kind} crash-{suffix}/{name}")));
        expected = identities.map(|identity| (identity, json!(round))).collect();

        // Every wanted object changes, so this many events are sure to come. The harness polls too seldom for this.
        let (kill_at, started) = (seen() + random.usize(1..expected.len()), Instant::now());
        fixture.host.respawn();
        while seen() < kill_at {
            assert!(started.elapsed() < PATIENCE, "the host wrote too little in round {round}");
            thread::sleep(Duration::from_millis(2));
        }
    }

    fixture.host.restart();
    let rounds = || -> BTreeMap<_, _> {
        let objects = objects_of(fixture, &tenant, &KINDS).into_iter();
        objects.map(|(identity, object)| (identity, object["metadata"]["labels"]["round"].clone())).collect()
    };
    eventually_eq("the objects", rounds, expected);
}

const MEMBERS: [&str; 4] = ["a", "b", "c", "d"];
const DATA_KINDS: [&str; 2] = ["ConfigMap", "Secret"];

pub fn any_sequence_of_changes_ends_where_a_run_from_scratch_does(fixture: &Fixture) {
    let tenant = fixture.tenant("any", &MEMBERS);
    let mut random = Rng::with_seed(7 + fixture.crds as u64);
    let mut compared = 0;
    // A round may end with few replicas, which proves little.
    for round in 0.. {
        if round >= 3 && compared >= 30 {
            break;
        }
        assert!(round < 20, "the seed leaves too little to compare");
        change_spec(&tenant, &mut random);
        (0..25).for_each(|_| change_something(fixture, &tenant, &mut random));
        let expected = replicas(from_scratch(fixture, &tenant));
        compared += expected.len();
        eventually_eq("the replicas", || replicas(objects_of(fixture, &tenant, &DATA_KINDS)), expected);
    }
}

fn change_spec(tenant: &Tenant, random: &mut Rng) {
    let mut section = |raw_name: &str| {
        let operator = random.choice(["In", "NotIn"]);
        json!({
            "namespaceSelector": {"matchExpressions": [{"key": "colour", "operator": operator, "values": ["red"]}]},
            "namespacedItems": [tenant.copies_of("v1", random.choice(DATA_KINDS).unwrap())],
            "rawItems": [config_map(&format!("{raw_name}-{}", random.u8(..2)), json!({"in": "{{ namespace }}"}))],
            "additionalMetadata": {"labels": {format!("extra-{}", random.u8(..2)): "yes"}},
        })
    };
    tenant.resource("it", json!({"resources": [section("first"), section("second")]}));
}

fn change_something(fixture: &Fixture, tenant: &Tenant, random: &mut Rng) {
    let (member, kind) = (random.choice(MEMBERS).unwrap(), random.choice(DATA_KINDS).unwrap());
    let source_name = format!("source-{}", random.u8(..3));
    let data = json!({format!("key-{}", random.u8(..2)): random.u16(..).to_string()});
    let source = if kind == "Secret" { secret(&source_name, data) } else { config_map(&source_name, data) };
    let replicas = tenant.objects("v1", kind, member);
    let victim = random.choice([source_name.as_str(), "first-0", "second-1"]).unwrap();
    match random.u8(..10) {
        0..=2 => drop(tenant.put("home", shared(source))),
        3 => drop(tenant.put("home", source)),
        4 => tenant.objects("v1", kind, "home").delete(&source_name),
        5 => {
            let labels = json!({"colour": random.choice(["red", "blue"])});
            fixture
                .api()
                .objects("v1", "Namespace")
                .patch(&tenant.namespace(member), json!({"metadata": {"labels": labels}}));
        }
        6 => tenant.list_namespaces(&[vec!["home"], random.choose_multiple(MEMBERS, 3)].concat()),
        7 => change_spec(tenant, random),
        8 => replicas.delete(victim),
        // The replica may not be there, which is as good a history as any.
        _ => drop(replicas.try_patch(victim, json!({"data": {"key-0": "ZHJpZnQ="}}))),
    }
}

/// What `kubewright plan` makes of the inputs alone: no replica, no status, no history.
fn from_scratch(fixture: &Fixture, tenant: &Tenant) -> BTreeMap<String, Value> {
    let namespaces = fixture.api().objects("v1", "Namespace");
    let mut inputs: Vec<_> = objects_of(fixture, tenant, &DATA_KINDS).into_values().collect();
    inputs.retain(|object| object["metadata"]["labels"].get(OWNER).is_none());
    inputs.extend(MEMBERS.iter().chain(&["home"]).map(|suffix| namespaces.get(&tenant.namespace(suffix)).unwrap()));
    inputs.extend(fixture.api().objects(CAPSULE, "Tenant").get(&tenant.name));
    let spec = tenant.objects(CAPSULE, "TenantResource", "home").field("any-it", "/spec");
    inputs.push(json!({"apiVersion": CAPSULE, "kind": "TenantResource", "metadata": {"name": "any-it", "namespace": "any-home"}, "spec": spec}));

    let file = fixture
        .plane
        .write_file("inputs.json", json!({"apiVersion": "v1", "kind": "List", "items": inputs}).to_string());
    let output =
        stdout_of(kubewright().args(["plan", "-o", "json", "--module", &module("tenant-resource"), "-f"]).arg(file));
    let list: Value = serde_json::from_str(&output).unwrap();
    by_identity(tenant, list["items"].as_array().unwrap().iter().cloned())
}

fn replicas(objects: BTreeMap<String, Value>) -> BTreeMap<String, Value> {
    let stamped = objects.into_iter().filter(|(_, object)| object["metadata"]["labels"].get(OWNER).is_some());
    let content =
        |object: Value| json!([object["metadata"]["labels"], object["metadata"]["annotations"], object["data"]]);
    stamped.map(|(identity, object)| (identity, content(object))).collect()
}
