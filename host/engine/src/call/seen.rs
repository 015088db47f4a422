//! What one call has seen, from which its writes get their preconditions.

use std::collections::HashMap;
use std::sync::Arc;

use kubewright_model::contract::ReadError;
use kubewright_model::object::{Filter, Kind, Object, ObjectRef, secret_hash};

use crate::cache::Snapshot;
use crate::write::Presence;

/// Objects that one call may be shown, counting each time. It bounds the host's time and memory for a call.
const MAX_OBJECTS: usize = 5_000_000;

#[derive(Default)]
pub struct SeenObjects {
    /// By [`place`]. With each snapshot, whether a miss in it proves absence.
    reads: HashMap<u64, Vec<(Snapshot, bool)>>,
    objects: usize,
}

/// A kind, and the namespace and name that a read was limited to.
fn place(kind: &Kind, namespace: Option<&String>, name: Option<&String>) -> u64 {
    secret_hash((kind, namespace, name))
}

impl SeenObjects {
    pub fn record(&mut self, kind: &Kind, filter: &Filter, snapshot: Snapshot) -> Result<(), ReadError> {
        self.objects += snapshot.objects.len();
        if self.objects > MAX_OBJECTS {
            return Err(ReadError::Denied(format!("the call has passed its limit of {MAX_OBJECTS} objects read")));
        }
        let complete = filter.selector.is_empty() && filter.fields.is_empty() && filter.namespaces.is_none();
        let place = place(kind, filter.namespace.as_ref(), filter.name.as_ref());
        self.reads.entry(place).or_default().push((snapshot, complete));
        Ok(())
    }

    /// If reads disagree the oldest counts, and the write then conflicts.
    pub fn of(&self, target: &ObjectRef) -> Presence {
        match self.all(target).into_iter().min_by_key(|object| object.map(|object| object.version)) {
            Some(object) => Presence::known(object.cloned()),
            None => Presence::Unknown,
        }
    }

    /// The same for a delete, where any presence outweighs absence: a delete of what is absent is never sent, so it
    /// could not conflict, and would pass for a success.
    pub fn to_delete(&self, target: &ObjectRef) -> Presence {
        match self.all(target).into_iter().flatten().min_by_key(|object| object.version) {
            Some(object) => Presence::Present(object.clone()),
            None => self.of(target),
        }
    }

    /// Lets go of every other object, since a run may wait long for its writes.
    pub fn keep_only<'a>(&mut self, wanted: impl Iterator<Item = &'a ObjectRef>) {
        let alone = |it: &ObjectRef| {
            let place = place(&it.kind, it.key.namespace.as_ref(), Some(&it.key.name));
            Some((place, vec![(Snapshot::new(vec![self.of(it).object()?]), true)]))
        };
        self.reads = wanted.filter_map(alone).collect();
    }

    fn all(&self, ObjectRef { kind, key }: &ObjectRef) -> Vec<Option<&Arc<Object>>> {
        let namespaces = [key.namespace.as_ref(), None].into_iter();
        let places = namespaces.flat_map(|namespace| [Some(&key.name), None].map(|name| place(kind, namespace, name)));
        let reads = places.filter_map(|place| self.reads.get(&place)).flatten();
        let sightings =
            reads.filter_map(|(snapshot, complete)| Some(snapshot.find(key)).filter(|it| it.is_some() || *complete));
        sightings.collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_delete_goes_by_the_read_that_found_the_object() {
        let kind = Kind::new("v1", "Node");
        let object = Arc::new(Object::from_value(&kind, &json!({"metadata": {"name": "a"}})).unwrap());
        let target = ObjectRef { kind: kind.clone(), key: object.key.clone() };
        let mut sightings = SeenObjects::default();
        let mut read = |objects| {
            sightings.record(&kind, &Filter::default(), Snapshot::new(objects)).unwrap();
            [sightings.of(&target), sightings.to_delete(&target)].map(|seen| match seen {
                Presence::Unknown => panic!("a whole list proves absence"),
                known => known.object().is_some(),
            })
        };
        assert_eq!(read(vec![]), [false, false]);
        assert_eq!(read(vec![object]), [false, true]);
    }
}
