//! What a tenant may not have, and bad input.

use kubewright_tests::eventually;
use serde_json::json;

use super::fixture::{Fixture, RBAC, binding, config_map, raw, secret, shared, user, wait_for, with};

pub fn each_refusal_is_visible_and_the_rest_goes_through(fixture: &Fixture) {
    let (tenant, other) = (fixture.tenant("oil", &["a", "b"]), fixture.tenant("gas", &[]));
    fixture.api().apply(&tenant.labelled_namespace("forged"));
    other.put("home", shared(secret("theirs", json!({"k": "hunter2"}))));
    tenant.put("home", shared(secret("ours", json!({"k": "hunter2"}))));
    let mut token = shared(with(secret("token", json!({})), json!({"type": "kubernetes.io/service-account-token"})));
    token["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": "default"});
    tenant.put("home", token);
    let occupant = tenant.put("b", config_map("fine", json!({"k": "someone else's"})));

    let unparsable =
        tenant.resource("period", with(raw([config_map("never", json!({}))]), json!({"resyncPeriod": "1 day"})));
    let resource = tenant.resource(
        "it",
        json!({"resources": [
            {
                "namespacedItems": [other.copies_of("v1", "Secret"), tenant.copies_of("v1", "Secret")],
                "rawItems": [
                    {"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": "oil-everything"}},
                    binding("root", "ClusterRole", "cluster-admin", &user("alice")),
                    {"apiVersion": "example.com/v1", "kind": "Nothing", "metadata": {"name": "unknown"}},
                    config_map("fine", json!({"k": "{{ tenant.name }}/{{namespace}} {{ $labels.pod }}"})),
                ],
            },
            {
                "namespaceSelector": {"matchExpressions": [{"key": "role", "operator": "Like"}]},
                "rawItems": [config_map("never", json!({}))],
            },
        ]}),
    );

    for refusal in [
        "namespace oil-forged has the label of tenant oil, but is not in that Tenant's status.namespaces",
        "namespace gas-home is not in this tenant",
        "kind ClusterRole is cluster-scoped",
        "kind RoleBinding is not allowed",
        "ConfigMap fine in oil-b: it already exists",
        "service-account-token is never replicated",
        "no kind Nothing in example.com/v1",
        "resources[1].namespaceSelector",
    ] {
        resource.wait_failed(refusal);
    }
    unparsable.wait_failed("resyncPeriod");
    wait_for(&tenant.config_maps("a"), "fine", "/data/k", json!("oil/oil-a {{ $labels.pod }}"));
    eventually("the status", || resource.items().contains(&"Secret oil-b/ours".to_owned()));

    assert_eq!(tenant.secrets("a").names(), ["ours"]);
    assert_eq!(tenant.config_maps("a").names(), ["fine"]);
    assert!(tenant.secrets("forged").list().is_empty() && tenant.config_maps("forged").list().is_empty());
    assert!(tenant.objects(RBAC, "RoleBinding", "a").list().is_empty());
    assert_eq!(fixture.api().objects(RBAC, "ClusterRole").get("oil-everything"), None);
    let told = format!("{}{}{}", resource.field("/status"), resource.warnings(), fixture.host.log());
    assert!(!told.contains("hunter2") && !told.contains("aHVudGVyMg"));

    resource.delete();
    assert_eq!(tenant.config_maps("b").get("fine"), Some(occupant));
}
