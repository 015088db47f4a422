//! Routine events after which every replica is the same object, and still follows its source.

use kubewright_tests::{eventually, eventually_eq};
use serde_json::{Value, json};

use super::fixture::{CAPSULE, Crds, Fixture, Resource, Tenant, secret, shared, wait_for, wait_gone};

const CLAIM: &str = "PersistentVolumeClaim";

/// A tenant whose namespace `a` gets a copied Secret from a local resource, and a claim from a global one.
struct Scene<'a> {
    tenant: Tenant<'a>,
    kinds: [&'static str; 2],
}

impl<'a> Scene<'a> {
    fn new(fixture: &'a Fixture, name: &str, kinds: [&'static str; 2]) -> Self {
        let scene = Self { tenant: fixture.tenant(name, &["a"]), kinds };
        scene.tenant.put("home", shared(secret("it", json!({"k": "old", "dropped": "later"}))));
        scene
    }

    fn resources(&self, revision: &str) -> [Resource; 2] {
        let tenant = &self.tenant;
        let copies = json!({"resources": [{"namespacedItems": [tenant.copies_of("v1", "Secret")]}]});
        let claim = json!({
            "apiVersion": "v1", "kind": CLAIM, "metadata": {"name": "it", "labels": {"revision": revision}},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        });
        let section = json!({"namespaceSelector": {"matchLabels": {"role": "a"}}, "rawItems": [claim]});
        let claims = json!({"tenantSelector": {"matchLabels": {"name": tenant.name}}, "resources": [section]});
        [tenant.apply(self.kinds[0], "copies", copies), tenant.apply(self.kinds[1], "claims", claims)]
    }

    /// Also binds the claim, as the volume controller would.
    fn start(&self) -> [Resource; 2] {
        let resources = self.resources("old");
        resources.iter().for_each(|resource| resource.wait_ready(1));
        self.tenant.objects("v1", CLAIM, "a").patch("it", json!({"spec": {"volumeName": "bound"}}));
        resources
    }

    fn replicas(&self) -> Vec<Value> {
        ["Secret", CLAIM].iter().filter_map(|kind| self.tenant.objects("v1", kind, "a").get("it")).collect()
    }

    /// A claim that was deleted lingers, since nothing here removes its finalizer.
    fn identities(&self) -> Vec<Value> {
        let identity = |it: &Value| json!([it["metadata"]["uid"], it["metadata"]["deletionTimestamp"]]);
        self.replicas().iter().map(identity).collect()
    }

    #[track_caller]
    fn assert_follows(&self, identities: &[Value]) {
        self.tenant.secrets("home").delete("it");
        self.tenant.put("home", shared(secret("it", json!({"k": "new"}))));
        self.resources("new").iter().for_each(|resource| resource.wait_ready(1));
        wait_for(&self.tenant.secrets("a"), "it", "/data", json!({"k": "bmV3"}));
        assert_eq!(self.tenant.objects("v1", CLAIM, "a").field("it", "/metadata/labels/revision"), "new");
        assert_eq!((self.identities().as_slice(), identities.len()), (identities, 2), "{}", self.tenant.name);
    }
}

const CAPSULES: [&str; 2] = ["TenantResource", "GlobalTenantResource"];
const OURS: [&str; 2] = ["Replication", "GlobalReplication"];

/// An object as a backup gives it back.
fn as_new(mut object: Value) -> Value {
    let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
    object["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
    object
}

pub fn replicas_survive_replacing_their_tenant_and_their_source(fixture: &Fixture) {
    let scene = Scene::new(fixture, "replace", CAPSULES);
    let (resources, identities) = (scene.start(), scene.identities());
    let replace = |object: Option<Value>| {
        let file = fixture.plane.write_file("replacement.json", as_new(object.unwrap()).to_string());
        fixture.plane.kubectl(["replace", "--force", "-f", file.to_str().unwrap()]);
    };
    replace(fixture.api().objects(CAPSULE, "Tenant").get("replace"));
    resources.iter().for_each(|resource| resource.wait_failed("that Tenant has no status.namespaces"));
    scene.tenant.list_namespaces(&["home", "a"]);
    resources[0].wait_ready(1);
    replace(scene.tenant.secrets("home").get("it"));

    // The delay also holds across a restart.
    scene.tenant.secrets("home").delete("it");
    eventually_eq(
        "the wait",
        || resources[0].objects.condition(&resources[0].name, "Ready")["status"].take(),
        "Unknown",
    );
    fixture.host.restart();
    fixture.host.wait_idle();
    scene.assert_follows(&identities);
}

pub fn replicas_survive_orphaning_with_the_host_up_and_down(fixture: &Fixture) {
    for (name, kinds, is_up) in [("up", CAPSULES, true), ("down", CAPSULES, false), ("ours-down", OURS, false)] {
        let scene = Scene::new(fixture, name, kinds);
        let (resources, identities) = (scene.start(), scene.identities());
        if !is_up {
            fixture.host.kill();
        }
        for (resource, kind) in resources.iter().zip(kinds) {
            let home = scene.tenant.namespace("home");
            fixture.plane.kubectl(["delete", "-n", &home, kind, &resource.name, "--cascade=orphan", "--wait=false"]);
            eventually("the collector", || !resource.field("/metadata/finalizers").to_string().contains("orphan"));
        }
        if !is_up {
            fixture.host.restart();
        }
        resources.iter().for_each(|resource| wait_gone(&resource.objects, &resource.name));
        let anchors = scene.tenant.objects("apps/v1", "ControllerRevision", "home");
        eventually("the anchor to go", || anchors.list().is_empty());
        scene.assert_follows(&identities);

        // Another way of deleting still prunes, although it takes the anchor first.
        fixture.host.kill();
        let home = scene.tenant.namespace("home");
        fixture.plane.kubectl([
            "delete",
            "-n",
            &home,
            kinds[0],
            &resources[0].name,
            "--cascade=foreground",
            "--wait=false",
        ]);
        // The collector passes over an anchor that its own watch has not shown it yet.
        eventually("the collector", || !resources[0].field("/metadata/finalizers").to_string().contains("foreground"));
        anchors.delete_all();
        fixture.host.restart();
        wait_gone(&scene.tenant.secrets("a"), "it");
    }
}

pub fn replicas_survive_deleting_the_crds() {
    let fixture = &Fixture::start_with(Crds::Ours, "pruneDelay=5m");
    let scenes = [Scene::new(fixture, "theirs", CAPSULES), Scene::new(fixture, "ours", OURS)];
    scenes.iter().for_each(|scene| drop(scene.start()));
    let identities = scenes.each_ref().map(Scene::identities);
    for is_up in [true, false] {
        if !is_up {
            fixture.host.kill();
        }
        fixture.plane.kubectl(["delete", "crd", "--all", "--wait=false"]);
        if !is_up {
            fixture.host.restart();
        }
        eventually_eq("the CRDs to go", || fixture.plane.kubectl(["get", "crd", "-o=name"]), "");
        fixture.plane.install_crds(&["tenant-resource"]);
        for (scene, identities) in scenes.iter().zip(&identities) {
            let name = &scene.tenant.name;
            let metadata = json!({"name": name, "labels": {"name": name}});
            fixture.api().apply(&json!({"apiVersion": CAPSULE, "kind": "Tenant", "metadata": metadata}));
            scene.tenant.list_namespaces(&["home", "a"]);
            scene.assert_follows(identities);
        }
    }
}

pub fn replicas_survive_a_restore_in_any_order(fixture: &Fixture) {
    const ORDERS: [[usize; 3]; 6] = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let api = fixture.api();
    let objects_like = |object: &Value| {
        let objects = api.objects(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        (objects.within(object["metadata"]["namespace"].as_str().unwrap_or_default()), name)
    };
    let scenes = Vec::from_iter((0..24).map(|number| Scene::new(fixture, &format!("restore{number}"), CAPSULES)));
    scenes.iter().for_each(|scene| drop(scene.resources("old")));
    let resources = Vec::from_iter(scenes.iter().map(Scene::start));
    fixture.host.wait_idle();
    fixture.host.kill();

    // The source comes last of all, in `assert_follows`.
    let mut backups = Vec::new();
    for (scene, resources) in scenes.iter().zip(&resources) {
        let tenant = Vec::from_iter(api.objects(CAPSULE, "Tenant").get(&scene.tenant.name));
        let resources = resources.iter().filter_map(|resource| resource.objects.get(&resource.name)).collect();
        let backup = [tenant, resources, scene.replicas()];
        for (objects, name) in backup.iter().flatten().map(objects_like) {
            objects.delete(&name);
            drop(objects.try_patch(&name, json!({"metadata": {"finalizers": null}})));
            wait_gone(&objects, &name);
        }
        scene.tenant.secrets("home").delete("it");
        backups.push(backup);
    }
    fixture.host.restart();
    let before = fixture.plane.writes().len();

    for step in 0..3 {
        for (number, backup) in backups.iter().enumerate() {
            let (with_status, with_managers) = (number / 6 % 2 == 1, number / 12 == 1);
            for object in &backup[ORDERS[number % 6][step]] {
                let (objects, name) = objects_like(object);
                // As any restore does, it skips what the host has made by now.
                if let Err(refusal) = api.as_manager("restorer").try_create(&as_new(object.clone())) {
                    assert_eq!((refusal.code, &object["kind"]), (409, &json!(CLAIM)), "{refusal:?}");
                    continue;
                }
                if with_status && object["apiVersion"] == CAPSULE {
                    objects.patch_status(&name, object["status"].clone());
                }
                if with_managers {
                    objects.patch(&name, json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}}));
                }
            }
        }
        fixture.host.wait_idle();
    }
    let identities = Vec::from_iter(scenes.iter().map(Scene::identities));
    scenes.iter().for_each(|scene| scene.tenant.list_namespaces(&["home", "a"]));
    fixture.host.wait_idle();
    scenes.iter().zip(&identities).for_each(|(scene, identities)| scene.assert_follows(identities));
    assert_eq!(fixture.plane.writes()[before..].iter().find(|write| write.verb == "delete"), None);

    // They are replicas again in full.
    scenes.iter().for_each(|scene| scene.tenant.list_namespaces(&["home"]));
    scenes.iter().for_each(|scene| wait_gone(&scene.tenant.secrets("a"), "it"));
}

pub fn a_namespace_that_leaves_loses_its_secrets_and_keeps_its_claim(fixture: &Fixture) {
    let scene = Scene::new(fixture, "leaving", OURS);
    let (resources, identities) = (scene.start(), scene.identities());
    let unlabelled = json!({"metadata": {"labels": {"capsule.clastix.io/tenant": null}}});
    fixture.api().objects("v1", "Namespace").patch("leaving-a", unlabelled);
    wait_gone(&scene.tenant.secrets("a"), "it");
    eventually("the Events", || {
        let is_told = fixture.api().events(OURS[0], &resources[0].name).iter().any(|event| event["reason"] == "Pruned");
        is_told && resources[1].warnings().contains("it may hold data, so it is kept")
    });
    resources[1].delete();
    assert_eq!(scene.identities(), identities[1..]);
}
