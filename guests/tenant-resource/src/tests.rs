//! Whole passes on a cluster in memory, for what is slow or hard to bring about on a real one.

use kubewright_sdk::testing::FakeCluster;
use kubewright_sdk::{Consistency, Source};

use crate::api::{GLOBAL_TENANT_RESOURCE, NAMESPACE, TENANT, TENANT_RESOURCE};

use super::*;

const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
const SECRET: Kind = Kind::new("v1", "Secret");
const HOME: &str = "solar-system";

struct World(FakeCluster);

impl World {
    fn new() -> Self {
        let mut fake = FakeCluster::new();
        fake.add_yaml(include_str!("../samples/tenant.yaml"));
        fake.serve(&CONFIG_MAP, "configmaps", true, &[]);
        fake.serve(&SECRET, "secrets", true, &[]);
        Self(fake)
    }

    fn add(&mut self, kind: &Kind, key: Key, mut object: Value) {
        (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(kind.kind));
        gather::overlay(&mut object["metadata"], json!(key));
        self.0.add(object);
    }

    /// Sets the one section of a TenantResource, and settles.
    fn want(&mut self, name: &str, section: Value) {
        let (key, spec) = (Key::namespaced(HOME, name), json!({"spec": {"resources": [section]}}));
        match self.0.get(&TENANT_RESOURCE, &key) {
            Some(_) => self.0.patch(&TENANT_RESOURCE, &key, spec),
            None => self.add(&TENANT_RESOURCE, key, spec),
        }
        self.settle();
    }

    fn settle(&mut self) {
        self.0.settle::<TenantResources>().unwrap();
    }

    fn names(&self, kind: &Kind) -> Vec<String> {
        self.0.list(kind).iter().map(|object| Key::deserialize(&object["metadata"]).unwrap().to_string()).collect()
    }

    fn status(&self, name: &str) -> Value {
        self.0.get(&TENANT_RESOURCE, &Key::namespaced(HOME, name)).unwrap()["status"].take()
    }

    fn message(&self, name: &str) -> String {
        self.status(name)["conditions"][0]["message"].as_str().unwrap().to_owned()
    }
}

fn item(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

fn secrets_of(namespace: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "namespace": namespace})
}

fn in_prod(mut section: Value) -> Value {
    section["namespaceSelector"] = json!({"matchLabels": {"environment": "prod"}});
    section
}

#[test]
fn the_samples_replicate_to_members_only() {
    let mut world = World::new();
    let quota = Kind::new("v1", "ResourceQuota");
    world.0.serve(&quota, "resourcequotas", true, &[]);
    world.0.add_yaml(include_str!("../samples/tenant-resource.yaml"));
    world.0.add_yaml(include_str!("../samples/global-tenant-resource.yaml"));
    world.settle();
    assert_eq!(world.names(&SECRET), ["solar-dev/registry", "solar-prod/registry", "solar-system/registry"]);
    assert_eq!(world.0.list(&CONFIG_MAP)[0]["data"]["url"], "https://solar-prod.solar.example.com");
    let pods: Vec<_> = world.0.list(&quota).iter().map(|quota| quota["spec"]["hard"]["pods"].clone()).collect();
    assert_eq!(pods, ["10", "100"]);
    assert_eq!(world.0.list(&GLOBAL_TENANT_RESOURCE)[0]["status"]["selectedTenants"], json!(["solar"]));
}

#[test]
fn a_namespace_that_two_tenants_list_or_that_was_recreated_is_no_member() {
    let mut world = World::new();
    world.add(&TENANT, Key::cluster("rival"), json!({"status": {"namespaces": ["solar-dev"]}}));
    let spaces = json!([{"name": "solar-prod", "uid": "earlier"}, {"name": HOME}]);
    world.0.patch(&TENANT, &Key::cluster("solar"), json!({"status": {"spaces": spaces}}));
    world.want("it", json!({"rawItems": [item("ConfigMap", "it")]}));
    assert_eq!(world.names(&CONFIG_MAP), ["solar-system/it"]);
    assert!(world.message("it").contains("another Tenant lists it too") && world.message("it").contains("its UID"));
}

#[test]
fn a_terminating_namespace_is_skipped_and_its_entries_dropped() {
    let mut world = World::new();
    world.want("it", in_prod(json!({"rawItems": [item("ConfigMap", "old")]})));
    let terminating = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": ["wait"]}});
    world.0.patch(&NAMESPACE, &Key::cluster("solar-prod"), terminating);
    world.want("it", in_prod(json!({"rawItems": [item("ConfigMap", "new")]})));
    assert_eq!(world.names(&CONFIG_MAP), ["solar-prod/old"]);
    assert_eq!(world.status("it")["size"], 0);
}

#[test]
fn a_failed_read_spares_its_own_copies_and_nothing_else() {
    let mut world = World::new();
    world.add(&SECRET, Key::namespaced(HOME, "source"), json!({}));
    world.want("it", in_prod(json!({"namespacedItems": [secrets_of(HOME)], "rawItems": [item("Secret", "raw")]})));
    world.0.fail_reads(|read| {
        let is_source = read.source == Source::Objects(SECRET) && read.projection.is_none();
        is_source.then(|| ReadError::Unavailable("the watch is down".into()))
    });
    world.want("it", in_prod(json!({"namespacedItems": [secrets_of(HOME)], "rawItems": [item("Secret", "other")]})));
    assert_eq!(world.names(&SECRET), ["solar-prod/other", "solar-prod/source", "solar-system/source"]);
    assert!(world.message("it").contains("the watch is down"));
}

#[test]
fn two_resources_cannot_keep_a_deleted_secret_alive() {
    let mut world = World::new();
    world.add(&SECRET, Key::namespaced(HOME, "it"), json!({}));
    world.want("there", json!({"namespacedItems": [secrets_of(HOME)]}));
    world.want("back", json!({"namespacedItems": [secrets_of("solar-dev")]}));
    assert_eq!(world.names(&SECRET).len(), 3);
    world.0.delete(&SECRET, &Key::namespaced(HOME, "it"));
    world.settle();
    assert!(world.names(&SECRET).is_empty());
}

#[test]
fn a_source_is_not_overwritten_even_with_adopt_and_force() {
    let mut world = World::new();
    let key = Key::namespaced("solar-prod", "it");
    world.add(&SECRET, key.clone(), json!({}));
    let source = world.0.get(&SECRET, &key);
    let section = json!({"namespacedItems": [secrets_of("solar-prod")], "rawItems": [item("Secret", "it")]});
    let spec = json!({"settings": {"adopt": true, "force": true}, "resources": [section]});
    world.add(&TENANT_RESOURCE, Key::namespaced(HOME, "it"), json!({"spec": spec}));
    world.settle();
    assert_eq!(world.0.get(&SECRET, &key), source);
    assert!(world.message("it").contains("it is a source"));
}

#[test]
fn an_item_cannot_give_an_adopted_object_an_owner() {
    let mut world = World::new();
    let key = Key::namespaced("solar-prod", "it");
    world.add(&SECRET, key.clone(), json!({}));
    let mut owned = item("Secret", "it");
    owned["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Pod", "name": "none", "uid": "none"}]);
    let spec = json!({"settings": {"adopt": true}, "resources": [in_prod(json!({"rawItems": [owned]}))]});
    world.add(&TENANT_RESOURCE, Key::namespaced(HOME, "it"), json!({"spec": spec}));
    world.settle();
    let metadata = world.0.get(&SECRET, &key).unwrap()["metadata"].take();
    assert_eq!(metadata["annotations"][stamps::ADOPTED], "true");
    assert_eq!(metadata["ownerReferences"], Value::Null);
}

#[test]
fn the_later_item_wins_but_a_generator_adds_its_fields() {
    let mut world = World::new();
    let holding =
        |key: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "it"}, "data": {key: ""}});
    let generator = json!({"template": format!("{:#}", holding("generated"))});
    world.want("it", in_prod(json!({"rawItems": [holding("first"), holding("second")], "generators": [generator]})));
    assert_eq!(world.0.list(&CONFIG_MAP)[0]["data"], json!({"second": "", "generated": ""}));
}

#[test]
fn a_failed_delete_keeps_the_entry_and_the_finalizer() {
    let mut world = World::new();
    world.want("it", in_prod(json!({"rawItems": [item("ConfigMap", "it")]})));
    world.0.fail_writes(|write| (write.target.kind == CONFIG_MAP).then_some((500, "InternalError")));
    world.0.delete(&TENANT_RESOURCE, &Key::namespaced(HOME, "it"));
    world.settle();
    world.settle();
    assert_eq!(world.status("it")["processedItems"][0]["status"]["status"], "False");
    world.0.heal();
    world.settle();
    assert!(world.names(&TENANT_RESOURCE).is_empty() && world.names(&CONFIG_MAP).is_empty());
}

#[test]
fn deletion_finishes_when_the_kind_of_an_item_has_gone() {
    let mut world = World::new();
    world.want("it", json!({"rawItems": [item("ConfigMap", "it")]}));
    world.0.stop_serving(&CONFIG_MAP);
    world.0.delete(&TENANT_RESOURCE, &Key::namespaced(HOME, "it"));
    world.settle();
    assert!(world.names(&TENANT_RESOURCE).is_empty());
}

#[test]
fn without_the_tenant_crd_nothing_is_pruned_and_deletion_finishes() {
    let mut world = World::new();
    world.want("it", in_prod(json!({"rawItems": [item("ConfigMap", "it")]})));
    world.0.stop_serving(&TENANT);
    world.settle();
    assert_eq!(world.message("it"), "the CRD tenants.capsule.clastix.io is not installed");
    assert_eq!(world.names(&CONFIG_MAP), ["solar-prod/it"]);
    world.0.delete(&TENANT_RESOURCE, &Key::namespaced(HOME, "it"));
    world.settle();
    assert!(world.names(&TENANT_RESOURCE).is_empty() && world.names(&CONFIG_MAP).is_empty());
}

#[test]
fn forged_records_do_not_let_a_tenant_resource_delete_a_namespace() {
    let mut world = World::new();
    world.want("it", json!({}));
    let owner = identity::Owner::new(Key::namespaced(HOME, "it"));
    let stamps = json!({"labels": {stamps::OWNER: owner.digest}, "managedFields": [{"manager": owner.manager(false)}]});
    world.add(&NAMESPACE, Key::cluster("victim"), json!({"metadata": stamps}));
    let ledger = json!({"replication.kubewright.dev/ledger": r#"{"kinds": ["Namespace"]}"#});
    world.0.patch(&TENANT_RESOURCE, &owner.key, json!({"metadata": {"annotations": ledger}}));
    world.settle();
    assert!(world.names(&NAMESPACE).contains(&"victim".to_owned()));
}

/// The metadata of an object that we wrote for this resource.
fn marks_of(owner: &Key, adopted: bool) -> Value {
    let owner = identity::Owner::new(owner.clone());
    json!({
        "labels": {stamps::OWNER: owner.digest}, "annotations": {stamps::OWNER: owner.to_string()},
        "managedFields": [{"manager": owner.manager(adopted)}],
    })
}

#[test]
fn the_sweep_deletes_only_what_we_created_for_a_resource_that_is_gone() {
    let mut world = World::new();
    let role = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole");
    world.0.serve(&role, "clusterroles", false, &[]);
    world.0.settings = json!({"globalKinds": "ClusterRole,Namespace"});
    let (local, global) = (Key::namespaced(HOME, "gone"), Key::cluster("gone"));
    for (name, change) in [
        ("stray", json!({})),
        ("adopted", marks_of(&local, true)),
        ("copy", json!({"managedFields": [{"manager": "kubectl"}]})),
        ("kept", json!({"annotations": {stamps::KEEP: "true"}})),
        ("misnamed", json!({"annotations": marks_of(&global, false)["annotations"]})),
    ] {
        let mut metadata = marks_of(&local, false);
        gather::overlay(&mut metadata, change);
        world.add(&SECRET, Key::namespaced(HOME, name), json!({"metadata": metadata}));
    }
    let mut restored = marks_of(&local, false);
    restored["managedFields"][0]["time"] = json!(world.0.now - Duration::from_secs(3600));
    world.add(&CONFIG_MAP, Key::namespaced(HOME, "restored"), json!({"metadata": restored}));
    world.add(&role, Key::cluster("stray"), json!({"metadata": marks_of(&global, false)}));
    world.add(&role, Key::cluster("forged"), json!({"metadata": marks_of(&local, false)}));
    world.add(&NAMESPACE, Key::cluster("forged"), json!({"metadata": marks_of(&global, false)}));
    world.settle();
    assert_eq!(world.names(&SECRET), ["adopted", "copy", "kept", "misnamed"].map(|name| format!("{HOME}/{name}")));
    assert_eq!(world.names(&CONFIG_MAP), ["solar-system/restored"]);
    assert_eq!(world.names(&role), ["forged"]);
    assert!(world.names(&NAMESPACE).contains(&"forged".to_owned()));
}

#[test]
fn the_sweep_waits_until_it_is_on_and_the_server_says_that_the_resource_is_gone() {
    let mut world = World::new();
    world.add(&SECRET, Key::namespaced(HOME, "it"), json!({"metadata": marks_of(&Key::cluster("gone"), false)}));
    world.0.settings = json!({"sweep": false});
    world.settle();
    world.0.settings = json!({});
    world.0.fail_reads(|read| (read.consistency == Consistency::Live).then(|| ReadError::Unavailable("down".into())));
    world.settle();
    assert_eq!(world.names(&SECRET).len(), 1);
    world.0.heal();
    world.settle();
    assert!(world.names(&SECRET).is_empty());
}

#[test]
fn a_stray_that_another_resource_wants_is_handed_over_in_place() {
    let mut world = World::new();
    let key = Key::namespaced("solar-prod", "it");
    world.add(&CONFIG_MAP, key.clone(), json!({"metadata": marks_of(&Key::namespaced(HOME, "gone"), false)}));
    let uid = world.0.get(&CONFIG_MAP, &key).unwrap()["metadata"]["uid"].take();
    world.0.settings = json!({"sweep": false});
    world.want("heir", in_prod(json!({"rawItems": [item("ConfigMap", "it")]})));
    world.0.settings = json!({});
    world.settle();
    assert!(world.message("heir").starts_with("all items are in place"));
    assert_eq!(world.0.get(&CONFIG_MAP, &key).unwrap()["metadata"]["uid"], uid);
}

#[test]
fn a_stray_is_offered_while_a_resource_has_yet_to_say_what_it_wants() {
    let mut world = World::new();
    let key = Key::namespaced("solar-prod", "it");
    world.add(&CONFIG_MAP, key.clone(), json!({"metadata": marks_of(&Key::namespaced(HOME, "gone"), false)}));
    world.0.fail_writes(|write| (write.target.kind == TENANT_RESOURCE).then_some((500, "InternalError")));
    world.want("heir", in_prod(json!({"rawItems": [item("ConfigMap", "it")]})));
    assert!(world.0.get(&CONFIG_MAP, &key).unwrap()["metadata"]["annotations"][stamps::OFFERED_UNTIL].is_string());
}

#[test]
fn a_stray_whose_takeover_stopped_halfway_is_deleted() {
    let mut world = World::new();
    for (name, manager) in [("halfway", "kubewright-replication"), ("copy", "kubectl")] {
        let mut marks = marks_of(&Key::namespaced(HOME, "gone"), false);
        marks["annotations"][stamps::OFFERED_UNTIL] = json!("2000-01-01T00:00:00Z");
        marks["managedFields"] = json!([{"manager": "heir"}, {"manager": manager}]);
        world.add(&CONFIG_MAP, Key::namespaced("solar-prod", name), json!({"metadata": marks}));
    }
    world.settle();
    assert_eq!(world.names(&CONFIG_MAP), ["solar-prod/copy"]);
}

#[test]
fn a_deletion_that_orphans_releases_the_replicas() {
    let mut world = World::new();
    world.want("it", in_prod(json!({"rawItems": [item("ConfigMap", "it")]})));
    let (key, finalizers) = (Key::namespaced(HOME, "it"), [ledger::FINALIZERS[0], "orphan"]);
    world.0.patch(&TENANT_RESOURCE, &key, json!({"metadata": {"finalizers": finalizers}}));
    world.0.delete(&TENANT_RESOURCE, &key);
    world.settle();
    assert_eq!(world.0.get(&TENANT_RESOURCE, &key).unwrap()["metadata"]["finalizers"], json!(["orphan"]));
    assert_eq!(world.names(&CONFIG_MAP), ["solar-prod/it"]);
    assert_eq!(world.0.list(&CONFIG_MAP)[0]["metadata"]["labels"][stamps::OWNER], Value::Null);
}

#[test]
fn an_offer_that_is_not_taken_ends_in_deletion() {
    let mut world = World::new();
    let section = in_prod(json!({"rawItems": [item("ConfigMap", "it")]}));
    world.want("first", section.clone());
    world.want("second", section);
    world.0.fail_writes(|write| write.force.then_some((403, "Forbidden")));
    world.want("first", json!({}));
    assert_eq!(world.status("first")["conditions"][0]["reason"], "Reconciling");
    for (seconds, left) in [(29, 1), (1, 0)] {
        world.0.advance(Duration::from_secs(seconds));
        world.settle();
        assert_eq!(world.names(&CONFIG_MAP).len(), left);
    }
}

#[test]
fn a_large_tenant_reads_no_other_tenants_objects_of_the_same_name() {
    let mut world = World::new();
    let members: Vec<_> = (0..20).map(|index| format!("solar-{index}")).chain([HOME.into()]).collect();
    for name in &members[..20] {
        world.add(&NAMESPACE, Key::cluster(name), json!({"metadata": {"labels": {stamps::TENANT: "solar"}}}));
    }
    world.0.patch(&TENANT, &Key::cluster("solar"), json!({"status": {"namespaces": members}}));
    world.0.fail_reads(|read| {
        let is_everywhere =
            read.name.as_deref() == Some("shared") && read.namespace.is_none() && read.fields.is_empty();
        is_everywhere.then(|| ReadError::Unavailable("it read across tenants".into()))
    });
    world.want("it", json!({"rawItems": [item("ConfigMap", "shared")]}));
    assert_eq!(world.names(&CONFIG_MAP).len(), members.len());
}

#[test]
fn a_long_status_is_cut_short_and_all_replicas_are_still_pruned() {
    let mut world = World::new();
    let items: Vec<_> = (0..450).map(|number| item("ConfigMap", &format!("{number:0>250}"))).collect();
    world.want("it", json!({"rawItems": items}));
    let status = world.status("it");
    assert_eq!(status["size"], 1350);
    assert!(status["processedItems"].as_array().unwrap().len() < 1350 && status.to_string().len() < 700_000);
    world.want("it", json!({}));
    assert!(world.names(&CONFIG_MAP).is_empty());
}

#[test]
fn the_resync_period_has_a_floor_and_zero_turns_it_off() {
    let mut world = World::new();
    let key = Key::namespaced(HOME, "it");
    for (period, millis) in [("1.5h", Some(5_400_000)), ("1ns", Some(1000)), ("0", None), ("-1s", None)] {
        world.add(&TENANT_RESOURCE, key.clone(), json!({"spec": {"resyncPeriod": period, "resources": []}}));
        let plan = world.0.reconcile::<TenantResources>("tenantresources", &key).unwrap();
        assert_eq!(plan.requeue.map(|time| (time - world.0.now).as_millis()), millis, "{period}");
    }
}

#[test]
fn a_default_account_stands_in_for_a_named_one() {
    let mut world = World::new();
    world.0.settings = json!({"tenantDefaultServiceAccount": "default"});
    world.want("it", json!({"rawItems": [item("ConfigMap", "it")]}));
    assert_eq!(world.message("it"), "service account solar-system/default does not exist");
    assert!(world.names(&CONFIG_MAP).is_empty());
}

#[test]
fn a_setting_that_names_no_kind_is_refused() {
    let settings = serde_json::from_value(json!({"allowedKinds": ["configmaps"]})).unwrap();
    assert!(description::describe(&settings).unwrap_err().to_string().contains("\"configmaps\" is not a kind"));
}
