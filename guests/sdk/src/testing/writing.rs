//! Carries out a plan on a fake cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::FakeCluster;
use super::store::Applied;
use crate::{FailedWrite, Operation, Plan, Write, WriteId};

/// What came of one write.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Outcome {
    /// It would have changed nothing, so the host would not have sent it.
    Unneeded,
    /// It changed its target.
    Written,
    /// It was refused.
    Failed(FailedWrite),
    /// A write that it waited for did not succeed.
    Skipped,
}

/// An HTTP status and its reason.
type Refusal = (u16, &'static str);

impl FakeCluster {
    /// Makes the writes of a plan, in order, and says what came of each. To see what a crash leaves behind, cut the
    /// plan's writes short first.
    pub fn apply(&mut self, plan: &Plan) -> Vec<Outcome> {
        let mut outcomes = Vec::new();
        for write in &plan.writes {
            let succeeded = |id: &WriteId| matches!(outcomes[id.0 as usize], Outcome::Unneeded | Outcome::Written);
            let outcome = match write.after.iter().all(succeeded).then(|| self.write(write)) {
                None => Outcome::Skipped,
                Some(Ok(outcome)) => outcome,
                Some(Err((code, reason))) => Outcome::Failed(FailedWrite {
                    target: write.target.clone(),
                    subresource: write.subresource.clone(),
                    code,
                    reason: reason.into(),
                    message: format!("{}: {reason}", write.target),
                }),
            };
            outcomes.push(outcome);
        }
        outcomes
    }

    fn write(&mut self, write: &Write) -> Result<Outcome, Refusal> {
        let (target, now) = (&write.target, self.now);
        let old = self.world.store.get(target).cloned();
        if write.operation == Operation::Delete && old.as_ref().is_none_or(is_deleting) {
            return Ok(Outcome::Unneeded);
        }
        if write.required_uid.as_ref().is_some_and(|uid| old.as_ref().is_none_or(|old| old["metadata"]["uid"] != *uid))
        {
            return Err((409, "Conflict"));
        }
        let mut applied = self.world().store.applied(target).cloned().unwrap_or_default();
        let new = written(write, old.as_ref(), &mut applied)?;
        let needed = new != old;
        if needed && let Some(refusal) = self.write_faults.iter().find_map(|fault| fault(write)) {
            return Err(refusal);
        }
        let store = &mut self.world().store;
        match new {
            Some(object) => store.put(target, object, now),
            None => store.delete(target, now),
        }
        if let Some(held) = store.applied(target) {
            *held = applied;
        }
        Ok(if needed { Outcome::Written } else { Outcome::Unneeded })
    }
}

fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The object after the write, or `None` for a delete.
fn written(write: &Write, old: Option<&Value>, applied: &mut Applied) -> Result<Option<Value>, Refusal> {
    let mut new = old.cloned().unwrap_or_else(|| json!({}));
    match (&write.operation, old) {
        (Operation::Delete, _) => return Ok(None),
        (Operation::Create(_), Some(_)) => {}
        (Operation::Create(body), None) => json_patch::merge(&mut new, body),
        (Operation::Apply(body), _) if old.is_some() || write.subresource.is_none() => {
            apply(&mut new, body, write, applied)?;
        }
        (Operation::MergePatch(patch), Some(_)) => json_patch::merge(&mut new, patch),
        (Operation::JsonPatch(patch), Some(_)) => {
            let patch: json_patch::Patch = serde_json::from_value(patch.clone()).map_err(|_| (400, "BadRequest"))?;
            json_patch::patch(&mut new, &patch).map_err(|_| (422, "Invalid"))?;
        }
        _ => return Err((404, "NotFound")),
    }
    let target = &write.target;
    let identity = json!({"apiVersion": target.kind.api_version, "kind": target.kind.kind, "metadata": target.key});
    json_patch::merge(&mut new, &identity);

    // Status is written through its subresource, and nothing else is.
    let old = old.cloned().unwrap_or_default();
    let (mut object, status) = if write.subresource.as_deref() == Some("status") { (old, new) } else { (new, old) };
    json_patch::merge(&mut object, &json!({"status": null}));
    if let Some(status) = status.get("status") {
        object["status"] = status.clone();
    }
    Ok(Some(object))
}

/// Sets the fields of `body`, and removes those that only this manager's last apply had.
fn apply(object: &mut Value, body: &Value, write: &Write, applied: &mut Applied) -> Result<(), Refusal> {
    let manager = format!("{:?} {:?}", write.field_manager, write.subresource);
    let mut wanted = BTreeMap::new();
    collect_leaves(body, &mut Vec::new(), &mut wanted);
    let last = applied.remove(&manager).unwrap_or_default();
    for (path, value) in &wanted {
        let current = path.iter().fold(&*object, |parent, field| &parent[field]);
        for theirs in applied.values_mut().filter(|_| current != value) {
            if theirs.remove(path).as_ref() == Some(current) && !write.force {
                return Err((409, "Conflict"));
            }
        }
    }
    applied.insert(manager, wanted);
    for path in last.keys() {
        if !applied.values().flat_map(BTreeMap::keys).any(|held| held.starts_with(path)) {
            remove_leaf(object, path);
        }
    }
    json_patch::merge(object, body);
    Ok(())
}

fn collect_leaves(value: &Value, path: &mut Vec<String>, leaves: &mut BTreeMap<Vec<String>, Value>) {
    let Value::Object(fields) = value else {
        leaves.insert(path.clone(), value.clone());
        return;
    };
    for (field, value) in fields {
        path.push(field.clone());
        collect_leaves(value, path, leaves);
        path.pop();
    }
}

/// Also removes the parents that this leaves empty.
fn remove_leaf(value: &mut Value, path: &[String]) {
    let (Value::Object(fields), [field, rest @ ..]) = (value, path) else { return };
    let Some(child) = fields.get_mut(field) else { return };
    remove_leaf(child, rest);
    if rest.is_empty() || *child == json!({}) {
        fields.remove(field);
    }
}
