//! The workload's PodDisruptionBudget. A pod under two budgets cannot be evicted at all, so ours gives way.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use kubewright_sdk::name::shorten;
use kubewright_sdk::prelude::*;
use kubewright_sdk::{IntOrString, OwnerReference, Path, merge_patch_between};

use super::{Pass, Workload, WorkloadKind};
use crate::kinds::{BUDGET, POD};
use crate::report::Reason;
use crate::tier::{Tier, pods_required};
use crate::whole::whole;
use crate::{FIELD_MANAGER, marks};

const NAME_BYTES: usize = 253;

/// What a pass has read of budgets so far.
#[derive(Default)]
pub struct Found {
    /// The one that has the name of ours, if there is one.
    namesake: Option<Option<Rc<Budget>>>,
    rivals: Option<Vec<Spec>>,
}

#[derive(Deserialize)]
struct Budget {
    metadata: BudgetMetadata,
    #[serde(default, deserialize_with = "whole")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BudgetMetadata {
    name: String,
    labels: Labels,
    #[serde(deserialize_with = "whole")]
    owner_references: Vec<OwnerReference>,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    /// Absent, it matches no pod; empty, every pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_available: Option<IntOrString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unhealthy_pod_eviction_policy: Option<String>,
}

impl Spec {
    /// What the Tier asks for, if it asks for a valid budget and the workload has a selector.
    pub fn wanted(tier: &Tier, workload: &Workload) -> Option<Self> {
        Some(Self {
            selector: Some(workload.spec.selector.clone()?),
            min_available: Some(tier.min_available().ok()??.clone()),
            max_unavailable: None,
            // Otherwise crash-looping pods block a drain.
            unhealthy_pod_eviction_policy: Some("AlwaysAllow".to_owned()),
        })
    }
}

impl Budget {
    /// Whether one that has our name is ours. If we have written it, losing the label or the owner is only drift.
    fn belongs_to(&self, workload: &Workload) -> bool {
        let labelled = self.metadata.labels.contains_key(marks::APPLIED_TIER);
        let owned = self.metadata.owner_references.iter().any(|owner| owner.uid == workload.metadata.uid);
        let written = self.metadata.managed_fields.iter().any(|entry| entry.manager == FIELD_MANAGER);
        (labelled && owned) || (written && (labelled || owned))
    }
}

pub fn maintain(tier: &Tier, pass: &mut Pass) -> Result<()> {
    let workload = pass.workload;
    let (target, existing) = read(pass)?;
    let ours = existing.as_deref().filter(|budget| budget.belongs_to(workload));
    let in_effect = match Spec::wanted(tier, workload) {
        None if tier.min_available().is_err() => ours.and_then(|budget| budget.spec.min_available.clone()),
        None => return remove(pass),
        Some(_) if (existing.is_some() && ours.is_none()) || !rivals(pass)?.is_empty() => {
            pass.reasons.insert(Reason::ForeignBudget);
            return remove(pass);
        }
        Some(wanted) => {
            if let Some(write) = repair(target, ours, tier, &wanted, workload) {
                pass.write(write);
            }
            wanted.min_available
        }
    };
    let replicas = workload.replicas();
    let required = in_effect.and_then(|min_available| pods_required(&min_available, replicas));
    if replicas > 0 && required.is_some_and(|required| required >= replicas.into()) {
        pass.reasons.insert(Reason::BudgetAllowsNoEviction);
    }
    Ok(())
}

pub fn remove(pass: &mut Pass) -> Result<()> {
    let (target, existing) = read(pass)?;
    if existing.is_some_and(|budget| budget.belongs_to(pass.workload)) {
        pass.write(Write::delete(target));
    }
    Ok(())
}

/// The budgets that the workload's pods are under once this pass has ended.
pub fn in_effect(tier: &Tier, pass: &mut Pass) -> Result<Vec<Spec>> {
    let mut budgets = rivals(pass)?.to_vec();
    match read(pass)?.1 {
        Some(namesake) if !namesake.belongs_to(pass.workload) => {}
        Some(ours) if tier.min_available().is_err() => budgets.push(ours.spec.clone()),
        _ if budgets.is_empty() => budgets.extend(Spec::wanted(tier, pass.workload)),
        _ => {}
    }
    Ok(budgets)
}

fn name_for(workload: &ObjectRef) -> String {
    shorten(&format!("tier-{}-{}", workload.kind.kind.to_lowercase(), workload.key.name), NAME_BYTES)
}

fn read(pass: &mut Pass) -> Result<(ObjectRef, Option<Rc<Budget>>), ReadError> {
    let key = pass.workload.at.key.sibling(name_for(&pass.workload.at));
    if pass.budgets.namesake.is_none() {
        pass.budgets.namesake = Some(pass.targets(&BUDGET).at(&key).get()?.map(Rc::new));
    }
    Ok((BUDGET.at(key), pass.budgets.namesake.clone().flatten()))
}

fn repair(
    target: ObjectRef,
    existing: Option<&Budget>,
    tier: &Tier,
    wanted: &Spec,
    workload: &Workload,
) -> Option<Write> {
    let view = |(tier, owners, spec): (Option<&str>, &[OwnerReference], &Spec)| {
        let labels = json!({marks::APPLIED_TIER: tier});
        json!({"metadata": {"labels": labels, "ownerReferences": owners}, "spec": spec})
    };
    let owner = OwnerReference::new(&workload.at.kind, &workload.at.key.name, &workload.metadata.uid);
    let owners = [OwnerReference { controller: true, ..owner }];
    let wanted = (Some(tier.name()), &owners[..], wanted);
    let Some(Budget { metadata, spec }) = existing else { return Some(Write::create(target, view(wanted))) };
    let found = (metadata.labels.get(marks::APPLIED_TIER).map(String::as_str), &metadata.owner_references[..], spec);
    (found != wanted).then(|| Write::merge_patch(target, merge_patch_between(&view(found), &view(wanted))))
}

/// The distinct labels of the pods that a selector matches.
pub fn labels_of_pods(selector: &LabelSelector, pass: &Pass) -> Result<BTreeSet<Labels>> {
    #[derive(Deserialize)]
    struct Pod {
        #[serde(default)]
        metadata: Labelled,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Labelled {
        labels: Labels,
    }

    let pods = pass.cluster.query(&POD).in_namespace(pass.workload.namespace()).matching(selector.compile()?);
    let pods: Vec<Pod> = pods.list()?;
    Ok(pods.into_iter().map(|pod| pod.metadata.labels).collect())
}

/// The budgets that ours must give way to: those that match the template, or a pod that ours would match.
fn rivals<'a>(pass: &'a mut Pass) -> Result<&'a [Spec]> {
    if pass.budgets.rivals.is_none() {
        pass.budgets.rivals = Some(find_rivals(pass)?);
    }
    Ok(pass.budgets.rivals.as_deref().unwrap_or_default())
}

fn find_rivals(pass: &mut Pass) -> Result<Vec<Spec>> {
    let workload = pass.workload;
    let Some(selector) = &workload.spec.selector else { return Ok(Vec::new()) };
    let mut covered = labels_of_pods(selector, pass)?;
    covered.insert(workload.spec.template.metadata.labels.clone());

    let mut rivals = Vec::new();
    for budget in candidates(&covered, pass)?.into_values() {
        let selector = budget.spec.selector.as_ref().and_then(|selector| selector.compile().ok());
        let overlaps = selector.is_some_and(|selector| covered.iter().any(|labels| selector.matches(labels)));
        let is_ours = budget.metadata.name == name_for(&workload.at) && budget.belongs_to(workload);
        if overlaps && !is_ours && !is_of_younger_workload(&budget, pass)? {
            rivals.push(budget.spec.clone());
        }
    }
    Ok(rivals)
}

/// The budgets that may match one of these sets of labels, by name. A namespace may hold a thousand of ours, so those
/// are looked up by their selectors' terms: listing them would wake every workload for each.
fn candidates(covered: &BTreeSet<Labels>, pass: &mut Pass) -> Result<BTreeMap<String, Rc<Budget>>, ReadError> {
    #[derive(Deserialize)]
    struct Named {
        metadata: Name,
    }
    #[derive(Deserialize)]
    struct Name {
        name: String,
    }

    let namesake = read(pass)?.1.filter(|budget| !budget.belongs_to(pass.workload));
    let nearby = || pass.targets(&BUDGET);
    let pairs: BTreeSet<_> = covered.iter().flatten().collect();
    let by_label = pairs
        .into_iter()
        .map(|(key, value)| nearby().where_field(Path::from("spec.selector.matchLabels").child(key), value));
    let by_operator = ["In", "NotIn", "Exists", "DoesNotExist"]
        .map(|operator| nearby().where_field("spec.selector.matchExpressions.operator", operator));
    let ours = name_for(&pass.workload.at);
    let mut found = BTreeMap::from_iter(namesake.map(|budget| (ours.clone(), budget)));
    for query in by_label.chain(by_operator).chain([nearby().matching(Selector::missing(marks::APPLIED_TIER))]) {
        // Most of these find nothing, or only our own, and names alone cost a fraction.
        if query.clone().list::<Named>()?.iter().any(|budget| budget.metadata.name != ours) {
            found.extend(
                query.list::<Budget>()?.into_iter().map(|budget| (budget.metadata.name.clone(), Rc::new(budget))),
            );
        }
    }
    Ok(found)
}

/// Between two budgets of ours, the older workload's stays.
fn is_of_younger_workload(budget: &Budget, pass: &Pass) -> Result<bool, ReadError> {
    let seniority = |workload: &Workload| {
        (workload.metadata.creation_timestamp, workload.at.key.name.clone(), workload.at.kind.clone())
    };
    for owner in &budget.metadata.owner_references {
        if let Some(kind) = WorkloadKind::ALL.into_iter().find(|kind| owner.is(&kind.kind()))
            && let Some(other) = Workload::read(kind, &pass.workload.at.key.sibling(&owner.name), pass.cluster)?
            && budget.metadata.name == name_for(&other.at)
            && budget.belongs_to(&other)
        {
            return Ok(seniority(&other) > seniority(pass.workload));
        }
    }
    Ok(false)
}
