//! Deletion cost and tolerations, which go on live pods so that changing them restarts nothing.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::merge_patch_between;
use kubewright_sdk::prelude::*;

use super::object::Owner;
use super::{Pass, Workload};
use crate::constraints::NODE_DOWN_TAINTS;
use crate::report::Reason;
use crate::{kinds, marks};

const NO_EXECUTE: &str = "NoExecute";

/// What a pod should have. `None` puts back what it had.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub cost: Option<i32>,
    pub seconds: Option<i64>,
}

#[derive(Deserialize)]
pub struct Pod {
    metadata: PodMetadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodMetadata {
    name: String,
    deletion_timestamp: Option<Timestamp>,
    annotations: Labels,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    tolerations: Vec<Toleration>,
}

/// It has every field, because a patch replaces the whole list.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Toleration {
    #[serde(skip_serializing_if = "String::is_empty")]
    key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    effect: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    toleration_seconds: Value,
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
}

impl Toleration {
    /// Whether it matches a `NoExecute` taint that has no value.
    fn matches(&self, taint: &str) -> bool {
        let any_value = self.rest.get("operator").is_some_and(|operator| operator == "Exists");
        ["", taint].contains(&&*self.key)
            && ["", NO_EXECUTE].contains(&&*self.effect)
            && (any_value || self.rest.get("value").is_none_or(|value| value == ""))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    phase: String,
}

impl PodStatus {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase.as_str(), "Succeeded" | "Failed")
    }
}

/// The annotation `original`: what was replaced, by annotation or taint. Null stands for "not set".
type Originals = BTreeMap<String, Value>;

/// The workload's pods, by controller references, less those that are finished or terminating.
pub fn of(pass: &Pass) -> Result<Vec<Pod>, ReadError> {
    let workload = pass.workload;
    let owners =
        if workload.kind.has_replica_sets() { replica_sets(pass)? } else { vec![workload.metadata.uid.clone()] };
    let mut pods = Vec::new();
    for uid in &owners {
        let query = pass.targets(&kinds::POD).owned_by(uid);
        let found: Vec<Pod> =
            query.only_keys("metadata.annotations", [marks::DELETION_COST, marks::ORIGINAL]).list()?;
        pods.extend(found.into_iter().filter(|pod| is_controlled_by(uid, &pod.metadata.owner_references)));
    }
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none() && !pod.status.is_finished());
    Ok(pods)
}

/// The UIDs of the workload's ReplicaSets.
fn replica_sets(Pass { workload, cluster, .. }: &Pass) -> Result<Vec<String>, ReadError> {
    #[derive(Deserialize)]
    struct ReplicaSet {
        metadata: SetMetadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct SetMetadata {
        uid: String,
        owner_references: Vec<Owner>,
    }

    let uid = &workload.metadata.uid;
    let sets: Vec<ReplicaSet> =
        cluster.query(&kinds::REPLICA_SET).in_namespace(workload.namespace()).owned_by(uid).list()?;
    let controlled = sets.into_iter().filter(|set| is_controlled_by(uid, &set.metadata.owner_references));
    Ok(controlled.map(|set| set.metadata.uid).collect())
}

fn is_controlled_by(uid: &str, owners: &[Owner]) -> bool {
    owners.iter().find(|owner| owner.controller).is_some_and(|owner| owner.uid == uid)
}

impl Pod {
    pub fn node(&self) -> &str {
        &self.spec.node_name
    }

    /// The patch that gives the pod this stamp, if it needs one.
    pub fn stamp(&self, workload: &Workload, stamp: Stamp, reasons: &mut BTreeSet<Reason>) -> Option<Write> {
        let saved = self.metadata.annotations.get(marks::ORIGINAL).and_then(|text| serde_json::from_str(text).ok());
        let mut originals: Originals = saved.unwrap_or_default();
        // Putting back what the server refuses would fail for ever, and keep the workload from leaving.
        originals.retain(|key, value| match key.as_str() {
            marks::DELETION_COST => value.is_null() || value.as_str().is_some_and(|cost| cost.parse::<i32>().is_ok()),
            taint => NODE_DOWN_TAINTS.contains(&taint) && (value.is_null() || value.is_i64()),
        });

        let mut cost = json!(self.metadata.annotations.get(marks::DELETION_COST));
        replace(&mut cost, stamp.cost.map(|cost| cost.to_string().into()), marks::DELETION_COST, &mut originals);

        let mut tolerations = self.spec.tolerations.clone();
        for taint in NODE_DOWN_TAINTS {
            if !set_seconds(&mut tolerations, taint, stamp.seconds, &mut originals) && stamp.seconds.is_some() {
                reasons.insert(Reason::ToleratesForever);
            }
        }

        let mut annotations = Labels::new();
        annotations.extend(cost.as_str().map(|cost| (marks::DELETION_COST.to_owned(), cost.to_owned())));
        if !originals.is_empty() {
            annotations.insert(marks::ORIGINAL.to_owned(), json!(originals).to_string());
        }
        (annotations != self.metadata.annotations || tolerations != self.spec.tolerations).then(|| {
            let [before, after] = [(&self.metadata.annotations, &self.spec.tolerations), (&annotations, &tolerations)]
                .map(|(marks, list)| json!({"metadata": {"annotations": marks}, "spec": {"tolerations": list}}));
            Write::merge_patch(
                kinds::POD.at(workload.at.key.sibling(&self.metadata.name)),
                merge_patch_between(&before, &after),
            )
        })
    }
}

/// Sets a value and saves the first one that it replaces, or, with nothing wanted, puts that one back.
fn replace(value: &mut Value, wanted: Option<Value>, key: &str, originals: &mut Originals) {
    match wanted {
        Some(wanted) if wanted != *value => {
            let replaced = std::mem::replace(value, wanted);
            originals.entry(key.to_owned()).or_insert(replaced);
        }
        Some(_) => {}
        None => {
            if let Some(original) = originals.remove(key) {
                *value = original;
            }
        }
    }
}

/// Edits the first toleration that matches, since Kubernetes heeds no other. False if that one covers more than this
/// taint, and is left alone.
fn set_seconds(tolerations: &mut Vec<Toleration>, taint: &str, wanted: Option<i64>, originals: &mut Originals) -> bool {
    match (tolerations.iter_mut().find(|toleration| toleration.matches(taint)), wanted) {
        (Some(first), _) if first.key.is_empty() || first.effect.is_empty() => return false,
        (Some(first), _) => replace(&mut first.toleration_seconds, wanted.map(Value::from), taint, originals),
        (None, Some(seconds)) => {
            tolerations.push(Toleration {
                key: taint.to_owned(),
                effect: NO_EXECUTE.to_owned(),
                toleration_seconds: seconds.into(),
                rest: [("operator".to_owned(), "Exists".into())].into_iter().collect(),
            });
            // A live pod's toleration cannot be removed. Tolerating for 0 s is the same as having none.
            originals.insert(taint.to_owned(), 0.into());
        }
        (None, None) => {}
    }
    true
}
