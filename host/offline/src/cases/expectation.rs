//! What a step of a case expects, and how an outcome falls short of it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use kubewright_model::cluster::Cluster;
use kubewright_model::object::{Key, Kind, ObjectRef};
use kubewright_model::text::printable;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::diff::{Diff, Mark};
use crate::plan::admission::Answer;
use crate::plan::result::{Event, PlanResult, identity};
use crate::server::SimulatedCluster;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expectation {
    /// A part of the denial and of each warning. Left out, the request is admitted with no warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    admission: Option<Answer>,
    /// Manifests with only the fields to check.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    absent: Vec<Value>,
    /// All of the step's Events, in any order, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    events: Option<Vec<Value>>,
    /// All series of the module's gauges, if given.
    #[serde(skip_serializing_if = "Option::is_none")]
    gauges: Option<BTreeMap<String, f64>>,
    /// A part of the text of each problem.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

impl Expectation {
    /// Expects just this outcome. Problems are not taken over, so that `--update` cannot bless a broken module.
    pub fn of(outcome: &PlanResult, old: Option<&Self>) -> Self {
        let (deleted, written): (Vec<_>, Vec<_>) = outcome.changes.iter().partition(|it| it.mark == Mark::Removed);
        let changed_fields = |change: &&crate::plan::result::Change| {
            let [before, after] = change.sides();
            let mut fields = merge_patch(&before, &after);
            json_patch::merge(&mut fields, &identity(&change.target));
            fields
        };
        let still_occurs = |text: &&String| outcome.problems.iter().any(|problem| problem.contains(*text));
        Self {
            admission: Some(outcome.admission.clone()).filter(|it| *it != Answer::default()),
            gauges: Some(outcome.gauges.clone()).filter(|it| !it.is_empty()),
            objects: written.iter().map(changed_fields).collect(),
            absent: deleted.iter().map(|change| identity(&change.target)).collect(),
            events: Some(outcome.events.iter().map(event_value).collect::<Vec<_>>()).filter(|it| !it.is_empty()),
            errors: old.iter().flat_map(|old| &old.errors).filter(still_occurs).cloned().collect(),
        }
    }

    pub fn has_only_errors(&self) -> bool {
        let Self { admission, objects, absent, events, gauges, errors: _ } = self;
        admission.is_none() && objects.is_empty() && absent.is_empty() && events.is_none() && gauges.is_none()
    }

    /// Each way in which the outcome differs, as coloured text.
    pub async fn check(&self, outcome: &PlanResult, cluster: &SimulatedCluster) -> Result<Vec<String>> {
        let (mut faults, mut listed) = (Vec::new(), Vec::new());
        let wanted = self.objects.iter().map(|object| (object, true));
        for (expected, should_exist) in wanted.chain(self.absent.iter().map(|object| (object, false))) {
            let target = target_of(expected, cluster).context("expect")?;
            let actual = cluster.get(&*cluster.resolve(&target.kind)?, &target.key, None).await?;
            match actual {
                Some(actual) if should_exist => {
                    let diff = Diff::of_objects(&without_nulls(expected), &seen_as(&actual.to_value()?, expected));
                    faults.extend(
                        (!diff.is_empty()).then(|| format!("{target} differs (- expected, + actual):\n{diff}")),
                    );
                }
                Some(_) => faults.push(format!("{target} should not exist\n")),
                None if should_exist => faults.push(format!("{target} does not exist\n")),
                None => {}
            }
            listed.push(target);
        }
        for change in outcome.changes.iter().filter(|change| !listed.contains(&change.target)) {
            faults.push(match change.mark {
                Mark::Removed => format!("{} was deleted, and `expect` does not list it\n", change.target),
                _ => format!("{} was written, and `expect` does not list it:\n{}", change.target, change.diff()),
            });
        }
        faults.extend(self.check_admission(&outcome.admission));
        faults.extend(self.check_events(outcome));
        faults.extend(self.check_gauges(outcome));
        faults.extend(self.check_problems(&outcome.problems));
        Ok(faults)
    }

    fn check_admission(&self, actual: &Answer) -> Option<String> {
        let expected = self.admission.clone().unwrap_or_default();
        let have = |texts: &[String], parts: &[String]| {
            texts.len() == parts.len() && texts.iter().zip(parts).all(|(text, part)| text.contains(part))
        };
        let holds =
            have(actual.denied.as_slice(), expected.denied.as_slice()) && have(&actual.warnings, &expected.warnings);
        let diff = Diff::of_objects(&json!({"admission": expected}), &json!({"admission": actual}));
        (!holds).then(|| format!("the answer to the request differs (- expected, + actual):\n{diff}"))
    }

    fn check_gauges(&self, outcome: &PlanResult) -> Option<String> {
        let diff = Diff::of_objects(&json!({"gauges": self.gauges.as_ref()?}), &json!({"gauges": outcome.gauges}));
        (!diff.is_empty()).then(|| format!("the gauges differ (- expected, + actual):\n{diff}"))
    }

    fn check_events(&self, outcome: &PlanResult) -> Option<String> {
        let (mut missing, mut extra) = (Vec::new(), outcome.events.iter().map(event_value).collect::<Vec<_>>());
        for expected in self.events.as_ref()? {
            match extra.iter().position(|event| seen_as(event, expected) == *expected) {
                Some(index) => drop(extra.remove(index)),
                None => missing.push(expected),
            }
        }
        let diff = Diff::of_objects(&json!({"events": missing}), &json!({"events": extra}));
        (!diff.is_empty()).then(|| format!("the Events differ (- expected, + actual):\n{diff}"))
    }

    pub fn check_problems(&self, problems: &[String]) -> Vec<String> {
        let unexpected = problems.iter().filter(|problem| !self.errors.iter().any(|text| problem.contains(text)));
        let missing = self.errors.iter().filter(|text| !problems.iter().any(|problem| problem.contains(*text)));
        let missing = missing.map(|text| format!("no error contains {text:?}\n"));
        unexpected.map(|problem| printable(problem) + "\n").chain(missing).collect()
    }
}

/// The object that a manifest names.
pub fn target_of(manifest: &Value, cluster: &SimulatedCluster) -> Result<ObjectRef> {
    let kind = Kind::deserialize(manifest).context("an object needs apiVersion and kind")?;
    let Key { namespace, name } = Key::deserialize(&manifest["metadata"]).context("an object needs metadata.name")?;
    let namespace = cluster.resolve(&kind)?.namespaced.then(|| namespace.unwrap_or_else(|| super::NAMESPACE.into()));
    Ok(ObjectRef { kind, key: Key { namespace, name } })
}

fn event_value(event: &Event) -> Value {
    let mut value = json!(event);
    value["object"] = event.regarding.to_string().into();
    value
}

/// The part of `actual` that `expected` speaks of. An empty mapping speaks of all.
fn seen_as(actual: &Value, expected: &Value) -> Value {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) if !expected.is_empty() => {
            let present = |key| actual.get(key).filter(|value| !value.is_null());
            expected.iter().filter_map(|(key, field)| Some((key, seen_as(present(key)?, field)))).collect()
        }
        (Value::Array(actual), Value::Array(expected)) => {
            let pattern = |index| expected.get(index).unwrap_or(&Value::Null);
            actual.iter().enumerate().map(|(index, element)| seen_as(element, pattern(index))).collect()
        }
        _ => actual.clone(),
    }
}

fn without_nulls(value: &Value) -> Value {
    let mut value = value.clone();
    crate::server::drop_nulls(&mut value);
    value
}

/// The RFC 7386 patch from one value to another.
fn merge_patch(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return after.clone() };
    let changed = old.keys().chain(new.keys()).filter(|key| before[key] != after[key]);
    changed.map(|key| (key.clone(), merge_patch(&before[key], &after[key]))).collect::<Map<_, _>>().into()
}
