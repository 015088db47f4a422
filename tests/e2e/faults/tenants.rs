//! Changes for `tenant-resource`, and the replicas that they imply.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kubewright_tests::{Api, Objects};
use serde_json::{Value, json};

use super::world::{Soundness, key, pick, same, text};

pub const CAPSULE: &str = "capsule.clastix.io/v1beta2";
pub const HOME: &str = "home";
/// `HOME` and the first never leave the tenant.
const NAMESPACES: [&str; 4] = ["team-a", "team-b", "team-c", "team-d"];
/// The last is not in `allowedKinds`, so only a resource's own records lead to its replicas.
const KINDS: [&str; 3] = ["ConfigMap", "Secret", "LimitRange"];
const MOST: usize = 5;

pub struct Tenants {
    api: Api,
    members: BTreeSet<&'static str>,
    /// The revision of each source, and the kind and revision of each resource's one item.
    sources: BTreeMap<String, String>,
    resources: BTreeMap<String, (&'static str, String)>,
}

pub fn item(kind: &str, name: &str, revision: &str) -> Value {
    let mut item =
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": {"revision": revision}}});
    match kind {
        "ConfigMap" => item["data"] = json!({revision: "{{ namespace }}"}),
        "Secret" => item["stringData"] = json!({"revision": revision}),
        _ => item["spec"] = json!({"limits": [{"type": "Container", "max": {"cpu": "0.5"}}]}),
    }
    item
}

impl Tenants {
    pub fn create(api: &Api) -> Self {
        for name in NAMESPACES.iter().chain(&[HOME]) {
            api.create_namespace(name, json!({"capsule.clastix.io/tenant": "solar", "name": name}));
        }
        api.apply(&json!({"apiVersion": CAPSULE, "kind": "Tenant", "metadata": {"name": "solar"}}));
        let mut tenants =
            Self { api: api.clone(), members: NAMESPACES.into(), sources: [].into(), resources: [].into() };
        tenants.list_members();
        tenants.put_source("source".into(), "first".into());

        let copies = json!({"apiVersion": "v1", "kind": "Secret", "selector": {"matchLabels": {"shared": "yes"}}});
        tenants.apply("TenantResource", "copies", json!({"namespacedItems": [copies]}));
        let (only, items) = (json!({"matchLabels": {"name": NAMESPACES[0]}}), KINDS.map(|it| item(it, "lasting", "1")));
        tenants.apply("GlobalTenantResource", "lasting", json!({"namespaceSelector": only, "rawItems": items}));
        tenants
    }

    pub fn change(&mut self, random: &mut Rng, fresh: String) {
        let (source, resource) = (pick(random, &self.sources), pick(random, &self.resources));
        let (kind, namespace) = (random.choice(KINDS).unwrap(), random.choice(&NAMESPACES[1..]).unwrap());
        match (random.u8(..10), source, resource) {
            (0, ..) if self.sources.len() < MOST => self.put_source(format!("source-{fresh}"), fresh),
            (0 | 1, Some(name), _) if self.sources.len() > 2 => {
                self.objects("Secret", HOME).delete(&name);
                self.sources.remove(&name);
            }
            (2, Some(name), _) => self.put_source(name, fresh),
            (3, ..) => {
                if !self.members.remove(namespace) {
                    self.members.insert(namespace);
                }
                self.list_members();
            }
            // These two may miss, if the host is behind.
            (4, Some(name), _) => self.objects("Secret", namespace).delete(&name),
            (5, _, Some(name)) => {
                let drift = json!({"metadata": {"labels": {"revision": "drift"}}});
                drop(self.objects(self.resources[&name].0, namespace).try_patch(&name, drift));
            }
            (6 | 7, _, Some(name)) => self.put_resource(name, kind, fresh),
            (_, _, Some(name)) if self.resources.len() == MOST => {
                self.api.objects(CAPSULE, kind_of(&name)).within(HOME).delete_heeding_finalizers(&name);
                self.resources.remove(&name);
            }
            _ => self.put_resource(format!("{}-{fresh}", random.choice(["global", "local"]).unwrap()), kind, fresh),
        }
    }

    pub fn check(&self) -> Soundness {
        let copies = self.sources.iter().map(|(name, revision)| ("Secret", name, revision));
        let items = self.resources.iter().map(|(name, (kind, revision))| (*kind, name, revision));
        let mut expected = BTreeSet::new();
        for (kind, name, revision) in copies.chain(items) {
            let namespaces = self.members.iter().chain(&[HOME]);
            expected.extend(namespaces.map(|namespace| format!("{kind} {namespace}/{name} {revision}")));
        }
        expected.extend(KINDS.map(|kind| format!("{kind} {}/lasting 1", NAMESPACES[0])));
        let actual: BTreeSet<_> = (KINDS.iter())
            .flat_map(|kind| {
                let objects = self.api.objects("v1", kind).labelled("revision").list().into_iter();
                objects.map(move |it| format!("{kind} {} {}", key(&it), text(&it["metadata"]["labels"]["revision"])))
            })
            .collect();
        same("missing or leaked", expected.symmetric_difference(&actual).collect(), Vec::new())?;

        let resources = ["TenantResource", "GlobalTenantResource"].map(|kind| self.api.objects(CAPSULE, kind).list());
        let ready = resources.iter().flatten().map(|resource| {
            let status = &resource["status"];
            status["conditions"][0]["status"] == "True"
                && status["observedGeneration"] == resource["metadata"]["generation"]
        });
        same("ready resources", ready.collect(), vec![true; self.resources.len() + 2])
    }

    fn objects(&self, kind: &str, namespace: &str) -> Objects {
        self.api.objects("v1", kind).within(namespace)
    }

    fn list_members(&self) {
        let names = Vec::from_iter(self.members.iter().chain(&[HOME]));
        self.api.objects(CAPSULE, "Tenant").patch_status("solar", json!({"namespaces": names}));
    }

    fn put_source(&mut self, name: String, revision: String) {
        let mut source = item("Secret", &name, &revision);
        (source["metadata"]["namespace"], source["metadata"]["labels"]["shared"]) = (json!(HOME), json!("yes"));
        self.api.apply(&source);
        self.sources.insert(name, revision);
    }

    fn put_resource(&mut self, name: String, kind: &'static str, revision: String) {
        let kind = if kind == KINDS[2] && kind_of(&name) == "TenantResource" { KINDS[0] } else { kind };
        self.apply(kind_of(&name), &name, json!({"rawItems": [item(kind, &name, &revision)]}));
        self.resources.insert(name, (kind, revision));
    }

    /// With no resync, which would hide a lost change.
    fn apply(&self, kind: &str, name: &str, section: Value) {
        let metadata = json!({"name": name, "namespace": (kind == "TenantResource").then_some(HOME)});
        let spec = json!({"resyncPeriod": "0", "resources": [section]});
        self.api.apply(&json!({"apiVersion": CAPSULE, "kind": kind, "metadata": metadata, "spec": spec}));
    }
}

pub fn kind_of(resource: &str) -> &'static str {
    if resource.starts_with("global") { "GlobalTenantResource" } else { "TenantResource" }
}
