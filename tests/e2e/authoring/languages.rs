//! The Website in Go, Python and JavaScript: the cases that it shares with Rust, and then a real cluster.
//!
//! A large component is slow to compile, so each language has one. It also holds the probes of `probes/`, which reach
//! the parts of the SDK that the Website does not.

use std::fs;
use std::path::Path;

use kubewright_tests::{
    Api, Host, eventually, eventually_eq, eventually_some, kubewright, program, repository, stdout_of,
};
use serde_json::{Value, json};

use super::shell;
use crate::offline::check::gives_no_finding;
use crate::website::passes_its_cases_and_runs;

struct Language {
    name: &'static str,
    tools: &'static [&'static str],
    /// Puts `$EXAMPLE` and `$PROBE` into a new project, and builds it.
    build: &'static str,
    /// The probe's file here, and in the project.
    probe: (&'static str, &'static str),
    exception: &'static str,
}

pub fn the_website_in_go_passes_the_shared_cases_and_runs() {
    check(&Language {
        name: "go",
        tools: &["go", "jco", "wizer"],
        // The template becomes a package that a setting turns on, which spares it a component of its own.
        build: r#"go test ./...; rm main_test.go; mkdir greeter
            sed -e 's/^package main/package greeter/; s/^var module =/var Module =/; /^func init/d' main.go > greeter/main.go
            echo 'settings: {salutation: Hello}' | cat - tests/greets.yaml > greets.yaml; mv greets.yaml tests
            cp "$EXAMPLE/main.go" "$PROBE" "$(dirname "$PROBE")/template.go" .; go vet .
            make TOOLS="$(dirname "$(command -v wizer)")""#,
        probe: ("probe.go", "probe.go"),
        exception: "panic: assignment to entry in nil map",
    });
}

pub fn the_website_in_python_passes_the_shared_cases_and_runs() {
    check(&Language {
        name: "python",
        tools: &["componentize-py"],
        build: r#"cp "$EXAMPLE/app.py" website.py; cp "$PROBE" app.py; make"#,
        probe: ("probe.py", "app.py"),
        exception: "KeyError: 'missing'",
    });
}

pub fn the_website_in_javascript_passes_the_shared_cases_and_runs() {
    check(&Language {
        name: "js",
        tools: &["jco", "tsc"],
        build: r#"cp "$EXAMPLE/app.js" .; npm run check; mv app.js website.js; cp "$PROBE" app.js; npm run build"#,
        probe: ("probe.js", "app.js"),
        exception: "TypeError: cannot read property 'missing' of undefined",
    });
}

fn check(language: &Language) {
    let Language { name, tools, build, .. } = language;
    let folder = tempfile::tempdir().unwrap();
    let probe = repository().join("tests/e2e/authoring/probes").join(language.probe.0);
    let script = format!("kubewright module new website --lang {name}; cd website; {build}");
    let mut bash = shell(folder.path(), tools, &script);
    // The shell has a cache folder of its own, in which Go would compile k8s.io/api once more.
    bash.env("GOCACHE", stdout_of(program("go").args(["env", "GOCACHE"])).trim());
    stdout_of(bash.env("EXAMPLE", repository().join(format!("sdk/{name}/examples/website"))).env("PROBE", &probe));

    if *name == "go" {
        gives_no_finding(&mut kubewright(), &folder.path().join("website"), None, 100);
    }
    passes_its_cases_and_runs(&folder.path().join("website/website.wasm"), |api, host| {
        check_randomness_and_the_log(api, host);
        check_an_exception(api, language, &probe);
        check_reads_and_plans(api);
        check_that_only_other_writers_wake_a_read_that_ignores_its_own(api, host);
    });
}

fn config_map(api: &Api, name: &str, mut metadata: Value, data: Value) {
    (metadata["name"], metadata["namespace"]) = (json!(name), json!("default"));
    api.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}));
}

/// Runs a probe, and gives the data of its answer.
fn ask(api: &Api, name: &str, probe: &str) -> Value {
    config_map(api, name, json!({"labels": {"probe": probe}}), json!({"old": "yes"}));
    let config_maps = api.objects("v1", "ConfigMap").within("default");
    eventually_some(probe, || config_maps.get(&format!("{name}-answer")))["data"].clone()
}

fn check_randomness_and_the_log(api: &Api, host: &Host) {
    let (one, two) = (ask(api, "one", "draw"), ask(api, "two", "draw"));
    assert!(one["plain"] != two["plain"] && one["other"] != two["other"], "{one} {two}");
    assert!((0.0..1.0).contains(&one["plain"].as_str().unwrap().parse::<f64>().unwrap()), "{one}");
    host.wait_for_log("Grüße from two");
}

fn check_an_exception(api: &Api, language: &Language, probe: &Path) {
    let line = fs::read_to_string(probe).unwrap().lines().position(|line| line.contains("It fails here")).unwrap() + 1;
    config_map(api, "broken", json!({"labels": {"probe": "fail"}}), json!({}));
    let note = eventually_some("the Event", || api.events("ConfigMap", "broken").pop())["note"].to_string();
    assert!(note.contains(language.exception) && note.contains(&format!("{}:{line})", language.probe.1)), "{note}");
    api.objects("v1", "ConfigMap").within("default").delete("broken");
}

fn check_reads_and_plans(api: &Api) {
    for (name, size, colour) in [("a", "small", "red"), ("b", "big", "red"), ("c", "small", "blue")] {
        let metadata = json!({"labels": {"sample": "yes", "size": size}, "annotations": {"a.b/c": name, "d": "e"}});
        config_map(api, name, metadata, json!({"colour": colour}));
    }
    config_map(api, "large", json!({}), json!({"text": "a€".repeat(100_000)}));
    let expected = json!({
        "picked": "a1 c1", "red": "2", "blue": "1", "nothing": "0", "denied": "true", "large": "200000", "home": "kubewright",
    });
    assert_eq!(ask(api, "survey", "survey"), expected);
    let config_maps = api.objects("v1", "ConfigMap").within("default");
    eventually_eq("the patches", || config_maps.field("survey", "/data"), json!({"merged": "yes", "patched": "yes"}));
    assert!(config_maps.field("survey", "/metadata/managedFields").to_string().contains("prober"));
    eventually_eq("the note", || config_maps.field("summary", "/data/survey"), "surveyed");
    eventually("the Event", || {
        let events = api.events("ConfigMap", "survey");
        events.iter().any(|event| event["type"] == "Warning" && event["reason"] == "Surveyed")
    });
    assert_eq!(ask(api, "refused", "refused"), json!({"failed": "nowhere 404 NotFound"}));
    assert_eq!(ask(api, "later", "wait"), Value::Null);
}

/// The probe counts the ConfigMaps with a label, and its answer has that label too.
fn check_that_only_other_writers_wake_a_read_that_ignores_its_own(api: &Api, host: &Host) {
    let found = || api.objects("v1", "ConfigMap").within("default").field("count-answer", "/data/found");
    ask(api, "count", "count");
    host.wait_idle();
    assert_eq!(found(), "0");
    config_map(api, "counted", json!({"labels": {"counted": "yes"}}), json!({}));
    eventually_eq("the count", found, "2");
}
