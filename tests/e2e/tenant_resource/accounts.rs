//! `spec.serviceAccount`.

use serde_json::json;

use super::fixture::{Fixture, RBAC, binding, config_map, raw, secret, shared, user, wait_for, wait_gone, with};

pub fn an_account_bounds_reads_and_writes(fixture: &Fixture) {
    let tenant = fixture.tenant("acct", &["a", "barred"]);
    tenant.put("home", shared(secret("private", json!({"k": "hunter2"}))));
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "quota"}});
    let reader = "{apiVersion: v1, kind: ConfigMap, metadata: {name: leak}, data: {k: {{ toJson .secrets | quote }} }}";
    let resource = tenant.resource(
        "it",
        json!({
            "serviceAccount": {"name": "writer"},
            "resources": [{
                "namespacedItems": [tenant.copies_of("v1", "Secret")],
                "rawItems": [quota, binding("root", "ClusterRole", "cluster-admin", &user("alice"))],
            }, {
                "context": {"resources": [with(tenant.copies_of("v1", "Secret"), json!({"index": "secrets"}))]},
                "generators": [{"template": reader}],
            }, {
                "generators": [{"template": secret("generated", json!({})).to_string().replace("}}", "} }")}],
            }],
        }),
    );
    resource.wait_failed("service account acct-home/writer does not exist");

    let rules = json!([{"apiGroups": ["*"], "resources": ["resourcequotas", "rolebindings", "configmaps"], "verbs": ["create", "patch", "delete"]}]);
    tenant.account("writer", rules, &["home", "a"]);
    for refusal in [
        "resources[0].namespacedItems[0]",
        "resources[1].generators[0]: context.resources[0]",
        "attempting to grant RBAC permissions",
        "ResourceQuota quota in acct-barred",
        "Secret generated in acct-a",
    ] {
        resource.wait_failed(refusal);
    }
    let quotas = |suffix| tenant.objects("v1", "ResourceQuota", suffix);
    assert_eq!([quotas("a").names().len(), quotas("barred").names().len()], [1, 0]);
    assert!(tenant.secrets("a").list().is_empty() && tenant.config_maps("a").list().is_empty());
    assert_eq!(tenant.objects(RBAC, "RoleBinding", "a").names(), ["writer"]);
    assert_eq!(resource.field("/status/serviceAccount"), json!({"namespace": "acct-home", "name": "writer"}));

    resource.delete();
    let writes = fixture.plane.writes();
    let replica_writes: Vec<_> = writes.iter().filter(|write| write.namespace == "acct-a").collect();
    assert!(replica_writes.iter().any(|write| write.verb == "delete"));
    assert!(replica_writes.iter().all(|write| write.impersonated == "system:serviceaccount:acct-home:writer"));
}

pub fn deletion_finishes_when_the_namespace_and_account_go(fixture: &Fixture) {
    let tenant = fixture.tenant("gone", &["a"]);
    tenant.account("writer", json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}]), &["home", "a"]);
    let resource = tenant.resource(
        "it",
        with(raw([config_map("it", json!({"k": "v"}))]), json!({"serviceAccount": {"name": "writer"}})),
    );
    wait_for(&tenant.config_maps("a"), "it", "/data/k", json!("v"));

    fixture.host.kill();
    fixture.api().objects("v1", "Namespace").delete("gone-home");
    tenant.objects("v1", "ServiceAccount", "home").delete("writer");
    resource.objects.delete(&resource.name);
    fixture.host.restart();
    wait_gone(&resource.objects, &resource.name);
    assert!(tenant.config_maps("a").list().is_empty());
}
