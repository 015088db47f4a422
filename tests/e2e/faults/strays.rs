//! Replicas that a finalizer cannot account for. They are reported, and never deleted.

use kubewright_tests::{Api, ControlPlane, Fault, HOST_USER, Host, Objects, Proxy};
use kubewright_tests::{Suite, eventually, eventually_eq, tests};
use serde_json::{Value, json};

use super::tenants::{CAPSULE, HOME, item, kind_of};

struct Fixture {
    host: Host,
    proxy: Proxy,
    api: Api,
    _plane: ControlPlane,
}

impl Fixture {
    fn objects(&self, kind: &str) -> Objects {
        self.api.objects("v1", kind).within(HOME)
    }

    fn resources(&self, name: &str) -> Objects {
        self.api.objects(CAPSULE, kind_of(name)).within(HOME)
    }

    /// Applies a resource with one item of its own name, and no resync.
    fn want(&self, name: &str, kind: &str) {
        let metadata = json!({"name": name, "namespace": (kind_of(name) == "TenantResource").then_some(HOME)});
        let (section, prunes) = (json!({"rawItems": [item(kind, name, "1")]}), !name.ends_with("kept"));
        let spec = json!({"resyncPeriod": "0", "pruningOnDelete": prunes, "resources": [section]});
        self.api.apply(&json!({"apiVersion": CAPSULE, "kind": kind_of(name), "metadata": metadata, "spec": spec}));
    }

    fn wait_for(&self, name: &str, kind: &str) {
        eventually(&format!("{kind} {name}"), || self.objects(kind).get(name).is_some());
    }

    /// Waits until a Warning has named each, and the host has nothing left to do.
    fn wait_reported(&self, strays: &[(&str, &str)]) {
        for (name, kind) in strays {
            let events = || [self.api.events(kind, name), self.api.events(kind_of(name), name)].concat();
            eventually(&format!("a report of {name}"), || {
                events().iter().any(|event| event["reason"] == "StrayReplica")
            });
        }
        self.host.wait_idle();
    }
}

pub fn register(suite: &mut Suite) {
    suite.group(
        start,
        tests![
            a_create_lands_after_the_last_look,
            a_resource_goes_without_its_finalizer,
            a_resource_that_is_deleted_at_once_leaves_none
        ],
    );
}

fn start() -> Fixture {
    let plane = ControlPlane::start();
    plane.install_crds(&["tenant-resource"]);
    let (api, proxy) = (plane.api().clone(), Proxy::start(&plane));
    api.create_namespace(HOME, json!({"capsule.clastix.io/tenant": "solar"}));
    api.apply(&json!({"apiVersion": CAPSULE, "kind": "Tenant", "metadata": {"name": "solar"}}));
    api.objects(CAPSULE, "Tenant").patch_status("solar", json!({"namespaces": [HOME]}));
    let host = plane.host().module("tenant-resource").kubeconfig(proxy.kubeconfig_of(&plane, HOST_USER)).start();
    Fixture { host, proxy, api, _plane: plane }
}

fn a_create_lands_after_the_last_look(fixture: &Fixture) {
    let Fixture { host, proxy, .. } = fixture;
    let deleted = [("local-late", "Secret"), ("global-late", "LimitRange"), ("global-late-kept", "Secret")];
    let all = [&deleted[..], &[("global-changed", "LimitRange")]].concat();
    proxy.inject(
        |request| {
            if request.is_write() && request.path.starts_with("/api/v1/") { Fault::Hold } else { Fault::None }
        },
    );
    all.iter().for_each(|(name, kind)| fixture.want(name, kind));
    eventually_eq("the held creates", || proxy.requests_with(Fault::Hold).len(), all.len());
    host.kill();
    proxy.heal();
    host.restart();
    all.iter().for_each(|(name, kind)| fixture.wait_for(name, kind));
    host.wait_idle();

    for (name, _) in deleted {
        fixture.resources(name).delete(name);
        eventually_eq(&format!("{name} to go"), || fixture.resources(name).get(name), None);
    }
    fixture.objects("Secret").delete("global-late-kept");
    fixture.want("global-changed", "ConfigMap");
    eventually("the ledger to drop the kind", || {
        let ledger = "/metadata/annotations/replication.kubewright.dev~1ledger";
        !fixture.resources("global-changed").field("global-changed", ledger).to_string().contains("LimitRange")
    });
    host.wait_idle();

    proxy.release();
    let statuses = || Vec::from_iter(proxy.requests_with(Fault::Hold).iter().map(|request| request.status));
    eventually_eq("the creates to land", statuses, [Some(201); 4]);
    fixture.wait_reported(&[all[0], all[1], all[3]]);
    assert_eq!(fixture.objects("Secret").names(), ["global-late-kept", "local-late"]);
    assert_eq!(fixture.objects("LimitRange").names(), ["global-changed", "global-late"]);
    assert_eq!(fixture.objects("ConfigMap").names(), ["global-changed"]);
    ["Secret", "LimitRange"].iter().for_each(|kind| fixture.objects(kind).delete_all());
}

/// As when the API server had begun to delete it before the finalizer was added.
fn a_resource_goes_without_its_finalizer(fixture: &Fixture) {
    let (secrets, names) = (fixture.objects("Secret"), ["global-lost", "local-lost", "local-lost-kept"]);
    for name in names {
        fixture.want(name, "Secret");
        fixture.wait_for(name, "Secret");
    }
    fixture.host.wait_idle();
    fixture.host.kill();
    let before = secrets.list();
    for name in names {
        fixture.resources(name).patch(name, json!({"metadata": {"finalizers": null}}));
        fixture.resources(name).delete(name);
    }

    fixture.host.restart();
    fixture.wait_reported(&[(names[0], "Secret"), (names[1], "Secret")]);
    assert_eq!(secrets.list(), before);
    assert_eq!(fixture.api.events("Secret", names[2]), [] as [Value; 0]);

    // A resource of the same name takes its replica up again, and can then prune it.
    fixture.want(names[0], "Secret");
    eventually_eq("readiness", || fixture.resources(names[0]).condition(names[0], "Ready")["status"].take(), "True");
    assert_eq!(secrets.field(names[0], "/metadata/uid"), before[0]["metadata"]["uid"]);
    fixture.resources(names[0]).delete(names[0]);
    eventually_eq("the Secrets", || secrets.names(), &names[1..]);
    secrets.delete_all();
}

fn a_resource_that_is_deleted_at_once_leaves_none(fixture: &Fixture) {
    for index in 0..40 {
        let name = format!("global-brief-{index}");
        fixture.want(&name, "LimitRange");
        // These reads spread the deletions over the steps of the first pass.
        (0..index % 20).for_each(|_| drop(fixture.resources(&name).get(&name)));
        fixture.resources(&name).delete_heeding_finalizers(&name);
    }
    let is_brief = |name: &String| name.starts_with("global-brief");
    eventually("the resources to go", || !fixture.resources("global").names().iter().any(is_brief));
    fixture.host.wait_idle();
    assert_eq!(Vec::from_iter(fixture.objects("LimitRange").names().into_iter().filter(is_brief)), [""; 0]);
}
