//! Seeded histories in which things blink, or are mistyped and then put right.

use std::cell::Cell;
use std::rc::Rc;

use fastrand::Rng;
use kubewright_sdk::prelude::*;
use kubewright_sdk::{Consistency, Source};

use super::world::*;
use crate::TenantResources;
use crate::api::kinds::{NAMESPACE, TENANT};
use crate::stamps;

const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet");
const DATA: [Kind; 3] = [CLAIM, STATEFUL_SET, NAMESPACE];
const MEMBERS: [&str; 3] = [HOME, "solar-dev", "solar-prod"];

fn spec() -> Value {
    let generator = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db} }";
    json!({
        "scope": "Namespace", "pruningOnDelete": true, "tenantSelector": {"matchLabels": {"plan": "gold"}},
        "resources": [{
            "namespaceSelector": {"matchExpressions": [{"key": "environment", "operator": "Exists"}]},
            "namespacedItems": [{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": "platform", "name": "source"}],
            "rawItems": [item("PersistentVolumeClaim", "data"), item("Namespace", "{{ namespace }}-annex"), item("Secret", "key")],
            "generators": [{"template": generator}],
        }],
    })
}

/// The place of every text in a value.
fn texts(value: &Value, pointer: &str) -> Vec<String> {
    match value {
        Value::Object(fields) => fields.iter().flat_map(|(key, it)| texts(it, &format!("{pointer}/{key}"))).collect(),
        Value::Array(items) => {
            items.iter().zip(0..).flat_map(|(it, at)| texts(it, &format!("{pointer}/{at}"))).collect()
        }
        Value::String(_) => vec![pointer.into()],
        _ => Vec::new(),
    }
}

fn mistyped(random: &mut Rng) -> Value {
    let mut spec = spec();
    match random.u8(..8) {
        0 => spec["scope"] = json!(random.choice(["Tenant", "None"])),
        1 => spec["pruningOnDelete"] = false.into(),
        2 => spec["resources"][0][random.choice(["rawItems", "generators", "namespacedItems"]).unwrap()] = json!([]),
        _ => {
            let place = random.choice(texts(&spec, "").into_iter().filter(|it| it != "/scope").collect::<Vec<_>>());
            let Some(Value::String(text)) = spec.pointer_mut(&place.unwrap()) else { unreachable!() };
            text.remove(random.usize(..text.len()));
        }
    }
    spec
}

struct History {
    world: World,
    kind: Kind,
    /// The Tenant, the source and the namespaces, as they should be.
    inputs: Vec<Value>,
}

impl History {
    fn new(random: &mut Rng) -> Self {
        let mut world = World::new();
        world.0.serve(&STATEFUL_SET, "statefulsets", true, &[]);
        world.add(&TENANT, Key::cluster("other"), json!({}));
        world.add(&CLAIM, Key::namespaced("platform", "source"), json!({}));
        let (inputs, kind) = (world.0.objects(), random.choice([GLOBAL_TENANT_RESOURCE, GLOBAL_REPLICATION]).unwrap());
        world.want_globally(&kind, spec());
        Self { world, kind, inputs }
    }

    fn disturb(&mut self, random: &mut Rng) {
        let (world, it, solar) = (&mut self.world, Key::cluster("it"), Key::cluster("solar"));
        let member = random.choice(MEMBERS).unwrap();
        match random.u8(..14) {
            0..=3 => world.0.edit(&self.kind, &it, |resource| resource["spec"] = mistyped(random)),
            4 => world.0.remove(&TENANT, &solar),
            5 => world.add(&TENANT, solar, json!({"status": {"namespaces": random.choose_multiple(MEMBERS, 1)}})),
            6 => world.0.patch(&TENANT, &Key::cluster("other"), json!({"status": {"namespaces": [member]}})),
            7 => world.label(member, random.choice([None, Some("other"), Some("sloar")]).unwrap()),
            8 => world.0.remove(&CLAIM, &Key::namespaced("platform", "source")),
            9 => world.0.stop_serving(&random.choice([TENANT, STATEFUL_SET]).unwrap()),
            10 => {
                let name = random.choice(["key", "data", "it"]).unwrap();
                world.0.fail_writes(move |write| (write.target.key.name == name).then_some((500, "InternalError")));
            }
            11 => {
                let mut resource = world.0.get(&self.kind, &it).unwrap();
                if random.bool() {
                    resource["metadata"]["annotations"] = json!({stamps::RECREATE: "true"});
                }
                world.0.remove(&self.kind, &it);
                world.restore(resource);
            }
            12 => world.0.restart(),
            _ => self.put_right(),
        }
    }

    fn put_right(&mut self) {
        let fake = &mut self.world.0;
        fake.heal();
        fake.serve(&TENANT, "tenants", false, &[]);
        fake.serve(&STATEFUL_SET, "statefulsets", true, &[]);
        self.inputs.iter().for_each(|input| drop(fake.add(input.clone())));
        fake.edit(&self.kind, &Key::cluster("it"), |resource| resource["spec"] = spec());
    }

    /// Makes one pass. Gives its writes, and whether those to the resource would wake it.
    fn pass(&mut self) -> (Vec<Write>, bool) {
        let (follows, resource) = (Rc::new(Cell::new(false)), Source::Objects(self.kind.clone()));
        let noted = follows.clone();
        self.world.0.fail_reads(move |read| {
            let is_of_resource = read.source == resource && read.name.is_some();
            noted.set(noted.get() || (is_of_resource && read.consistency == Consistency::Tracked));
            None
        });
        let reconciler = self.kind.kind.to_lowercase() + "s";
        let writes = self.world.0.step::<TenantResources>(&reconciler, &Key::cluster("it")).unwrap();
        (writes, follows.get())
    }

    fn data(&self) -> Vec<Value> {
        DATA.iter().flat_map(|kind| self.world.uids(kind)).collect()
    }
}

#[test]
fn no_object_of_a_data_kind_is_deleted_unless_its_resource_was() {
    let mut pruned = 0;
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let mut history = History::new(random);
        let data = history.data();
        for _ in 0..12 {
            (0..random.u8(1..3)).for_each(|_| history.disturb(random));
            history.world.0.advance(Duration::from_secs(random.i64(0..90)));
            for write in history.world.0.settle::<TenantResources>().unwrap() {
                if write.operation == kubewright_sdk::Operation::Delete {
                    assert!(!DATA.contains(&write.target.kind), "seed {seed}: {} was deleted", write.target);
                    pruned += 1;
                }
            }
        }
        history.put_right();
        history.world.settle();
        assert!(data.iter().all(|uid| history.data().contains(uid)), "seed {seed}");
        assert!(history.world.ready(&history.kind).starts_with("True"), "seed {seed}");

        // Everything has been taken up again, so it goes with the resource.
        history.world.0.delete(&history.kind, &Key::cluster("it"));
        let deleted = history.world.settle();
        for name in ["PersistentVolumeClaim solar-prod/data", "StatefulSet solar-dev/db", "Namespace solar-dev-annex"] {
            assert!(deleted.iter().any(|it| it == name), "seed {seed}: {name} is not among {deleted:?}");
        }
    }
    assert!(pruned > 20, "the histories hardly ever prune, so they prove little");
}

#[test]
fn a_pass_that_asks_for_no_other_leaves_nothing_to_do() {
    let mut saved = 0;
    for seed in 0..15 {
        let random = &mut Rng::with_seed(seed);
        let mut history = History::new(random);
        for _ in 0..8 {
            if random.bool() {
                history.disturb(random)
            } else {
                history.put_right()
            }
            history.world.0.advance(Duration::from_secs(random.i64(0..90)));
            for _ in 0..3 {
                let (writes, follows) = history.pass();
                if !follows && !writes.is_empty() && writes.iter().all(|write| write.target.kind == history.kind) {
                    assert_eq!(history.pass().0, [], "seed {seed}");
                    saved += 1;
                }
            }
        }
    }
    assert!(saved > 10, "only {saved} passes that wrote were the last");
}
