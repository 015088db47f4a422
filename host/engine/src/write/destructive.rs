//! Tells whether a write deletes an object or takes its replicas to zero.

use json_patch::PatchOperation;
use kubewright_model::contract::{Operation, Packed, Write};
use serde_json::{Value, json};

use super::patched;

/// `before` is the write's target. A patch whose result cannot be told is destructive if it may reach the replicas.
pub fn is_destructive(write: &Write<Packed>, before: &Value) -> bool {
    let replicas = &before["spec"]["replicas"];
    let operation = match (write.operation.unpack(), write.subresource.as_deref()) {
        (Ok(Operation::Delete), _) => return true,
        (Ok(Operation::Create(_)) | Err(_), _) | (_, Some("status")) => return false,
        _ if is_zero(replicas) => return false,
        (Ok(patch), _) => patch,
    };
    // A Scale has the count at `spec.replicas` wherever its object keeps it, and spells zero by leaving it out.
    let is_scale = write.subresource.as_deref() == Some("scale");
    let scale = json!({"spec": {"replicas": replicas.as_u64().unwrap_or(1)}});
    match (patched(&operation, if is_scale { &scale } else { before }), &operation) {
        (Some(after), _) => is_zero(&after["spec"]["replicas"]) || (is_scale && after["spec"]["replicas"].is_null()),
        (None, Operation::JsonPatch(steps)) => steps.iter().any(may_zero_replicas),
        (None, _) => false,
    }
}

fn is_zero(replicas: &Value) -> bool {
    replicas.as_f64() == Some(0.0)
}

fn may_zero_replicas(step: &PatchOperation) -> bool {
    match (step, step.path().as_str()) {
        (PatchOperation::Test(_), _) => false,
        (PatchOperation::Add(add), "/spec/replicas") => is_zero(&add.value),
        (PatchOperation::Replace(replace), "/spec/replicas") => is_zero(&replace.value),
        (_, path) => matches!(path, "" | "/spec" | "/spec/replicas"),
    }
}

#[cfg(test)]
mod tests {
    use kubewright_model::object::{Key, Kind, ObjectRef};

    use super::*;

    fn destroys(operation: Operation, subresource: Option<&str>, replicas: u32) -> bool {
        let target = ObjectRef { kind: Kind::new("apps/v1", "Deployment"), key: Key::new(Some("a"), "b") };
        let write = Write { subresource: subresource.map(Into::into), ..Write::new(target, operation) };
        is_destructive(&write.pack(), &json!({"spec": {"replicas": replicas, "minReadySeconds": 0}}))
    }

    fn steps(steps: Value) -> Operation {
        Operation::JsonPatch(serde_json::from_value(steps).unwrap())
    }

    #[test]
    fn every_spelling_of_zero_replicas_is_destructive_unless_they_are_zero_already() {
        let zero = json!({"spec": {"replicas": 0}});
        let set = json!({"op": "replace", "path": "/spec/replicas", "value": 0});
        for (operation, subresource) in [
            (Operation::Apply(zero.clone()), None),
            (Operation::MergePatch(json!({"spec": {"replicas": 0.0}})), None),
            (steps(json!([set])), None),
            (steps(json!([{"op": "copy", "from": "/spec/minReadySeconds", "path": "/spec/replicas"}])), None),
            (Operation::Apply(zero), Some("scale")),
            (Operation::MergePatch(json!({"spec": {"replicas": null}})), Some("scale")),
            (steps(json!([{"op": "remove", "path": "/spec/replicas"}])), Some("scale")),
            (steps(json!([{"op": "test", "path": "/kind", "value": "Scale"}, set])), Some("scale")),
        ] {
            assert!(destroys(operation.clone(), subresource, 3), "{operation:?}");
            assert!(!destroys(operation.clone(), subresource, 0), "{operation:?}");
        }
        assert!(destroys(Operation::Delete, None, 0));
    }

    #[test]
    fn other_changes_are_not() {
        assert!(!destroys(Operation::Apply(json!({"spec": {"replicas": 1}})), Some("scale"), 3));
        assert!(!destroys(Operation::MergePatch(json!({"spec": {"replicas": null}})), None, 3));
        assert!(!destroys(Operation::MergePatch(json!({"status": {"replicas": 0}})), Some("status"), 3));
        assert!(!destroys(steps(json!([{"op": "copy", "from": "/spec", "path": "/metadata/a"}])), None, 3));
    }
}
