//! Plays scenarios that were recorded from OCM, where they are at hand.

use std::path::Path;

use kubewright_sdk::prelude::*;
use placement::api::*;

use crate::hub::{Hub, names};

fn kind_of(object: &Value) -> Option<Kind> {
    [PLACEMENT, DECISION, CLUSTER, SET, BINDING, SCORE].into_iter().find(|kind| object["kind"] == *kind.kind)
}

fn key_of(metadata: &Value) -> Key {
    serde_json::from_value(metadata.clone()).unwrap()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Replaces the object as the API server would: it keeps its identity, and its status unless one is given.
fn apply(hub: &mut Hub, kind: &Kind, object: &Value) {
    let mut object = object.clone();
    if *kind == CLUSTER && object["spec"]["leaseDurationSeconds"].is_null() {
        object["spec"]["leaseDurationSeconds"] = json!(60);
    }
    let key = key_of(&object["metadata"]);
    if hub.0.get(kind, &key).is_none() {
        hub.0.add(object);
        return;
    }
    hub.0.edit(kind, &key, |old| {
        for field in ["labels", "annotations", "finalizers"] {
            old["metadata"][field] = object["metadata"][field].clone();
        }
        old["metadata"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
        for field in ["spec", "status"].into_iter().filter(|field| !object[field].is_null()) {
            old[field] = object[field].clone();
        }
    });
}

fn outcome(hub: &Hub, key: &Key) -> Value {
    let status = &hub.0.get(&PLACEMENT, key).unwrap()["status"];
    let mut outcome = json!({
        "decisions": {},
        "conditions": {},
        "numberOfSelectedClusters": status["numberOfSelectedClusters"].as_i64().unwrap_or(0),
        "decisionGroups": items(&status["decisionGroups"]),
    });
    for decision in hub.decisions_of(key) {
        let metadata = &decision["metadata"];
        outcome["decisions"][key_of(metadata).name] =
            json!({"labels": metadata["labels"], "clusters": names(&decision)});
    }
    for condition in items(&status["conditions"]) {
        let fields = json!({"status": condition["status"], "reason": condition["reason"]});
        outcome["conditions"][condition["type"].as_str().unwrap()] = fields;
    }
    outcome
}

fn first_difference(case: &Value) -> Option<String> {
    let mut hub = Hub::empty();
    for (index, step) in items(&case["steps"]).iter().enumerate() {
        for object in items(&step["apply"]) {
            kind_of(object).inspect(|kind| apply(&mut hub, kind, object));
        }
        for target in items(&step["delete"]) {
            hub.0.delete(&kind_of(target).unwrap(), &key_of(target));
        }
        hub.settle();
        for (name, expected) in step["expect"].as_object().unwrap() {
            let (namespace, name) = name.split_once('/').unwrap();
            let actual = outcome(&hub, &Key::namespaced(namespace, name));
            if actual != *expected {
                return Some(format!(
                    "{} step {index}, {name}:\n  expected {expected}\n  actual   {actual}",
                    case["name"]
                ));
            }
        }
    }
    None
}

#[test]
fn recorded_cases_differ_only_where_ocm_has_a_quirk() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/cases/placement");
    let Ok(files) = std::fs::read_dir(&folder) else {
        eprintln!("SKIPPED: there are no recorded cases in {}", folder.display());
        return;
    };
    let cases =
        files.map(|file| serde_json::from_slice::<Value>(&std::fs::read(file.unwrap().path()).unwrap()).unwrap());
    let cases: Vec<_> = cases.filter(|case| !case["name"].as_str().unwrap().starts_with("quirk-")).collect();
    let differences: Vec<_> = cases.iter().filter_map(first_difference).collect();
    assert!(!cases.is_empty() && differences.is_empty(), "{}", differences.join("\n"));
}
