//! The notes that a module's subjects publish. They are objects in caches of their own, so that they are selected,
//! projected and tracked like any other.

use std::collections::HashSet;
use std::sync::Arc;

use kubewright_model::contract::{FailedWrite, Note, ReadError, Reconciler};
use kubewright_model::object::{Kind, Object};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::cache::{Cache, KindCache};
use crate::schedule::SubjectId;

/// A note lists no more of its plan's failed writes than this.
const MAX_FAILURES: usize = 100;

pub struct Notes {
    /// By reconciler.
    names: Vec<String>,
    caches: Vec<Arc<KindCache>>,
    /// Pairs of reconcilers: a subject of the first has had to wait for the notes of the second.
    waits: Mutex<HashSet<(usize, usize)>>,
}

impl Notes {
    pub fn new(cache: &Cache, reconcilers: &[Reconciler]) -> Self {
        let names: Vec<_> = reconcilers.iter().map(|reconciler| reconciler.name.clone()).collect();
        let cache_for = |name| {
            let not_ready = ReadError::Unavailable(format!("some subjects of {name} have not run yet"));
            cache.in_memory(Kind::new("kubewright.dev/v1", "Note"), not_ready)
        };
        Self { caches: names.iter().map(cache_for).collect(), names, waits: Mutex::default() }
    }

    /// The reconciler's index, and its notes.
    pub fn of(&self, reconciler: &str) -> Result<(usize, &Arc<KindCache>), ReadError> {
        match self.names.iter().position(|name| name == reconciler) {
            Some(index) => Ok((index, &self.caches[index])),
            None => Err(ReadError::Invalid(format!("the module has no reconciler named {reconciler:?}"))),
        }
    }

    pub fn open(&self, reconciler: usize) {
        self.caches[reconciler].open();
    }

    /// Lets a subject of `waiter` wait for the notes of `awaited`, unless those in turn wait for it.
    pub fn wait(&self, waiter: usize, awaited: usize) -> Result<(), String> {
        let mut waits = self.waits.lock();
        let (mut pending, mut visited) = (vec![awaited], HashSet::new());
        while let Some(reconciler) = pending.pop() {
            if !visited.insert(reconciler) || self.caches[reconciler].is_open() {
                continue;
            }
            if reconciler == waiter {
                let (waiter, awaited) = (&self.names[waiter], &self.names[awaited]);
                return Err(format!(
                    "{waiter} needs the notes of {awaited}, which are not ready until {waiter} has run"
                ));
            }
            pending.extend(waits.iter().filter(|(from, _)| *from == reconciler).map(|(_, to)| *to));
        }
        waits.insert((waiter, awaited));
        Ok(())
    }

    pub fn peek(&self, subject: &SubjectId) -> Option<Arc<Object>> {
        self.caches[subject.reconciler].peek(&subject.key)
    }

    pub fn bytes(&self, subject: &SubjectId) -> usize {
        self.peek(subject).map_or(0, |note| note.size())
    }

    pub fn get(&self, subject: &SubjectId) -> Option<Value> {
        self.peek(subject)?.to_value().ok()
    }

    pub fn are_of_kind(&self, kind: &Kind) -> bool {
        self.caches.first().is_some_and(|notes| notes.kind().kind == *kind)
    }

    pub fn publish(&self, subject: &SubjectId, note: Option<&Note>, failures: &[FailedWrite]) {
        let failures = &failures[..failures.len().min(MAX_FAILURES)];
        let object = note.map(|Note { value, labels }| {
            let mut metadata = json!(subject.key);
            metadata["labels"] = json!(labels);
            json!({"metadata": metadata, "note": value, "failures": failures})
        });
        self.set(subject, object);
    }

    /// Marks the subject's last note. One that has none gets an empty one, so that its readers need not wait for it.
    pub fn add_error(&self, subject: &SubjectId, error: &str) {
        let mut object = self.get(subject).unwrap_or_else(|| json!({"metadata": subject.key}));
        object["error"] = json!(error);
        self.set(subject, Some(object));
    }

    pub fn set(&self, subject: &SubjectId, object: Option<Value>) {
        let kind_cache = &self.caches[subject.reconciler];
        kind_cache
            .set(&subject.key, object.and_then(|object| Object::from_value(&kind_cache.kind().kind, &object).ok()));
    }
}
