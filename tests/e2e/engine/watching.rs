//! Watches outlast what happens to the server.

use kubewright_tests::eventually;
use serde_json::json;

use super::Fixture;

const WIDGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
";

pub fn a_crd_may_come_go_and_come_back(fixture: &Fixture) {
    let api = fixture.plane.api();
    let read = json!({"apiVersion": "example.com/v1", "kind": "Widget", "fields": ["metadata.name"]});
    let script = fixture.script("late", json!({"reads": [read]}));
    for name in ["first", "second"] {
        script.expect("reads", json!(["no such kind"]));
        fixture.plane.install_crds_yaml(WIDGETS);
        api.create(&json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": name}}));
        script.expect("reads", json!([[{"metadata": {"name": name}}]]));
        let crds = api.objects("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        crds.delete("widgets.example.com");
        eventually("the CRD to go", || crds.get("widgets.example.com").is_none());
    }
}

pub fn an_object_with_the_parsers_reserved_key_fails_no_list_and_no_watch(fixture: &Fixture) {
    const KEY: &str = "$serde_json::private::RawValue";
    let crd =
        WIDGETS.replace("idget", "ombat").replace("object}", "object, x-kubernetes-preserve-unknown-fields: true}");
    fixture.plane.install_crds_yaml(&crd);
    let create = |name: &str| {
        let (metadata, spec) = (json!({"name": name}), json!({KEY: "[1]"}));
        let object = json!({"apiVersion": "example.com/v1", "kind": "Wombat", "metadata": metadata, "spec": spec});
        let file = fixture.plane.write_file("wombat.json", object.to_string().as_bytes());
        fixture.plane.kubectl(["create", "-f", file.to_str().unwrap()]);
    };
    create("listed");
    let read = json!({"apiVersion": "example.com/v1", "kind": "Wombat", "fields": ["spec"]});
    let (script, seen) =
        (fixture.script("reserved", json!({"reads": [read]})), json!({"spec": {format!("_{KEY}"): "[1]"}}));
    script.expect("reads", json!([[seen]]));
    create("watched");
    script.expect("reads", json!([[seen, seen]]));

    let read = json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "fields": ["data"]});
    let script = fixture.script("escaped", json!({"reads": [read]}));
    script.expect("reads", json!([[]]));
    // A raw field comes back with its writer's escapes, which only `--raw` sends.
    let revision = json!({"metadata": {"name": "escaped"}, "revision": 1, "data": {KEY: "[1]"}});
    let file = fixture.plane.write_file("revision.json", revision.to_string().replace('$', r"\u0024").as_bytes());
    let path = "/apis/apps/v1/namespaces/escaped/controllerrevisions";
    let created = fixture.plane.kubectl(["create", "--raw", path, "-f", file.to_str().unwrap()]);
    assert!(created.contains(r"\u0024serde_json"), "{created}");
    script.expect("reads", json!([[{"data": {format!("_{KEY}"): "[1]"}}]]));
}

/// The host is frozen while the server restarts and objects change, so its versions are too old: 410 Gone.
pub fn changes_during_an_outage_are_seen_afterwards(fixture: &Fixture) {
    let read = json!({"kind": "Secret", "namespace": "outage", "fields": ["metadata.name"]});
    let script = fixture.script("outage", json!({"reads": [read]}));
    script.put("Secret", "before", json!({}), json!({}));
    script.expect("reads", json!([[{"metadata": {"name": "before"}}]]));

    fixture.plane.stop_api_server();
    fixture.host.wait_for_log("cannot watch secrets");
    fixture.host.signal(kubewright_tests::Signal::STOP);
    fixture.plane.start_api_server();
    script.api.objects("v1", "Secret").within("outage").delete("before");
    script.put("Secret", "during", json!({}), json!({}));
    fixture.plane.restart_api_server();
    fixture.host.signal(kubewright_tests::Signal::CONT);

    script.expect("reads", json!([[{"metadata": {"name": "during"}}]]));
    fixture.host.wait_for_log("the watch on secrets lost its version");
    script.put("Secret", "later", json!({}), json!({}));
    script.expect("reads", json!([[{"metadata": {"name": "during"}}, {"metadata": {"name": "later"}}]]));
}
