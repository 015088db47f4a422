//! Tells whether a write would change anything. When in doubt, it would.

use json_patch::PatchOperation;
use serde_json::{Map, Value};

use super::body::{holds_plain_data, is_empty, stamp};
use super::ownership::{Rule, is_settled};
use crate::contract::{Operation, Write};
use crate::object::Object;

/// The operation to send for a normalised write, or `None` if `live` already is what it asks for.
pub fn needed(write: &Write, live: Option<&Object>) -> Option<Operation> {
    let value = || live?.to_value().ok();
    let unneeded = match &write.operation {
        Operation::Create(_) => live.is_some(),
        Operation::Delete => live.is_none_or(|live| live.deleting),
        Operation::MergePatch(_) | Operation::JsonPatch(_) => value()
            .is_some_and(|live| patched(&write.operation, &live).is_some_and(|after| stores_the_same(after, live))),
        Operation::Apply(body) => {
            let (mut body, manager) = (body.clone(), write.field_manager.as_deref().unwrap_or_default());
            // An empty apply withdraws the manager's fields, the stamp among them.
            let exact = write.subresource.is_some() || holds_plain_data(&write.target.kind) || claims(&body).is_empty();
            let stamp = (!exact).then(|| stamp(&mut body, manager));
            let applied = value().is_some_and(|live| is_applied(write, &body, stamp.as_deref(), &live));
            return (!applied).then_some(Operation::Apply(body));
        }
    };
    (!unneeded).then(|| write.operation.clone())
}

/// The object after a merge patch or a JSON patch, unless the patch fails or is of another sort.
pub fn patched(operation: &Operation, before: &Value) -> Option<Value> {
    let mut after = before.clone();
    match operation {
        Operation::MergePatch(patch) => json_patch::merge(&mut after, patch),
        Operation::JsonPatch(patch) if patch.iter().all(is_bounded) => {
            json_patch::patch_unsafe(&mut after, patch).ok()?;
        }
        _ => return None,
    }
    Some(after)
}

/// Other steps are left to the server: a few dozen copies could fill any memory, and moves or long paths could nest
/// a value until dropping it overflows the stack.
fn is_bounded(step: &PatchOperation) -> bool {
    !matches!(step, PatchOperation::Copy(_) | PatchOperation::Move(_)) && step.path().count() <= 64
}

/// The server drops empty labels, annotations, finalizers and owner references.
fn stores_the_same(mut left: Value, mut right: Value) -> bool {
    for metadata in [&mut left, &mut right].into_iter().filter_map(|it| it.get_mut("metadata")?.as_object_mut()) {
        metadata.retain(|_, value| !is_empty(value));
    }
    left == right
}

/// The part of a body that a manager can own.
fn claims(body: &Value) -> Map<String, Value> {
    let mut desired = body.as_object().cloned().unwrap_or_default();
    desired.retain(|key, _| key != "apiVersion" && key != "kind");
    if let Some(Value::Object(metadata)) = desired.get_mut("metadata") {
        metadata.retain(|key, _| key != "name" && key != "namespace");
    }
    desired.retain(|key, value| key != "metadata" || !is_empty(value));
    desired
}

fn is_applied(write: &Write, body: &Value, stamp: Option<&str>, live: &Value) -> bool {
    let is_ours = |entry: &&Value| {
        entry["operation"] == "Apply"
            && entry["manager"].as_str() == write.field_manager.as_deref()
            && entry["subresource"].as_str() == write.subresource.as_deref()
    };
    let entry = live["metadata"]["managedFields"].as_array().into_iter().flatten().find(is_ours);

    let desired = claims(body);
    let Some(entry) = entry else { return desired.is_empty() };

    let stamp_holds = |key: &str| live["metadata"]["annotations"][key] == body["metadata"]["annotations"][key];
    let rule = if stamp.is_some() { Rule::Owned } else { Rule::Exact };
    stamp.is_none_or(stamp_holds) && is_settled(rule, &entry["fieldsV1"], &Value::Object(desired), live)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::{Key, Kind, ObjectRef, ServedKind};
    use crate::write::normalise;

    fn write(kind: &str, operation: Operation) -> Write {
        let kind =
            ServedKind { kind: Kind::new("v1", kind), plural: String::new(), namespaced: false, subresources: vec![] };
        let mut write = Write::new(ObjectRef { kind: kind.kind.clone(), key: Key::new(None, "a") }, operation);
        write.field_manager = Some("m".into());
        normalise(&kind, &mut write);
        write
    }

    fn is_needed(write: &Write, mut live: Value, owned: Value) -> bool {
        live["metadata"]["name"] = json!("a");
        live["metadata"]["managedFields"] = json!([{"manager": "m", "operation": "Apply", "fieldsV1": owned}]);
        needed(write, Some(&Object::from_value(&write.target.kind, &live).unwrap())).is_some()
    }

    #[test]
    fn a_secret_is_compared_by_value_and_by_the_keys_owned() {
        let apply = write("Secret", Operation::Apply(json!({"stringData": {"k": "v"}})));
        let owned = json!({"f:data": {"f:k": {}}});
        assert!(!is_needed(&apply, json!({"data": {"k": "dg==", "theirs": ""}, "type": "Opaque"}), owned.clone()));
        assert!(is_needed(&apply, json!({"data": {"k": "eA=="}}), owned));
        let dropped = json!({"f:data": {"f:k": {}, "f:old": {}}});
        assert!(is_needed(&apply, json!({"data": {"k": "dg==", "old": ""}}), dropped));
    }

    #[test]
    fn other_kinds_are_settled_while_the_stamp_and_the_ownership_hold() {
        let apply =
            write("Service", Operation::Apply(json!({"spec": {"cpu": 0.5, "ports": [{"port": 80}], "env": []}})));
        let Some(Operation::Apply(mut live)) = needed(&apply, None) else { panic!("an absent object needs its apply") };
        assert_eq!(live["metadata"]["annotations"]["applied.kubewright.dev/m"].as_str().map(str::len), Some(32));
        live["spec"] = json!({"cpu": "500m", "ports": [{"port": 80, "protocol": "TCP"}]});
        let mut owned = json!({
            "f:metadata": {"f:annotations": {"f:applied.kubewright.dev/m": {}}},
            "f:spec": {"f:cpu": {}, "f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}},
        });
        assert!(!is_needed(&apply, live.clone(), owned.clone()));
        assert!(is_needed(
            &write("Service", Operation::Apply(json!({"spec": {"cpu": 0.5}}))),
            live.clone(),
            owned.clone()
        ));
        owned["f:spec"].as_object_mut().unwrap().remove("f:cpu");
        assert!(is_needed(&apply, live, owned));
    }

    #[test]
    fn a_patch_that_removes_what_is_not_there_is_unneeded() {
        let removal = write("Pod", Operation::MergePatch(json!({"metadata": {"labels": {"a": null}}})));
        assert!(!is_needed(&removal, json!({}), json!({})));
        assert!(is_needed(&removal, json!({"metadata": {"labels": {"a": "b"}}}), json!({})));
    }

    #[test]
    fn a_patch_that_copies_is_not_run_in_the_host() {
        let copy = serde_json::from_value(json!([{"op": "copy", "from": "/a", "path": "/a/b"}])).unwrap();
        assert_eq!(patched(&Operation::JsonPatch(copy), &json!({"a": {}})), None);
    }
}
