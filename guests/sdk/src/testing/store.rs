//! The objects of a fake cluster, and what a server does by itself as they change.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Key, Kind, ObjectRef, Timestamp};

/// What each field manager last applied to an object: the value at each leaf.
pub type Applied = BTreeMap<String, BTreeMap<Vec<String>, Value>>;

#[derive(Clone)]
struct Entry {
    target: ObjectRef,
    object: Value,
    applied: Applied,
}

#[derive(Clone, Default)]
pub struct Store {
    /// By group, kind and key: every version shows the same object.
    entries: BTreeMap<(String, String, Key), Entry>,
    created: u64,
}

fn place(target: &ObjectRef) -> (String, String, Key) {
    (target.kind.group().to_owned(), target.kind.kind.to_string(), target.key.clone())
}

pub fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

impl Store {
    pub fn get(&self, target: &ObjectRef) -> Option<&Value> {
        self.entries.get(&place(target)).map(|entry| &entry.object)
    }

    pub fn all(&self) -> impl Iterator<Item = &Value> {
        self.entries.values().map(|entry| &entry.object)
    }

    pub fn of_kind<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = (&'a Key, &'a Value)> {
        (self.entries.range(place(&kind.at(Key::default()))..))
            .take_while(|((group, name, _), _)| group == kind.group() && *name == kind.kind)
            .map(|((_, _, key), entry)| (key, &entry.object))
    }

    pub fn applied(&mut self, target: &ObjectRef) -> Option<&mut Applied> {
        self.entries.get_mut(&place(target)).map(|entry| &mut entry.applied)
    }

    pub fn put(&mut self, target: &ObjectRef, mut object: Value, now: Timestamp) {
        let old = self.entries.remove(&place(target));
        self.created += u64::from(old.is_none());
        let fresh =
            json!({"uid": format!("uid-{}", self.created), "creationTimestamp": now.whole_seconds(), "generation": 1});
        let known = old.as_ref().map_or(&fresh, |old| &old.object["metadata"]);
        for field in ["uid", "creationTimestamp", "generation"] {
            if object["metadata"][field].is_null() {
                object["metadata"][field] = known[field].clone();
            }
        }
        if old.as_ref().is_some_and(|old| !intent(&old.object).eq(intent(&object))) {
            object["metadata"]["generation"] = json!(known["generation"].as_i64().unwrap_or(0) + 1);
        }
        let metadata = &object["metadata"];
        let released = old.as_ref().is_some_and(|old| is_held(&old.object)) && !is_held(&object);
        if released && !metadata["deletionTimestamp"].is_null() {
            return self.collect_dependants(&metadata["uid"], now);
        }
        let applied = old.map(|old| old.applied).unwrap_or_default();
        self.entries.insert(place(target), Entry { target: target.clone(), object, applied });
    }

    pub fn remove(&mut self, target: &ObjectRef) {
        self.entries.remove(&place(target));
    }

    pub fn delete(&mut self, target: &ObjectRef, now: Timestamp) {
        let Some(Entry { object, .. }) = self.entries.get_mut(&place(target)) else { return };
        if !is_held(object) {
            let uid = object["metadata"]["uid"].take();
            self.remove(target);
            self.collect_dependants(&uid, now);
        } else if object["metadata"]["deletionTimestamp"].is_null() {
            object["metadata"]["deletionTimestamp"] = json!(now.whole_seconds());
        }
    }

    fn collect_dependants(&mut self, gone: &Value, now: Timestamp) {
        let exists = |uid: &Value| self.all().any(|object| object["metadata"]["uid"] == *uid);
        let is_orphaned = |entry: &&Entry| {
            let owners = elements(&entry.object["metadata"]["ownerReferences"]);
            owners.iter().any(|owner| owner["uid"] == *gone) && !owners.iter().any(|owner| exists(&owner["uid"]))
        };
        let orphans: Vec<_> = self.entries.values().filter(is_orphaned).map(|entry| entry.target.clone()).collect();
        orphans.iter().for_each(|orphan| self.delete(orphan, now));
    }
}

fn is_held(object: &Value) -> bool {
    !elements(&object["metadata"]["finalizers"]).is_empty()
}

/// The fields whose changes count as generations.
fn intent(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(field, _)| !matches!(field.as_str(), "metadata" | "status"))
}
