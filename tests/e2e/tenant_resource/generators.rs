//! Templates, their context, and the scopes of a GlobalTenantResource.

use kubewright_tests::eventually;
use serde_json::{Value, json};

use super::fixture::{Fixture, RBAC, config_map, secret, shared, wait_for, with};

const SUMMARY: &str = r#"
{{- range $secret := .secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $secret.metadata.name }}-url
stringData:
  url: {{ printf "%s@%s" ($secret.data.user | b64dec) $.namespace.metadata.name | quote }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: summary
data:
  tenant: {{ .tenant.metadata.name | upper }}
  owner: {{ with first .tenant.rbac }}{{ .Name }} is {{ join "," .Roles }}{{ end }}
  local: {{ range index . "1" }}{{ .data.k }}{{ else }}none{{ end }}
"#;

pub fn generators_see_tenant_namespace_and_context(fixture: &Fixture) {
    let tenant = fixture.tenant("gen", &["a"]);
    tenant.put("home", shared(secret("db", json!({"user": "me"}))));
    tenant.put("home", config_map("named", json!({})));
    let section = |template: &str, optional: bool| {
        json!({"resources": [{
            "namespacedItems": [
                {"apiVersion": "v1", "kind": "ConfigMap", "name": "named"},
                {"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "optional": optional},
            ],
            "context": {"resources": [
                {"apiVersion": "v1", "kind": "Secret", "namespace": "{{tenant.name}}-home", "index": "secrets",
                 "selector": {"matchLabels": {"shared": "yes"}}},
                {"apiVersion": "v1", "kind": "ConfigMap", "name": "{{ namespace }}"},
            ]},
            "generators": [{"template": template}],
            "additionalMetadata": {"labels": {"{{ tenant.name }}": "{{ namespace }}"}},
        }]})
    };
    let resource = tenant.resource("it", section(SUMMARY, true));
    resource.wait_ready(5);
    let maps = tenant.config_maps("a");
    assert_eq!(maps.field("summary", "/data"), json!({"tenant": "GEN", "owner": "alice is admin", "local": "none"}));
    assert_eq!(maps.field("named", "/metadata/labels/gen"), "gen-a");
    assert_eq!(tenant.secrets("a").field("db-url", "/data/url"), "bWVAZ2VuLWE=");
    assert_eq!(resource.field("/status/processedItems/1/origin"), "0/generator-0-1");

    tenant.put("a", config_map("gen-a", json!({"k": "seen"})));
    wait_for(&maps, "summary", "/data/local", json!("seen"));

    for (template, cause) in [
        ("{{ randAlpha 5 }}", "function randAlpha not defined"),
        ("a: [{{ (first .secrets).data.user }}", "the rendered text is not YAML"),
        ("{{ range 9999 }}{{ range 9999 }}{{ end }}{{ end }}", "iterations allowed"),
    ] {
        resource.change(section(template, false));
        resource.wait_failed(cause);
    }
    resource.wait_failed("ConfigMap absent was not found");
    assert_eq!(maps.names(), ["gen-a", "named", "summary"], "a failure prunes nothing");
    assert!(!format!("{}{}", resource.field("/status"), resource.warnings()).contains("bWU="));
}

pub fn context_and_generators_stay_inside_the_tenant(fixture: &Fixture) {
    let (tenant, other) = (fixture.tenant("in", &[]), fixture.tenant("in-too", &[]));
    other.put("home", secret("private", json!({"k": "hunter2"})));
    let dump = "{apiVersion: v1, kind: ConfigMap, metadata: {name: dump}, data: {k: {{ toJson . | quote }} }}";
    let reading = |reference: Value| json!({"context": {"resources": [reference]}, "generators": [{"template": dump}]});
    let writing = |template: &str| json!({"generators": [{"template": template}]});
    let resource = tenant.resource(
        "it",
        json!({"resources": [
            reading(json!({"apiVersion": "v1", "kind": "Secret", "namespace": "{{ tenant.name }}-too-home"})),
            reading(json!({"apiVersion": "v1", "kind": "Namespace"})),
            reading(json!({"apiVersion": "v1", "kind": "Pod"})),
            reading(json!({"apiVersion": "v1", "kind": "Secret", "namespace": ""})),
            writing("{apiVersion: v1, kind: ConfigMap, metadata: {name: stray, namespace: in-too-home} }"),
            writing("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: in-role} }"),
        ]}),
    );
    for refusal in [
        "namespace in-too-home is not in this tenant",
        "kind Namespace is cluster-scoped",
        "kind Pod is not allowed",
        "kind ClusterRole is cluster-scoped",
    ] {
        resource.wait_failed(refusal);
    }
    assert_eq!(tenant.config_maps("home").names(), ["dump", "stray"]);
    assert!(!tenant.config_maps("home").field("dump", "/data/k").to_string().contains("private"));
    assert!(other.config_maps("home").list().is_empty());
    assert_eq!(fixture.api().objects(RBAC, "ClusterRole").get("in-role"), None);
}

pub fn a_refused_write_does_not_quote_a_secret(fixture: &Fixture) {
    let tenant = fixture.tenant("quiet", &[]);
    tenant.put("home", shared(secret("db", json!({"text": "not a \"label\": swordfish", "number": "8675309"}))));
    let context = json!({"resources": [with(tenant.copies_of("v1", "Secret"), json!({"index": "secrets"}))]});
    for (name, fields, refusal) in [
        ("label", "metadata: {name: label, labels: {k: {{ b64dec $data.text | quote }} } }", "metadata.labels"),
        ("number", "metadata: {name: number}, data: {k: {{ b64dec $data.number }} }", "refused the write (500"),
    ] {
        let template =
            format!("{{{{ $data := (first .secrets).data }}}}{{apiVersion: v1, kind: ConfigMap, {fields} }}");
        let resource =
            tenant.resource(name, json!({"resources": [{"context": context, "generators": [{"template": template}]}]}));
        resource.wait_failed(refusal);
        eventually("the host's own Event", || resource.warnings().contains("cannot write"));
        let told = format!("{}{}{}", resource.field("/status"), resource.warnings(), fixture.host.log());
        assert!(!told.contains("swordfish") && !told.contains("8675309"), "{}", resource.warnings());
    }
}

pub fn wider_scopes_write_once_for_each_tenant_or_once(fixture: &Fixture) {
    let (north, _south) = (fixture.tenant("north", &["a"]), fixture.tenant("south", &[]));
    let both = json!({"matchExpressions": [{"key": "name", "operator": "In", "values": ["north", "south"]}]});
    let mut directory = config_map("directory", json!({"{{ tenant.name }}": "in '{{ namespace }}'"}));
    directory["metadata"]["namespace"] = "north-a".into();
    let role = "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: for-{{ dig \"tenant\" \"metadata\" \"name\" \"all\" . }} } }";
    let resources = json!([{"rawItems": [directory], "generators": [{"template": role}]}]);

    let global = north.global("it", json!({"scope": "Tenant", "tenantSelector": both, "resources": resources}));
    global.wait_ready(3);
    assert_eq!(global.items(), ["ClusterRole /for-north", "ClusterRole /for-south", "ConfigMap north-a/directory"]);
    assert_eq!(north.config_maps("a").field("directory", "/data"), json!({"north": "in ''", "south": "in ''"}));
    assert_eq!(global.field("/status/processedItems/0/status/clusterScoped"), true);

    global.change(json!({"scope": "None"}));
    global.wait_ready(2);
    assert_eq!(global.items(), ["ClusterRole /for-all", "ConfigMap north-a/directory"]);
    assert_eq!(north.config_maps("a").field("directory", "/data"), json!({"None": "in ''"}));
}
