//! Letting go of fields. While the module manages the replica count or the class, the owner's next server-side apply
//! of another value fails on a conflict. Dropping them from an apply would reset them, so `managedFields` is edited.

use kubewright_sdk::prelude::*;

use super::Pass;
use crate::FIELD_MANAGER;

#[derive(Deserialize)]
struct Managed {
    metadata: Managers,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Managers {
    uid: String,
    managed_fields: Vec<ManagedFields>,
}

/// It has no time, which would change with every write of the status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    fields_v1: OwnedFields,
}

#[derive(Default, Deserialize)]
struct OwnedFields {
    #[serde(rename = "f:spec")]
    spec: Option<OwnedSpec>,
}

#[derive(Deserialize)]
struct OwnedSpec {
    #[serde(rename = "f:replicas")]
    replicas: Option<Branch>,
    #[serde(rename = "f:template", default)]
    template: OwnedTemplate,
}

#[derive(Default, Deserialize)]
struct OwnedTemplate {
    #[serde(rename = "f:metadata")]
    metadata: Option<Branch>,
    #[serde(rename = "f:spec")]
    spec: Option<Branch>,
}

/// Only whether it is there: reading the whole of every manager's would cost more than all else.
#[derive(Deserialize)]
struct Branch {
    #[serde(rename = ".")]
    _itself: Option<Value>,
}

/// Gives up the count and the class. The template's annotations stay ours: an apply removes a map that nobody owns.
pub fn release_contested(pass: &mut Pass) -> Result<()> {
    cut(pass, |spec| {
        if spec.template.metadata.is_none() {
            // An empty `f:spec` would claim all of `spec`.
            return vec!["f:spec"];
        }
        let contested = [(&spec.replicas, "f:spec/f:replicas"), (&spec.template.spec, "f:spec/f:template/f:spec")];
        contested.into_iter().filter(|(branch, _)| branch.is_some()).map(|(_, path)| path).collect()
    })
}

/// Gives up all of `spec`.
pub fn release_all(pass: &mut Pass) -> Result<()> {
    cut(pass, |_| vec!["f:spec"])
}

/// Any write may reorder the entries, so this must be the plan's first to the workload.
fn cut(pass: &mut Pass, branches: impl Fn(&OwnedSpec) -> Vec<&'static str>) -> Result<()> {
    let workload = pass.workload;
    let found: Option<Managed> = pass.targets(&workload.at.kind).at(&workload.at.key).get()?;
    let Some(Managed { metadata }) = found.filter(|it| it.metadata.uid == workload.metadata.uid) else { return Ok(()) };
    let mut steps = Vec::new();
    for (index, entry) in metadata.managed_fields.iter().enumerate() {
        for branch in entry.fields_v1.spec.iter().filter(|_| entry.manager == FIELD_MANAGER).flat_map(&branches) {
            steps.push(json!({"op": "remove", "path": format!("/metadata/managedFields/{index}/fieldsV1/{branch}")}));
        }
    }
    pass.plan.writes.extend((!steps.is_empty()).then(|| Write::json_patch(&workload.at, steps.into())));
    Ok(())
}
