//! The admission server, called by the real API server.

use std::fs;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kubewright_tests::{ControlPlane, Host, HostCommand, Objects, Pki, Suite, free_port, http_client, tests};
use kubewright_tests::{eventually, eventually_eq, eventually_some};
use serde_json::{Value, json};

use super::copier::{Copier, MODULE, modules_led};

const CONFIGURATION: &str = "kubewright-misbehaving";

pub fn register(suite: &mut Suite) {
    suite.group(
        ControlPlane::start,
        tests![
            a_module_judges_what_it_asks_for_and_fails_open,
            the_configuration_is_repaired_kept_across_a_restart_and_removed_with_the_rules,
            a_malformed_or_oversized_review_is_refused,
            every_replica_answers_and_the_webhook_follows_the_leader,
            a_made_certificate_rotates,
            a_mounted_certificate_is_reloaded,
        ],
    );
}

/// A scenario's ConfigMap `judged`, and the port of its first host.
struct Court<'a> {
    copier: Copier<'a>,
    configurations: Objects,
    port: u16,
}

impl<'a> Court<'a> {
    fn new(plane: &'a ControlPlane, namespace: &'static str) -> Self {
        let configurations = plane.api().objects("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
        configurations.delete(CONFIGURATION);
        let copier = Copier::new(plane, namespace);
        plane.kubectl(["create", "configmap", "judged", "--namespace", namespace]);
        Self { copier, configurations, port: free_port() }
    }

    fn host(&self) -> HostCommand {
        judging(serving(self.copier.host(), self.port))
    }

    /// The status of an update that asks the module for this verdict.
    fn update(&self, verdict: &str) -> u16 {
        let data = json!({"data": {"verdict": verdict, "nonce": fastrand::u64(..).to_string()}});
        self.copier.maps.try_patch("judged", data).map_or_else(|refusal| refusal.code, |_| 200)
    }

    #[track_caller]
    fn wait_until_judging(&self) {
        eventually_eq("the webhook to deny", || self.update("deny"), 429);
    }

    fn webhook(&self, pointer: &str) -> Value {
        self.configurations.field(CONFIGURATION, &format!("/webhooks/0{pointer}"))
    }

    fn bundle(&self) -> String {
        let encoded =
            eventually_some("a caBundle", || self.webhook("/clientConfig/caBundle").as_str().map(str::to_owned));
        String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
    }
}

fn serving(host: HostCommand, port: u16) -> HostCommand {
    host.args([format!("--webhook-addr=127.0.0.1:{port}"), format!("--webhook-url=https://127.0.0.1:{port}")])
}

fn judging(host: HostCommand) -> HostCommand {
    host.set(&format!(r#"{MODULE}.admit=["","configmaps"]"#))
}

/// Posts straight to a host. `None` if the connection or the handshake fails.
fn post(port: u16, authority: &str, body: &str) -> Option<(u16, String)> {
    let request = http_client(Some(authority)).post(format!("https://127.0.0.1:{port}/admit/{MODULE}"));
    // Waiting for leave to send lets a refusal arrive before the body does.
    let request = request.header("expect", "100-continue").config().timeout_await_100(Some(Duration::from_secs(60)));
    let mut response = request.build().send(body).ok()?;
    Some((response.status().as_u16(), response.body_mut().read_to_string().ok()?))
}

fn review_to_deny(group: &str, resource: &str) -> String {
    let request = json!({
        "uid": "7", "operation": "UPDATE", "name": "judged", "resource": {"group": group, "resource": resource},
        "object": {"data": {"verdict": "deny"}},
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

fn denies(port: u16, authority: &str) -> bool {
    post(port, authority, &review_to_deny("", "configmaps"))
        .is_some_and(|(_, body)| body.contains(r#""allowed":false"#))
}

fn judged(host: &Host, outcome: &str) -> f64 {
    host.metrics().sum("kubewright_admissions_total", &[("module", MODULE), ("outcome", outcome)])
}

fn a_module_judges_what_it_asks_for_and_fails_open(plane: &ControlPlane) {
    let court = Court::new(plane, "verdicts");
    let host = court.host().start();
    court.wait_until_judging();
    let refusal = court.copier.maps.try_patch("judged", json!({"data": {"verdict": "deny"}})).unwrap_err();
    assert!(refusal.message.contains("told to deny"), "{refusal:?}");
    for verdict in ["allow", "trap"] {
        // An update starts from the server's watch cache, and is judged twice if that is behind. This read waits for it.
        let version = court.copier.maps.field("judged", "/metadata/resourceVersion");
        let path =
            format!("/api/v1/namespaces/verdicts/configmaps/judged?resourceVersion={}", version.as_str().unwrap());
        plane.api().try_request("GET", &path, None).unwrap();
        assert_eq!(court.update(verdict), 200);
    }
    assert_eq!([judged(&host, "allow"), judged(&host, "error")], [1.0, 1.0]);
    let rule = json!({"apiGroups": [""], "apiVersions": ["*"], "resources": ["configmaps"], "operations": ["UPDATE"], "scope": "*"});
    assert_eq!(court.webhook("/rules"), json!([rule]));

    for (group, resource) in [("coordination.k8s.io", "leases"), ("kubewright.dev", "policymodules")] {
        let (_, answer) = post(court.port, &court.bundle(), &review_to_deny(group, resource)).unwrap();
        assert!(answer.contains(r#""allowed":true"#), "{resource} are never judged: {answer}");
    }
    let reserved =
        review_to_deny("", "configmaps").replace(r#""data""#, r#""$serde_json::private::RawValue":"1","data""#);
    let (_, answer) = post(court.port, &court.bundle(), &reserved).unwrap();
    assert!(answer.contains(r#""allowed":false"#), "the parser's reserved key is no way past a module: {answer}");
    host.kill();
    assert_eq!(court.update("deny"), 200);
}

fn the_configuration_is_repaired_kept_across_a_restart_and_removed_with_the_rules(plane: &ControlPlane) {
    let court = Court::new(plane, "kept");
    let host = court.host().args(["--webhook-cert-lifetime=1h"]).start();
    court.wait_until_judging();
    let written = plane.writes().len();
    host.restart();
    court.wait_until_judging();
    assert_eq!(plane.writes()[written..], []);

    let edit = json!([{"op": "replace", "path": "/webhooks/0/rules/0/resources", "value": ["secrets"]}]);
    court.configurations.json_patch(CONFIGURATION, edit);
    eventually_eq("the repair", || court.webhook("/rules/0/resources"), json!(["configmaps"]));

    drop(host);
    let _without_rules = serving(court.copier.host(), court.port).start();
    eventually_eq("the configuration to go", || court.configurations.get(CONFIGURATION), None);
}

fn a_malformed_or_oversized_review_is_refused(plane: &ControlPlane) {
    let court = Court::new(plane, "malformed");
    let _host = court.host().start();
    let (bundle, review) = (court.bundle(), review_to_deny("", "configmaps"));
    let status = |body: &str| post(court.port, &bundle, body).unwrap().0;
    for malformed in ["{", "[]", r#"{"request": {}}"#, &"[".repeat(100_000)] {
        assert_eq!(status(malformed), 400);
    }
    let at_the_limit = review.clone() + &" ".repeat((7 << 20) - review.len());
    assert_eq!(status(&(at_the_limit.clone() + " ")), 413);
    eventually_eq(
        "a review at the limit to pass",
        || post(court.port, &bundle, &at_the_limit).map(|it| it.0),
        Some(200),
    );
}

fn every_replica_answers_and_the_webhook_follows_the_leader(plane: &ControlPlane) {
    let (court, second_port) = (Court::new(plane, "shared"), free_port());
    let leader = judging(serving(court.copier.replica("1h"), court.port)).start();
    court.wait_until_judging();
    let standby = judging(serving(court.copier.replica("4s"), second_port)).start();
    assert!(denies(second_port, &court.bundle()));
    assert_eq!(modules_led(&standby), 0);

    leader.terminate();
    court.wait_until_judging();
    assert_eq!(court.webhook("/clientConfig/url"), format!("https://127.0.0.1:{second_port}/admit/{MODULE}"));
}

fn a_made_certificate_rotates(plane: &ControlPlane) {
    let court = Court::new(plane, "rotating");
    let _host = court.host().args(["--webhook-cert-lifetime=8s"]).start();
    let first = court.bundle();
    let first_authority = first.split_inclusive("-----END CERTIFICATE-----").next().unwrap();
    eventually("the first authority to expire and be dropped", || !court.bundle().contains(first_authority));
    court.wait_until_judging();
    assert!(!denies(court.port, first_authority));
}

fn a_mounted_certificate_is_reloaded(plane: &ControlPlane) {
    let (court, folder) = (Court::new(plane, "mounted"), plane.dir().join("certificate"));
    let mount = |pki: &Pki| {
        fs::create_dir_all(&folder).unwrap();
        for (name, pem) in [("ca.crt", &pki.authority), ("tls.crt", &pki.certificate), ("tls.key", &pki.key)] {
            fs::write(folder.join(name), pem).unwrap();
        }
    };
    let command = court.host().args(["--webhook-cert-dir", folder.to_str().unwrap()]);
    let without_files = command.spawn();
    assert_eq!(without_files.wait_for_exit().code(), Some(1));
    assert!(without_files.log().contains("tls.crt"));

    mount(&Pki::generate());
    let _host = command.start();
    court.wait_until_judging();
    let renewed = Pki::generate();
    mount(&renewed);
    eventually("the new certificate to be served", || denies(court.port, &renewed.authority));
    eventually_eq("the new authority to be registered", || court.bundle(), renewed.authority);
    court.wait_until_judging();
    assert_eq!(plane.api().objects("v1", "Secret").within("mounted").names(), [""; 0]);
}
