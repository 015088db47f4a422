//! The autoscalers that target a workload.

use kubewright_sdk::OwnerReference;
use kubewright_sdk::prelude::*;

use super::Workload;
use crate::kinds::{AUTOSCALER, DEPLOYMENT, SCALED_OBJECT};
use crate::whole::whole;

#[derive(Clone, Copy, PartialEq)]
pub enum Autoscaler {
    /// It undoes a partial shed, but stands still at 0 replicas.
    Horizontal,
    /// It wakes a workload from 0 too.
    Keda,
}

#[derive(Deserialize)]
struct Scaler {
    #[serde(default)]
    metadata: Owners,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owners {
    #[serde(deserialize_with = "whole")]
    owner_references: Vec<OwnerReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "whole")]
    scale_target_ref: Target,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    api_version: String,
    kind: String,
}

impl Autoscaler {
    pub fn of(workload: &Workload, cluster: &Cluster) -> Result<Option<Self>, ReadError> {
        // A paused ScaledObject has no HPA.
        if !targeting(workload, &SCALED_OBJECT, cluster)?.is_empty() {
            return Ok(Some(Self::Keda));
        }
        let horizontal = targeting(workload, &AUTOSCALER, cluster)?;
        let mut owners = horizontal.iter().flat_map(|scaler| &scaler.metadata.owner_references);
        if owners.any(|owner| owner.is(&SCALED_OBJECT)) {
            return Ok(Some(Self::Keda));
        }
        Ok((!horizontal.is_empty()).then_some(Self::Horizontal))
    }
}

fn targeting(workload: &Workload, kind: &Kind, cluster: &Cluster) -> Result<Vec<Scaler>, ReadError> {
    let nearby = cluster.query(kind).in_namespace(workload.namespace()).if_served();
    let mut found: Vec<Scaler> = nearby.where_field("spec.scaleTargetRef.name", &workload.at.key.name).list()?;
    found.retain(|scaler| {
        let Target { api_version, kind } = &scaler.spec.scale_target_ref;
        // KEDA's default.
        let kind = if kind.is_empty() { DEPLOYMENT.kind } else { kind.as_str().into() };
        let group = api_version.split_once('/').map(|(group, _)| group);
        kind == workload.at.kind.kind && (api_version.is_empty() || group == Some(workload.at.kind.group()))
    });
    Ok(found)
}
