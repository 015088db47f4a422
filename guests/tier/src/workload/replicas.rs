//! Shedding and restoring. The count and its record change in one patch, so no crash can part them.

use kubewright_sdk::prelude::*;
use kubewright_sdk::{OwnerReference, WriteId};

use super::object::ManagedFields;
use super::{PATIENCE, Pass, Workload};
use crate::nodes::{Outages, Shortage};
use crate::report::Reason;
use crate::tier::Tier;
use crate::{kinds, marks};

/// What the labels `baseline-replicas` and `applied-replicas` say, beside `spec.replicas`.
#[derive(Clone, Copy, PartialEq)]
enum Record {
    Absent,
    /// The workload is at the count that was applied.
    Intact {
        baseline: i32,
    },
    /// Someone else has scaled it since.
    Overtaken,
    Invalid,
}

impl Record {
    fn of(workload: &Workload) -> Self {
        let halves = [marks::BASELINE_REPLICAS, marks::APPLIED_REPLICAS];
        match halves.map(|key| workload.number(key)) {
            [Some(baseline), Some(applied)] if applied == workload.replicas() => Self::Intact { baseline },
            [Some(_), Some(_)] => Self::Overtaken,
            _ if halves.iter().all(|key| workload.label(key).is_none()) => Self::Absent,
            _ => Self::Invalid,
        }
    }
}

/// The replica count that a workload should have.
pub struct Scaling {
    record: Record,
    baseline: i32,
    pub target: i32,
    overrides: Option<i32>,
    /// Whether a Tier is in force, so that the nodes are the cause.
    follows_nodes: bool,
}

impl Scaling {
    /// Back at the baseline.
    pub fn released(workload: &Workload, overrides: Option<i32>) -> Self {
        let record = Record::of(workload);
        let baseline = if let Record::Intact { baseline } = record { baseline } else { workload.replicas() };
        Self { record, baseline, target: baseline, overrides, follows_nodes: false }
    }

    pub fn under(tier: &Tier, pass: &mut Pass) -> Result<Self> {
        let Pass { workload, cluster, .. } = *pass;
        let Self { record, baseline, .. } = Self::released(workload, None);
        let capacity = tier.capacity();
        // A workload that no outage could change is not woken by one, and leaves the time to those that shed.
        let is_immune = record == Record::Absent
            && workload.label(marks::OVERRIDES).is_none()
            && capacity.lowest_target(baseline) == baseline;
        let shortage = if is_immune { Shortage::default() } else { Shortage::read(cluster)? };
        let overrides =
            workload.number(marks::OVERRIDES).unwrap_or(0).saturating_add((record == Record::Overtaken).into());
        let overrides = if shortage.nodes > 0 || shortage.unsure { overrides } else { 0 };

        let mut target = capacity.target(baseline, shortage);
        if shortage.unsure && matches!(record, Record::Intact { .. }) {
            // The count stays down, unless no state of the nodes could explain it under the Tier as it is now.
            target = target.min(workload.replicas().max(capacity.lowest_target(baseline)));
        }

        let autoscalers = pass.attempt(|_| Ok(Autoscaler::all_of(workload, cluster)?))?.unwrap_or_else(|| {
            // It may have one, so no more is shed.
            target = target.max(workload.replicas().min(baseline));
            Vec::new()
        });
        // An HPA undoes a partial shed, but stands still at 0. KEDA wakes a workload from 0 too.
        let empties = target == 0 && (capacity.empties(shortage) || (shortage.unsure && workload.replicas() == 0));
        let no_shed = [&tier.metadata.labels, &workload.metadata.labels].map(|it| marks::is_on(it, marks::NO_SHED));
        let exceptions = [
            (Reason::Overridden, overrides >= PATIENCE),
            (Reason::WouldDeleteVolumes, workload.deletes_volumes_when_scaled()),
            (Reason::AutoscalerOwned, autoscalers.iter().any(|autoscaler| !empties || autoscaler.is_kedas())),
            (Reason::OwnWorkload, cluster.host_workload().as_ref() == Some(&workload.at)),
            (Reason::NoShed, no_shed.contains(&true)),
        ];
        if target < baseline {
            for (reason, _) in exceptions.into_iter().filter(|(_, applies)| *applies) {
                pass.reasons.insert(reason);
                target = baseline;
            }
        }
        Ok(Self { record, baseline, target, overrides: (overrides > 0).then_some(overrides), follows_nodes: true })
    }

    /// Whether some replicas are shed, and some remain.
    pub fn is_partial(&self) -> bool {
        0 < self.target && self.target < self.baseline
    }

    /// Plans the patch, to run once the writes that rank the pods have ended.
    pub fn plan(&self, rankings: Vec<WriteId>, pass: &mut Pass) -> Result<()> {
        let workload = pass.workload;
        let (from, to, baseline) = (workload.replicas(), self.target, self.baseline);
        let while_shed = |count: i32| (to < baseline).then(|| count.to_string());
        let mut patch = workload.relabel([
            (marks::BASELINE_REPLICAS, while_shed(baseline)),
            (marks::APPLIED_REPLICAS, while_shed(to)),
            (marks::OVERRIDES, self.overrides.map(|count| count.to_string())),
        ]);
        if to != from {
            patch["spec"]["replicas"] = to.into();
        }
        let Some(write) = workload.patch(patch) else {
            // The claim would reorder `managedFields`, and causes another pass.
            if to == baseline && pass.claim.is_none() {
                pass.disown(ManagedFields::replicas_branch);
            }
            return Ok(());
        };
        let written = pass.write(write.priority(Priority::Urgent).after_end(rankings));

        let mut tell = |event: Event| pass.plan.event(event.after(written));
        if self.record == Record::Invalid {
            let message = format!("The record of shed replicas was damaged, so the baseline is now {baseline}");
            tell(Event::warning("InvalidRecord", "Scale", message));
        }
        if self.record == Record::Overtaken {
            let message = format!(
                "Someone else scaled to {baseline}, which is the new baseline. To run all of them now, set the label \
                 {}=true",
                marks::NO_SHED
            );
            tell(Event::normal("BaselineChanged", "Scale", message));
        }
        if to != from {
            let cause =
                if self.follows_nodes { Outages::read(pass.cluster)?.describe() } else { "released".to_owned() };
            let message = format!("Scaled from {from} to {to} replicas, of a baseline of {baseline} ({cause})");
            tell(Event::normal(if to < from { "Shed" } else { "Restored" }, "Scale", message));
        }
        Ok(())
    }
}

#[derive(Deserialize)]
struct Autoscaler {
    #[serde(default)]
    metadata: Owners,
    spec: AutoscalerSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owners {
    owner_references: Vec<OwnerReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AutoscalerSpec {
    scale_target_ref: ScaleTarget,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaleTarget {
    api_version: String,
    kind: String,
}

impl Autoscaler {
    fn all_of(workload: &Workload, cluster: &Cluster) -> Result<Vec<Self>, ReadError> {
        let nearby = cluster.query(&kinds::AUTOSCALER).in_namespace(workload.namespace());
        let mut found: Vec<Self> = nearby.where_field("spec.scaleTargetRef.name", &workload.at.key.name).list()?;
        found.retain(|autoscaler| {
            let ScaleTarget { api_version, kind } = &autoscaler.spec.scale_target_ref;
            *kind == workload.at.kind.kind && (api_version.is_empty() || api_version.starts_with("apps/"))
        });
        Ok(found)
    }

    fn is_kedas(&self) -> bool {
        self.metadata.owner_references.iter().any(|owner| owner.is(&kinds::SCALED_OBJECT))
    }
}
