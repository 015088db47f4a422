//! Where a PolicyModule's versions come from.

use std::fs;

use kubewright_tests::{eventually, eventually_eq, stdout_of};
use serde_json::json;

use super::components::{GUEST, SECOND_GUEST};
use super::fixture::Fixture;
use super::registry::{PASSWORD, Registry, digest_of};

pub fn a_tag_moves_the_module_only_if_it_is_polled(fixture: &Fixture) {
    let registry = &fixture.registry;
    let first = registry.push("moving:latest", &GUEST);
    let [fixed, polled] = ["fixed", "polled"].map(|name| fixture.create(name, registry.unverified("moving:latest")));
    polled.edit(json!({"pollInterval": "1s"}));
    fixed.expect_current();
    polled.expect_current();

    let second = registry.push_with_oras("moving:latest", &SECOND_GUEST, "application/wasm");
    eventually_eq("the polled digest", || polled.field("/status/digest"), digest_of(&second));
    polled.subjects.expect_served_by(0);

    fixture.host.restart();
    fixed.edit(json!({"settings": {"version": 1}}));
    fixed.expect_current();
    assert_eq!(fixed.field("/status/digest"), digest_of(&first));
}

pub fn a_private_registry_takes_an_authority_and_a_pull_secret(fixture: &Fixture) {
    let registry = Registry::start_private();
    let source = registry.source("private:1");
    fs::write(registry.file("private.wasm"), &*GUEST).unwrap();
    fs::write(registry.file("config.json"), registry.login(PASSWORD)).unwrap();
    stdout_of(&mut registry.module_command(&["push", "private.wasm", &source, "--registry-ca", "ca.pem"]));

    let module = fixture.create("private", json!({"source": source, "verify": {"insecure": true}}));
    module.expect("Ready", "FetchFailed", "certificate");
    module.edit(json!({"registryCA": fs::read_to_string(registry.file("ca.pem")).unwrap()}));
    module.expect("Ready", "FetchFailed", "credentials");
    module.edit(json!({"pullSecrets": ["login"]}));
    module.expect("Ready", "FetchFailed", "pull secret default/login");

    // It is tried again with no edit.
    fixture.plane.api().apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": registry.login(PASSWORD)},
    }));
    module.subjects.expect_served_by(0);
    assert!(!fixture.host.log().contains(PASSWORD));
}

pub fn a_file_is_reloaded_and_its_last_good_version_outlasts_a_restart(fixture: &Fixture) {
    let file = fixture.module_dir.join("changing.wasm");
    fs::write(&file, &*GUEST).unwrap();
    let module = fixture.create("filed", json!({"source": fixture.file_source("changing.wasm")}));
    module.expect_current();
    let first = module.field("/status/digest");
    fs::write(&file, &*SECOND_GUEST).unwrap();
    eventually("another digest", || module.field("/status/digest") != first);

    let second = module.field("/status/digest");
    fs::write(&file, &GUEST[..GUEST.len() / 2]).unwrap();
    module.expect("UpToDate", "FetchFailed", "cut short");
    fixture.host.restart();
    module.subjects.expect_served_by(0);
    assert_eq!(module.field("/status/digest"), second);
}
