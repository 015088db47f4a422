//! The status, as a merge patch in the shape that the installed CRD accepts.

use kubewright_sdk::ConditionStatus;
use kubewright_sdk::prelude::*;

use super::outlook::{Outlook, warnings};
use crate::api::shape::Shape;
use crate::api::status::{CORDONED, Entry, READY};
use crate::outcome::{Outcome, State};
use crate::pass::Pass;
use crate::problem::Problem;

/// Keeps a resource well under etcd's limit. Replicas past it are still found by their label.
const MAX_LIST_BYTES: usize = 700_000;
const PROBLEMS_NAMED: usize = 10;
const MAX_PROBLEM_LENGTH: usize = 700;

pub fn full(outcome: &Outcome, pass: &Pass, outlook: Outlook) -> Value {
    let mut entries: Vec<_> = outcome.items.values().filter_map(|item| outlook.entry(item, pass.now)).collect();
    entries.extend(outcome.unchecked.iter().cloned());
    if pass.shape == Shape::Capsule12 {
        entries.retain(Entry::claims_object);
    }
    let size = entries.len();
    let mut status = Value::from_iter([("processedItems", list(entries, pass.shape))]);
    if pass.owner.is_global() {
        let selected = pass.tenancy.tenants.keys().filter(|_| !pass.spec().resources.is_empty());
        status["selectedTenants"] = selected.cloned().collect();
    }
    if pass.shape != Shape::Capsule12 {
        summarise(&mut status, pass, size, readiness(outcome, outlook));
    }
    status
}

/// Keeps the list of items. Under v0.12's CRD there is nothing else to write.
pub fn paused(pass: &Pass, obstacle: Option<Problem>) -> Option<Value> {
    let last = &pass.resource.status;
    let ready = match (obstacle, last.conditions.get(READY)) {
        (Some(problem), _) => Condition::new(READY, false, "Failed", problem.message),
        (None, Some(ready)) => ready.clone(),
        (None, None) => {
            Condition::new(READY, ConditionStatus::Unknown, "Reconciling", "cordoned before anything was written")
        }
    };
    let mut status = json!({});
    summarise(&mut status, pass, last.size.unwrap_or(last.processed_items.len()), ready);
    (pass.shape != Shape::Capsule12).then_some(status)
}

/// If not all entries fit, those that are not in place go in first.
fn list(mut entries: Vec<Entry>, shape: Shape) -> Vec<Value> {
    entries.sort_by_key(|entry| entry.status.as_ref().is_some_and(|status| status.status == ConditionStatus::True));
    let mut bytes = 0;
    entries.retain(|entry| {
        bytes += entry_size(entry, shape);
        bytes <= MAX_LIST_BYTES
    });
    entries.sort_by(|left, right| order(left).cmp(&order(right)));
    entries.into_iter().map(|entry| in_shape(entry, shape)).collect()
}

fn in_shape(entry: Entry, shape: Shape) -> Value {
    match shape {
        Shape::Capsule12 => {
            let Entry { api_version, kind, namespace, name, .. } = entry;
            Value::from_iter([("apiVersion", api_version), ("kind", kind), ("name", name), ("namespace", namespace)])
        }
        Shape::Capsule14 => json!(Entry { api_version: String::new(), uid: String::new(), ..entry }),
        Shape::Ours => json!(entry),
    }
}

fn order(entry: &Entry) -> [&str; 4] {
    [&entry.kind, &entry.api_version, &entry.namespace, &entry.name]
}

/// An upper bound that does not depend on the UID or the time, so the same entries fit every time.
fn entry_size(entry: &Entry, shape: Shape) -> usize {
    let names: usize = order(entry).iter().map(|text| text.len()).sum();
    let message = entry.status.as_ref().map_or(0, |status| status.message.len());
    match shape {
        Shape::Capsule12 => 60 + names,
        _ => 260 + names + entry.api_version.len() + entry.tenant.len() + entry.origin.len() + message,
    }
}

fn readiness(outcome: &Outcome, outlook: Outlook) -> Condition {
    let (problems, warnings) = (outlook.problems(outcome), warnings(outcome));
    let waiting = outcome.items.values().find_map(|item| match item.state {
        State::Waiting(cause) => Some(format!("{}: {cause}", item.target)),
        _ => None,
    });
    let (status, reason, headline) = match waiting {
        _ if !problems.is_empty() => (ConditionStatus::False, "Failed", None),
        Some(waiting) => (ConditionStatus::Unknown, "Reconciling", Some(waiting)),
        None => (ConditionStatus::True, "Succeeded", Some("all items are in place".into())),
    };
    let named = problems.iter().chain(&warnings).take(PROBLEMS_NAMED);
    let named = named.map(|problem| problem.message.chars().take(MAX_PROBLEM_LENGTH).collect());
    let more = (problems.len() + warnings.len()).saturating_sub(PROBLEMS_NAMED);
    let parts: Vec<String> =
        headline.into_iter().chain(named).chain((more > 0).then(|| format!("and {more} more"))).collect();
    Condition::new(READY, status, reason, parts.join("; "))
}

fn summarise(status: &mut Value, pass: &Pass, size: usize, ready: Condition) {
    let generation = pass.resource.metadata.generation;
    let cordoned = match pass.spec().cordoned {
        true => Condition::new(CORDONED, true, "Cordoned", "nothing is written or pruned"),
        false => Condition::new(CORDONED, false, "Active", "replication is running"),
    };
    let mut conditions = pass.resource.status.conditions.clone();
    conditions.set(ready.observed(generation), pass.now);
    conditions.set(cordoned.observed(generation), pass.now);
    status["conditions"] = json!(conditions);
    status["size"] = size.into();
    status["observedGeneration"] = generation.into();
    status["serviceAccount"] = json!(pass.account);
}
