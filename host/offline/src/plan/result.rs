//! What the modules did to the simulated cluster, without the bookkeeping.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use kubewright_model::core_kinds::STAMP_PREFIX;
use kubewright_model::object::{Key, Kind, Object, ObjectRef};
use serde::Serialize;
use serde_json::{Value, json};

use super::admission::Answer;
use super::summary::changed_fields;
use crate::diff::{Diff, Mark};
use crate::server::{History, SimulatedCluster};

const BOOKKEEPING: [&str; 5] = ["managedFields", "resourceVersion", "generation", "creationTimestamp", "uid"];

pub struct PlanResult {
    /// By kind, namespace and name.
    pub changes: Vec<Change>,
    pub unchanged: usize,
    pub events: BTreeSet<Event>,
    /// Calls and writes that failed, and subjects that did not settle.
    pub problems: Vec<String>,
    /// The modules' own, by series.
    pub gauges: BTreeMap<String, f64>,
    /// To the request, if one was made.
    pub admission: Answer,
}

/// An object that was created, changed or deleted.
pub struct Change {
    pub target: ObjectRef,
    pub mark: Mark,
    /// What an edit changed, as the summary tells it.
    pub brief: String,
    /// Not as trees, which would be most of a large plan's memory.
    versions: [Option<Arc<Object>>; 2],
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Event {
    #[serde(skip)]
    pub regarding: ObjectRef,
    #[serde(rename = "type")]
    pub severity: String,
    pub reason: String,
    pub message: String,
}

impl PlanResult {
    pub fn of(cluster: &SimulatedCluster, problems: Vec<String>) -> Self {
        let events = cluster.events().iter().map(Event::from).collect();
        let (gauges, admission) = Default::default();
        let mut outcome = Self { changes: Vec::new(), unchanged: 0, events, problems, gauges, admission };
        for history in cluster.histories().into_iter().filter(|it| it.before.is_some() || it.after.is_some()) {
            match Change::of(history) {
                Some(change) => outcome.changes.push(change),
                None => outcome.unchanged += 1,
            }
        }
        outcome
    }
}

impl Change {
    fn of(History { target, before, after }: History) -> Option<Self> {
        let mark = match (&before, &after) {
            (Some(before), Some(after)) if before.is_version_of(after) => return None,
            (Some(_), Some(_)) => Mark::Changed,
            (Some(_), None) => Mark::Removed,
            (None, _) => Mark::Added,
        };
        let change = Self { target, mark, brief: String::new(), versions: [before, after] };
        if mark != Mark::Changed {
            return Some(change);
        }
        let [before, after] = change.sides();
        (before != after).then(|| Self { brief: changed_fields(&before, &after), ..change })
    }

    /// Before and after. Of an object that does not exist, or is nested too deeply to show, only the identity.
    pub fn sides(&self) -> [Value; 2] {
        let shown = |object: &Option<Arc<Object>>| content(&self.target, object.as_ref()?).ok();
        let mut sides = self.versions.each_ref().map(|it| shown(it).unwrap_or_else(|| identity(&self.target)));
        // It was deleted and made again, which must not pass for an edit.
        if let [Some(before), Some(after)] = &self.versions
            && before.uid != after.uid
        {
            sides[0]["metadata"]["uid"] = before.uid.as_str().into();
            sides[1]["metadata"]["uid"] = after.uid.as_str().into();
        }
        sides
    }

    pub fn diff(&self) -> Diff {
        let [before, after] = self.sides();
        Diff::of_objects(&before, &after)
    }
}

impl From<&Value> for Event {
    fn from(event: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let regarding = &event["regarding"];
        let kind = Kind::new(text(&regarding["apiVersion"]), text(&regarding["kind"]));
        let key = Key::new(regarding["namespace"].as_str().filter(|it| !it.is_empty()), &text(&regarding["name"]));
        Self {
            regarding: ObjectRef { kind, key },
            severity: text(&event["type"]),
            reason: text(&event["reason"]),
            message: text(&event["note"]),
        }
    }
}

/// The least manifest that names an object.
pub fn identity(ObjectRef { kind, key }: &ObjectRef) -> Value {
    json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": key})
}

/// An object without what the server and the host keep for themselves.
pub fn content(target: &ObjectRef, object: &Object) -> Result<Value> {
    let mut value = kubewright_model::json::parse(object.json())?;
    value["apiVersion"] = target.kind.api_version.as_str().into();
    if let Some(metadata) = value["metadata"].as_object_mut() {
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| !key.starts_with(STAMP_PREFIX));
        }
        metadata.retain(|field, value| !BOOKKEEPING.contains(&field.as_str()) && *value != json!({}));
    }
    Ok(value)
}
