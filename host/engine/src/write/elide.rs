//! Tells whether a write would change anything. When in doubt, it would.

use json_patch::PatchOperation;
use kubewright_model::contract::{Operation, Packed, Write};
use kubewright_model::core_kinds::holds_plain_data;
use kubewright_model::object::{Object, Path};
use serde_json::{Map, Value};

use super::body::is_empty;
use super::ownership::holds_exactly;
use super::stamp::Changes;
use super::{Step, drift};

/// How a normalised write stands to its target.
#[derive(Default)]
pub struct Judgement {
    pub is_unneeded: bool,
    /// For a stamped apply: how the target differs from its body, unless it is stamped for another, or another
    /// manager has taken a field.
    pub found: Option<Changes>,
    /// For a stamped apply: the changes that the server is expected to make, which its stamp is to record.
    pub expected: Changes,
}

/// `known` is what this process has seen the server make of the same write. It outweighs the target's stamp, which
/// anyone who may edit the target can forge.
pub fn judge(Step { write, stamp, .. }: &Step, live: Option<&Object>, known: Option<Changes>) -> Judgement {
    let unneeded_if = |is_unneeded| Judgement { is_unneeded, found: None, expected: known.unwrap_or_default() };
    let live = match (&write.operation, live) {
        (Packed::Create(_), _) => return unneeded_if(live.is_some()),
        (Packed::Delete, _) => return unneeded_if(live.is_none_or(|live| live.deleting)),
        (_, None) => return unneeded_if(false),
        (_, Some(live)) => live,
    };
    let recorded = match stamp.as_ref().map(|stamp| stamp.read(live)) {
        Some((false, recorded)) => return Judgement { expected: known.unwrap_or(recorded), ..unneeded_if(false) },
        stamp => stamp.map(|(_, recorded)| recorded),
    };
    let judged = write.operation.unpack().and_then(|operation| {
        let live = match operation {
            Operation::Apply(body) => return Ok(judge_apply(write, body, &live.to_value()?, recorded, known)),
            Operation::MergePatch(ref patch) => live.projected(reach_of(patch))?,
            _ => live.to_value()?,
        };
        Ok(unneeded_if(patched(&operation, &live).is_some_and(|after| stores_the_same(after, live))))
    });
    judged.unwrap_or_default()
}

/// Whether the server may store an apply otherwise than it is sent. An empty one withdraws the manager's fields, the
/// stamp among them.
pub fn needs_stamp(write: &Write) -> bool {
    let Operation::Apply(Value::Object(body)) = &write.operation else { return false };
    write.subresource.is_none() && !holds_plain_data(&write.target.kind) && body.iter().any(is_claim)
}

/// `recorded` is what the target's stamp says of this body, if the write has a stamp.
fn judge_apply(
    write: &Write<Packed>,
    body: Value,
    live: &Value,
    recorded: Option<Changes>,
    known: Option<Changes>,
) -> Judgement {
    let (owned, desired) = (write.owned_in(live), Value::Object(claims(body)));
    let Some(recorded) = recorded else {
        let is_unneeded = owned.map_or(is_empty(&desired), |owned| holds_exactly(owned, &desired, live));
        return Judgement { is_unneeded, ..Judgement::default() };
    };
    let expected = known.unwrap_or(recorded);
    let found = owned.and_then(|owned| drift::changes(&write.target.kind, owned, &desired, live));
    let is_unneeded = found.is_some_and(|found| found.is_empty() || (found == expected && found == recorded));
    Judgement { is_unneeded, found, expected }
}

/// Fields that hold all that a merge patch can change.
fn reach_of(patch: &Value) -> Vec<Path> {
    let mut paths = vec![Path::new(&["metadata", "name"])];
    for (key, value) in patch.as_object().into_iter().flatten() {
        match value.as_object().filter(|fields| !fields.is_empty()) {
            Some(fields) => paths.extend(fields.keys().map(|field| Path::new(&[key, field]))),
            None => paths.push(Path::new(&[key])),
        }
    }
    paths
}

/// The object after a patch, unless that fails. An apply is taken for a merge patch.
pub fn patched(operation: &Operation, before: &Value) -> Option<Value> {
    let mut after = before.clone();
    match operation {
        Operation::Apply(patch) | Operation::MergePatch(patch) => json_patch::merge(&mut after, patch),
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
fn claims(body: Value) -> Map<String, Value> {
    let Value::Object(mut desired) = body else { return Map::new() };
    desired.retain(|key, value| is_claim((key, value)));
    if let Some(Value::Object(metadata)) = desired.get_mut("metadata") {
        metadata.retain(|key, _| !names_the_target(key));
    }
    desired
}

fn is_claim((key, value): (&String, &Value)) -> bool {
    match (key.as_str(), value) {
        ("apiVersion" | "kind", _) => false,
        ("metadata", Value::Object(metadata)) => !metadata.keys().all(|key| names_the_target(key)),
        _ => true,
    }
}

fn names_the_target(metadata_key: &str) -> bool {
    matches!(metadata_key, "name" | "namespace")
}

#[cfg(test)]
mod tests {
    use kubewright_model::cluster::ApiError;
    use kubewright_model::object::{Key, Kind, ObjectRef, ServedKind};
    use serde_json::json;

    use super::*;
    use crate::write::normalise;

    fn write(kind: &str, operation: Operation) -> Step {
        let kind =
            ServedKind { kind: Kind::new("v1", kind), plural: String::new(), namespaced: false, subresources: vec![] };
        let mut write = Write::new(ObjectRef { kind: kind.kind.clone(), key: Key::new(None, "a") }, operation);
        write.field_manager = Some("m".into());
        normalise(&kind, &mut write);
        Step::new(write, Err(ApiError::too_large()))
    }

    fn is_needed(step: &Step, mut live: Value, owned: Value) -> bool {
        live["metadata"]["name"] = json!("a");
        live["metadata"]["managedFields"] = json!([{"manager": "m", "operation": "Apply", "fieldsV1": owned}]);
        !judge(step, Some(&Object::from_value(&step.write.target.kind, &live).unwrap()), None).is_unneeded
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
        let apply = write(
            "Service",
            Operation::Apply(json!({"spec": {"hard": {"cpu": 0.5}, "ports": [{"port": 80}], "env": []}})),
        );
        assert!(!judge(&apply, None, None).is_unneeded);
        let Packed::Apply(body) = &apply.write.operation else { panic!("an apply is sent as one") };
        let stamped = apply.stamp.as_ref().unwrap().added_to(body, Changes::default()).unwrap();
        let mut live: Value = serde_json::from_str(&stamped).unwrap();
        assert_eq!(live["metadata"]["annotations"]["applied.kubewright.dev/m"].as_str().map(str::len), Some(32));
        live["spec"] = json!({"hard": {"cpu": "500m"}, "ports": [{"port": 80, "protocol": "TCP"}]});
        let mut owned = json!({
            "f:metadata": {"f:annotations": {"f:applied.kubewright.dev/m": {}}},
            "f:spec": {"f:hard": {"f:cpu": {}}, "f:ports": {r#"k:{"port":80,"protocol":"TCP"}"#: {".": {}, "f:port": {}}}},
        });
        assert!(!is_needed(&apply, live.clone(), owned.clone()));
        assert!(is_needed(
            &write("Service", Operation::Apply(json!({"spec": {"hard": {"cpu": 0.5}}}))),
            live.clone(),
            owned.clone()
        ));
        owned["f:spec"].as_object_mut().unwrap().remove("f:hard");
        assert!(is_needed(&apply, live, owned));
    }

    #[test]
    fn a_patch_that_removes_what_is_not_there_is_unneeded() {
        let removal = write("Pod", Operation::MergePatch(json!({"metadata": {"labels": {"a": null}}})));
        assert!(!is_needed(&removal, json!({}), json!({})));
        assert!(is_needed(&removal, json!({"metadata": {"labels": {"a": "b"}}}), json!({})));
    }

    #[test]
    fn a_merge_patch_is_judged_on_its_fields_as_it_would_be_on_the_whole_object() {
        fn any(random: &mut fastrand::Rng, depth: usize) -> Value {
            match random.u8(..if depth == 0 { 2 } else { 7 }) {
                0 => Value::Null,
                1 => json!(1),
                2 => json!([any(random, depth - 1)]),
                _ => (0..random.usize(..3)).map(|key| (key.to_string(), any(random, depth - 1))).collect(),
            }
        }
        let (mut random, mut verdicts) = (fastrand::Rng::with_seed(1), [0, 0]);
        for _ in 0..3000 {
            let [patch, live] = [(); 2].map(|()| json!({"metadata": {"name": "a"}, "spec": any(&mut random, 3)}));
            let (patch, live) =
                (Operation::MergePatch(patch), Object::from_value(&Kind::new("v1", "Pod"), &live).unwrap());
            let whole = live.to_value().unwrap();
            let changes = patched(&patch, &whole) != Some(whole);
            assert_eq!(
                !judge(&write("Pod", patch.clone()), Some(&live), None).is_unneeded,
                changes,
                "{patch:?} {}",
                live.json()
            );
            verdicts[usize::from(changes)] += 1;
        }
        assert!(verdicts.iter().all(|count| *count > 100), "{verdicts:?}");
    }

    #[test]
    fn a_patch_that_copies_is_not_run_in_the_host() {
        let copy = serde_json::from_value(json!([{"op": "copy", "from": "/a", "path": "/a/b"}])).unwrap();
        assert_eq!(patched(&Operation::JsonPatch(copy), &json!({"a": {}})), None);
    }
}
