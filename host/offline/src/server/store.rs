//! The objects of the simulated cluster, each as it was at the start and as it is now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kubewright_model::cluster::{ApiError, Mutation};
use kubewright_model::contract::{Operation, Packed};
use kubewright_model::object::{Filter, Key, Kind, Object, ObjectRef};
use serde_json::Value;

use super::builtin::or_default;
use super::journal::{Entry, Journal};
use super::kinds::Kinds;
use super::transition::Transition;

/// The largest object that a write may leave, which is etcd's default limit.
const MAX_OBJECT_BYTES: usize = 3 << 19;
/// Above every version of a live cluster, so that a simulated write is always the newer one.
const FIRST_VERSION: u64 = 1 << 52;

/// The history of one name. All versions of a kind share it.
pub struct Record {
    pub target: ObjectRef,
    pub initial: Option<Arc<Object>>,
    pub current: Option<Arc<Object>>,
    /// How many objects of this name have been deleted.
    deletions: u32,
}

pub struct Store {
    pub kinds: Kinds,
    pub now: Timestamp,
    /// The start has not been marked yet: what is stored now describes the past.
    pub is_fresh: bool,
    /// By the kind's name and group.
    records: BTreeMap<(String, String), BTreeMap<Key, Record>>,
    version: u64,
    /// The uids of what was deleted. An owner that the files merely leave out is not gone.
    deleted: BTreeSet<String>,
    /// Absent if nobody is to hear of changes.
    pub journal: Option<Journal>,
    /// Shifts the uids, versions and generations that it hands out.
    salt: u32,
}

fn kind_key(kind: &Kind) -> (String, String) {
    (kind.kind.clone(), kind.group().to_owned())
}

impl Store {
    pub fn new(kinds: Kinds, now: Timestamp) -> Self {
        Self {
            kinds,
            now,
            is_fresh: true,
            records: BTreeMap::new(),
            version: FIRST_VERSION,
            deleted: BTreeSet::new(),
            journal: None,
            salt: 0,
        }
    }

    pub fn set_salt(&mut self, salt: u32) {
        self.salt = salt;
        self.version += u64::from(salt) << 20;
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// By kind, namespace and name.
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.values().flat_map(BTreeMap::values)
    }

    pub fn record(&self, kind: &Kind, key: &Key) -> Option<&Record> {
        self.records.get(&kind_key(kind))?.get(key)
    }

    fn record_mut(&mut self, kind: &Kind, key: &Key) -> &mut Record {
        self.records.entry(kind_key(kind)).or_default().entry(key.clone()).or_insert_with(|| {
            let target = ObjectRef { kind: kind.clone(), key: key.clone() };
            Record { target, initial: None, current: None, deletions: 0 }
        })
    }

    pub fn get(&self, kind: &Kind, key: &Key) -> Option<&Arc<Object>> {
        self.record(kind, key)?.current.as_ref()
    }

    pub fn value(&self, kind: &Kind, key: &Key) -> Result<Option<Value>, ApiError> {
        self.get(kind, key).map(|object| object.to_value().map_err(unreadable)).transpose()
    }

    pub fn list(&self, kind: &Kind, filter: &Filter) -> Vec<Arc<Object>> {
        let records = self.records.get(&kind_key(kind)).into_iter().flat_map(BTreeMap::values);
        records.filter_map(|record| record.current.as_ref()).filter(|object| filter.matches(object)).cloned().collect()
    }

    /// Takes in what a live cluster says of a name. The first answer stands, so that the plan sees one still picture.
    pub fn import(&mut self, kind: &Kind, key: &Key, object: Option<Arc<Object>>) {
        if self.record(kind, key).is_none() {
            let record = self.record_mut(kind, key);
            record.initial = object;
            record.current = record.initial.clone();
        }
    }

    /// Makes the present state the one that changes are counted from.
    pub fn mark_start(&mut self) {
        self.is_fresh = false;
        for record in self.records.values_mut().flat_map(BTreeMap::values_mut) {
            record.initial = record.current.clone();
        }
    }

    /// The uid of the object of this name, or the one that it will get. It depends on nothing but the name's history.
    pub fn uid(&self, kind: &Kind, key: &Key) -> String {
        if let Some(object) = self.get(kind, key) {
            return object.uid.clone();
        }
        let deletions = self.record(kind, key).map_or(0, |record| record.deletions);
        let seed =
            format!("{}/{}/{key}/{}", kind.group(), kind.kind, u64::from(deletions) + (u64::from(self.salt) << 32));
        let hex = hex::encode(ring::digest::digest(&ring::digest::SHA256, seed.as_bytes()));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
    }

    /// Stores an object with the metadata that a server gives it, unless nothing changed.
    pub fn put(&mut self, kind: &Kind, key: &Key, object: Value) -> Result<Arc<Object>, ApiError> {
        self.put_over(self.value(kind, key)?, kind, key, object)
    }

    fn put_over(
        &mut self,
        before: Option<Value>,
        kind: &Kind,
        key: &Key,
        mut object: Value,
    ) -> Result<Arc<Object>, ApiError> {
        if let Some(same) = self.get(kind, key).filter(|_| before.as_ref() == Some(&object)) {
            return Ok(same.clone());
        }
        let is_counted = object.get("spec").is_some() || self.kinds.has_crd(kind);
        let raised = before.as_ref().is_some_and(|before| raises_generation(before, &object));
        self.version += 1;
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = self.version.to_string().into();
        or_default(&mut metadata["uid"], self.uid(kind, key).into());
        or_default(&mut metadata["creationTimestamp"], self.time().into());
        if is_counted {
            let first = 1 + i64::from(self.salt);
            metadata["generation"] =
                metadata["generation"].as_i64().unwrap_or(first).saturating_add(raised.into()).into();
        }
        kubewright_model::json::check(&object).map_err(unreadable)?;
        let stored = Arc::new(Object::from_value(kind, &object).map_err(unreadable)?);
        self.set(kind, key, Some(stored.clone()));
        Ok(stored)
    }

    /// Gives the object that was there.
    fn set(&mut self, kind: &Kind, key: &Key, after: Option<Arc<Object>>) -> Option<Arc<Object>> {
        let before = std::mem::replace(&mut self.record_mut(kind, key).current, after.clone());
        if let Some(journal) = &self.journal {
            journal.add(Entry { version: self.version, kind: kind.clone(), before: before.clone(), after });
        }
        before
    }

    /// What a write would leave, which is `None` if the object would be gone.
    pub fn result_of(&self, mutation: &Mutation, live: Option<&Value>) -> Result<Option<Value>, ApiError> {
        let schema = self.kinds.schema(&mutation.kind.kind);
        if let (None, Some(namespace)) = (live, &mutation.key.namespace)
            && matches!(mutation.operation, Packed::Apply(_) | Packed::Create(_))
            && self.is_terminating(namespace)
        {
            return Err(ApiError::new(403, "Forbidden", format!("the namespace {namespace} is being terminated")));
        }
        match (Transition { mutation, schema: schema.as_deref(), now: &self.time() }).run(live)? {
            Some(object) if object.to_string().len() > MAX_OBJECT_BYTES => {
                Err(ApiError::new(413, "RequestEntityTooLarge", "the object is larger than etcd's limit of 1.5 MiB"))
            }
            result => Ok(result),
        }
    }

    /// The object after the write, or `None` if it is gone.
    pub fn write(&mut self, mutation: &Mutation) -> Result<Option<Arc<Object>>, ApiError> {
        let (kind, key) = (&mutation.kind.kind, &mutation.key);
        let live = self.value(kind, key)?;
        match self.result_of(mutation, live.as_ref())? {
            Some(object) => self.put_over(live, kind, key, object).map(Some),
            None => {
                self.version += 1;
                self.record_mut(kind, key).deletions += 1;
                let gone = self.set(kind, key, None);
                self.deleted.extend(gone.map(|object| object.uid.clone()));
                Ok(None)
            }
        }
    }

    /// Does the work of the garbage collector and the namespace controller. Returns whether there was any.
    pub fn collect_garbage(&mut self) -> Result<bool, ApiError> {
        let started_at = self.version;
        while !self.deleted.is_empty() {
            let garbage: Vec<_> =
                self.records().filter(|record| self.is_garbage(record)).map(|record| record.target.clone()).collect();
            let round_started_at = self.version;
            for ObjectRef { kind, key } in garbage {
                if let Ok(kind) = self.kinds.catalog.resolve(&kind) {
                    self.write(&Mutation::new(kind, key, Operation::Delete))?;
                }
            }
            if self.version == round_started_at {
                break;
            }
        }
        Ok(self.version != started_at)
    }

    fn is_garbage(&self, record: &Record) -> bool {
        let Some(object) = record.current.as_ref().filter(|object| !object.deleting) else { return false };
        let owners = object.values_at(&kubewright_model::object::Path::new(&["metadata", "ownerReferences", "uid"]));
        let namespace = object.key.namespace.as_deref().and_then(|name| self.namespace(name));
        namespace.is_some_and(|namespace| namespace.current.is_none() && namespace.deletions > 0)
            || (!owners.is_empty() && owners.iter().all(|uid| self.deleted.contains(uid)))
    }

    /// A namespace that the files leave out is taken to exist.
    fn is_terminating(&self, name: &str) -> bool {
        self.namespace(name)
            .is_some_and(|record| record.current.as_ref().map_or(record.deletions > 0, |it| it.deleting))
    }

    fn namespace(&self, name: &str) -> Option<&Record> {
        self.record(&Kind::new("v1", "Namespace"), &Key::new(None, name))
    }

    /// The time as objects hold it.
    pub fn time(&self) -> String {
        format!("{:.0}", self.now)
    }
}

fn raises_generation(before: &Value, after: &Value) -> bool {
    let fields = [before, after].into_iter().flat_map(Value::as_object).flat_map(|map| map.keys());
    fields
        .filter(|field| !matches!(field.as_str(), "apiVersion" | "metadata" | "status"))
        .any(|field| before[field] != after[field])
        || before["metadata"]["deletionTimestamp"] != after["metadata"]["deletionTimestamp"]
}

/// serde's own message could quote a Secret.
pub fn unreadable(_: serde_json::Error) -> ApiError {
    ApiError::new(422, "Invalid", "the object is malformed or nested too deeply")
}
