//! The objects of one watch. The host's own write results arrive beside the watch's events, in either order, so
//! the higher version wins and removals leave tombstones.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kubewright_model::cluster::{Change, Listing};
use kubewright_model::object::{Filter, Key, Object, Operator};
use tokio::time::Instant;

use super::SWEEP_INTERVAL;
use super::index::{IndexKey, Keyed, ObjectIndex, Transition};

/// A watch that lags further has lost its version, and lists again.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(600);

/// How long an index that no view is filed under outlives its last use.
const INDEX_LIFE: Duration = Duration::from_secs(600);

/// With more indexes than this, those last only from one sweep to the next, because each one slows every change.
const FEW_INDEXES: usize = 8;

#[derive(Default)]
pub struct Store {
    objects: BTreeSet<Keyed>,
    /// Each with the time of its last use.
    indexes: HashMap<IndexKey, (ObjectIndex, Instant)>,
    tombstones: HashMap<Key, Tombstone>,
    /// The watch has delivered everything up to this version.
    progress: u64,
    /// While a list is on its way: the keys written meanwhile, which it may not show.
    written_during_list: Option<HashSet<Key>>,
    /// While an index is built outside the kind's lock: the changes that it misses.
    changed_during_indexing: Option<Vec<Transition>>,
    bytes: usize,
}

/// Hides the events that the watch has yet to deliver from before a removal.
struct Tombstone {
    /// Set for a deletion, whose own version is not known: no version of this UID comes back.
    uid: Option<String>,
    version: u64,
    created: Instant,
}

impl Store {
    pub fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        self.objects.get(key).map(|held| &held.0)
    }

    pub fn objects_and_bytes(&self) -> (usize, usize) {
        (self.objects.len(), self.bytes)
    }

    pub fn index_count(&self) -> usize {
        self.indexes.len()
    }

    pub fn versions(&self) -> Vec<u64> {
        self.objects.iter().map(|held| held.0.version).collect()
    }

    /// The objects that match, in key order.
    pub fn select(&mut self, filter: &Filter, namespaced: bool) -> Vec<Arc<Object>> {
        if let Some(key) = filter.only_key(namespaced) {
            return self.get(&key).filter(|object| filter.matches(object)).cloned().into_iter().collect();
        }
        if filter.is_void() {
            return Vec::new();
        }
        let (index_key, value) = IndexKey::of(filter);
        if index_key == IndexKey::Any
            && filter.namespace.is_none()
            && let Some(objects) = self.select_by_label_values(filter)
        {
            return objects;
        }
        let mut unsettled = filter.clone();
        index_key.settle(&mut unsettled, value);
        let candidates =
            if index_key == IndexKey::Any { Some(&self.objects) } else { self.index(index_key).with(value) };
        let namespaces = match (&filter.namespace, &filter.namespaces) {
            (None, Some(namespaces)) => namespaces.iter().map(|it| Some(it.as_str())).collect(),
            (namespace, _) => vec![namespace.as_deref()],
        };
        let mut found = Vec::new();
        for namespace in namespaces {
            let first = Key::new(namespace, "");
            let onwards = candidates.into_iter().flat_map(|all| all.range::<Key, _>(&first..)).map(|held| &held.0);
            let in_range = onwards.take_while(|it| namespace.is_none() || it.key.namespace.as_deref() == namespace);
            found.extend(in_range.filter(|object| unsettled.matches(object)).cloned());
        }
        found
    }

    /// For a selector that needs a label and excludes some of its values, which may be those of nearly all objects.
    fn select_by_label_values(&mut self, filter: &Filter) -> Option<Vec<Arc<Object>>> {
        let terms = &filter.selector.0;
        let is_needed = |key: &str| terms.iter().any(|term| term.key == key && !term.admits(None));
        let excluding = terms.iter().find(|term| term.operator == Operator::NotIn && is_needed(&term.key))?;
        let candidates = self.index(IndexKey::Label(excluding.key.clone())).with_any(|it| excluding.admits(Some(it)));
        Some(candidates.into_iter().map(|held| &held.0).filter(|object| filter.matches(object)).cloned().collect())
    }

    fn index(&mut self, index_key: IndexKey) -> &ObjectIndex {
        let (index, last_used) = self.indexes.entry(index_key).or_insert_with_key(|index_key| {
            (ObjectIndex::of(index_key, self.objects.iter().map(|held| &held.0)), Instant::now())
        });
        *last_used = Instant::now();
        index
    }

    pub fn has_index(&self, index_key: &IndexKey) -> bool {
        self.indexes.contains_key(index_key)
    }

    /// The objects to build an index from, if it is missing.
    pub fn begin_index(&mut self, index_key: &IndexKey) -> Option<Vec<Arc<Object>>> {
        (!self.has_index(index_key)).then(|| {
            self.changed_during_indexing = Some(Vec::new());
            self.objects.iter().map(|held| held.0.clone()).collect()
        })
    }

    pub fn finish_index(&mut self, index_key: IndexKey, mut index: ObjectIndex) {
        let Some(missed) = self.changed_during_indexing.take() else { return };
        missed.into_iter().for_each(|mut transition| index.update(&index_key, &mut transition));
        self.indexes.insert(index_key, (index, Instant::now()));
    }

    /// Sets a key's object, whatever its version.
    pub fn replace(&mut self, key: &Key, new: Option<Arc<Object>>) -> Option<Transition> {
        let old = match &new {
            Some(object) => self.objects.replace(Keyed(object.clone())).map(|old| old.0),
            None => Some(self.objects.take(key)?.0),
        };
        self.bytes += new.as_ref().map_or(0, |object| object.size());
        self.bytes -= old.as_ref().map_or(0, |object| object.size());
        let mut transition = Transition::new(old, new);
        self.indexes.iter_mut().for_each(|(index_key, (index, _))| index.update(index_key, &mut transition));
        self.changed_during_indexing.iter_mut().for_each(|missed| missed.push(transition.clone()));
        Some(transition)
    }

    /// Takes in a watch event.
    pub fn observe(&mut self, change: Change) -> Option<Transition> {
        self.progress = self.progress.max(change.version());
        match change {
            Change::Put(object) => self.put(object),
            Change::Remove(object) => {
                if self.tombstones.get(&object.key).is_some_and(|tombstone| tombstone.version <= object.version) {
                    self.tombstones.remove(&object.key);
                }
                self.remove_up_to(&object)
            }
            Change::Bookmark(_) => None,
        }
    }

    /// Takes in a write's result. `selected` says whether the watch's selector matches it.
    pub fn absorb(&mut self, object: &Arc<Object>, selected: bool) -> Option<Transition> {
        if object.version != 0 && object.version <= self.progress {
            return None;
        }
        if let Some(keys) = &mut self.written_during_list {
            keys.insert(object.key.clone());
        }
        if selected {
            return self.put(object.clone());
        }
        // An object that was never here needs no tombstone, and most writes are of that sort.
        if self.objects.contains(&object.key) || self.written_during_list.is_some() {
            self.bury(&object.key, None, object.version);
        }
        self.remove_up_to(object)
    }

    /// Takes in the deletion of an object that was last seen as `last`.
    pub fn absorb_deletion(&mut self, last: &Object) -> Option<Transition> {
        let held = self.get(&last.key).map(|held| (held.uid == last.uid, held.version));
        let holds_it = held.is_some_and(|(same, version)| same || version < last.version);
        if holds_it || self.progress < last.version || self.written_during_list.is_some() {
            self.bury(&last.key, Some(last.uid.clone()).filter(|uid| !uid.is_empty()), last.version);
        }
        if holds_it { self.replace(&last.key, None) } else { None }
    }

    pub fn begin_list(&mut self) {
        self.written_during_list = Some(HashSet::new());
    }

    /// A list is the truth, even at a lower version than was held, except over what was written since it began.
    pub fn finish_list(&mut self, listing: Listing) -> Vec<Transition> {
        self.progress = listing.version.parse().unwrap_or(0);
        let (progress, written) = (self.progress, self.written_during_list.take().unwrap_or_default());
        // The list shows every removal from before it began, unless a restore has brought the object back.
        self.tombstones.retain(|key, _| written.contains(key));
        let newer = |held: &Object| held.version > progress && written.contains(&held.key);
        let listed: BTreeSet<_> = listing.objects.into_iter().filter(|it| !self.is_buried(it)).map(Keyed).collect();
        let mut changes = Vec::new();
        for Keyed(any) in listed.union(&self.objects) {
            let object = listed.get(&any.key).map(|listed| &listed.0);
            match (self.get(&any.key), object) {
                (Some(held), Some(object)) if object.version != 0 && held.is_same_as(object) => {}
                (Some(held), _) if newer(held) => {}
                _ => changes.push((any.clone(), object.cloned())),
            }
        }
        changes.into_iter().filter_map(|(any, object)| self.replace(&any.key, object)).collect()
    }

    /// Drops what is no longer needed.
    pub fn sweep(&mut self, index_key_in_use: impl Fn(&IndexKey) -> bool) {
        self.tombstones.retain(|_, tombstone| tombstone.created.elapsed() < TOMBSTONE_LIFE);
        let life = if self.indexes.len() <= FEW_INDEXES { INDEX_LIFE } else { SWEEP_INTERVAL };
        self.indexes.retain(|index_key, (_, last_used)| index_key_in_use(index_key) || last_used.elapsed() < life);
    }

    fn put(&mut self, object: Arc<Object>) -> Option<Transition> {
        let outdated = object.version != 0 && self.get(&object.key).is_some_and(|held| held.version >= object.version);
        if outdated || self.is_buried(&object) { None } else { self.replace(&object.key, Some(object.clone())) }
    }

    fn remove_up_to(&mut self, object: &Object) -> Option<Transition> {
        let superseded = self.get(&object.key)?.version > object.version;
        if superseded { None } else { self.replace(&object.key, None) }
    }

    fn bury(&mut self, key: &Key, uid: Option<String>, version: u64) {
        if let Some(keys) = &mut self.written_during_list {
            keys.insert(key.clone());
        }
        self.tombstones.insert(key.clone(), Tombstone { uid, version, created: Instant::now() });
    }

    fn is_buried(&self, object: &Object) -> bool {
        self.tombstones.get(&object.key).is_some_and(|tombstone| {
            tombstone.uid.as_ref() == Some(&object.uid) || (1..=tombstone.version).contains(&object.version)
        })
    }
}

#[cfg(test)]
mod tests {
    use kubewright_model::object::{Kind, Path};
    use serde_json::json;

    use super::*;

    fn object(name: &str, uid: &str, version: u64) -> Arc<Object> {
        let metadata = json!({"name": name, "uid": uid, "resourceVersion": version.to_string()});
        Object::from_value(&Kind::new("v1", "Node"), &json!({"metadata": metadata})).unwrap().into()
    }

    fn held(store: &mut Store) -> Vec<String> {
        store.select(&Filter::default(), false).iter().map(|object| format!("{object:?}")).collect()
    }

    #[test]
    fn the_indexes_find_what_a_scan_does() {
        let (mut random, mut store) = (fastrand::Rng::with_seed(1), Store::default());
        let mut any = |choices: &[&'static str]| *random.choice(choices).unwrap();
        for _ in 0..2000 {
            let (labels, spec) = (json!({any(&["a", "b"]): any(&["x", "y"])}), json!({"at": any(&["x", "y"])}));
            let metadata = json!({"namespace": any(&["m", "n"]), "name": any(&["p", "q", "r"]), "labels": labels});
            let new =
                Object::from_value(&Kind::new("v1", "Pod"), &json!({"metadata": metadata, "spec": spec})).unwrap();
            store.replace(&new.key.clone(), (any(&["put", "put", "delete"]) == "put").then(|| new.into()));

            let terms = [(); 2].map(|()| {
                let operator = any(&["In", "NotIn", "Exists", "DoesNotExist"]);
                json!({"key": any(&["a", "a", "b"]), "operator": operator, "values": [any(&["x", "y"])]})
            });
            let mut filter = json!({"selector": terms});
            match any(&["namespace", "name", "fields", "void", "nothing"]) {
                "void" => filter["fields"] = json!([[["metadata", "name"], ""]]),
                "fields" => filter["fields"] = json!([[["spec", "at"], "x"]]),
                part => filter[part] = json!(if part == "name" { "p" } else { "n" }),
            }
            filter["namespaces"] = match any(&["", "", "m", "l m n"]) {
                "" => json!(null),
                names => names.split(' ').collect(),
            };
            let filter: Filter = serde_json::from_value(filter).unwrap();
            let scanned = store.objects.iter().map(|held| &held.0).filter(|object| filter.matches(object));
            let scanned: Vec<_> = scanned.map(Arc::as_ptr).collect();
            assert_eq!(Vec::from_iter(store.select(&filter, true).iter().map(Arc::as_ptr)), scanned, "{filter:?}");
        }
    }

    #[test]
    fn an_index_takes_in_what_changed_while_it_was_built() {
        let (mut store, index_key) = (Store::default(), IndexKey::Field(Path::new(&["metadata", "uid"]).into()));
        ["changed", "deleted"].into_iter().for_each(|name| _ = store.observe(Change::Put(object(name, "u", 1))));
        let objects = store.begin_index(&index_key).unwrap();
        store.observe(Change::Put(object("changed", "u", 2)));
        store.observe(Change::Remove(object("deleted", "u", 3)));
        store.observe(Change::Put(object("new", "u", 4)));
        store.finish_index(index_key.clone(), ObjectIndex::of(&index_key, objects.iter()));
        assert!(store.has_index(&index_key));
        let filter = Filter { fields: vec![(Path::new(&["metadata", "uid"]), "u".into())], ..Filter::default() };
        assert_eq!(format!("{:?}", store.select(&filter, false)), "[changed@2, new@4]");
    }

    #[test]
    fn unused_indexes_are_kept_only_while_they_are_few() {
        for (made, kept) in [(FEW_INDEXES, FEW_INDEXES), (FEW_INDEXES + 1, 1)] {
            let mut store = Store::default();
            (0..made).for_each(|key| _ = store.index(IndexKey::Label(key.to_string())));
            store.indexes.values_mut().for_each(|(_, last_used)| *last_used -= SWEEP_INTERVAL);
            store.index(IndexKey::Label("0".into()));
            store.sweep(|_| false);
            assert_eq!(store.indexes.len(), kept);
        }
    }

    #[test]
    fn a_late_event_does_not_undo_a_write() {
        let mut store = Store::default();
        store.absorb(&object("a", "u", 9), true);
        store.observe(Change::Put(object("a", "u", 8)));
        assert_eq!(held(&mut store), ["a@9"]);
    }

    #[test]
    fn a_late_reply_does_not_revive_what_the_watch_saw_deleted() {
        let mut store = Store::default();
        store.observe(Change::Put(object("a", "u", 8)));
        store.observe(Change::Remove(object("a", "u", 9)));
        store.absorb(&object("a", "u", 8), true);
        assert!(held(&mut store).is_empty());
    }

    #[test]
    fn a_deleted_object_stays_gone_while_its_successor_appears() {
        let mut store = Store::default();
        store.absorb(&object("a", "old", 8), true);
        store.absorb_deletion(&object("a", "old", 8));
        store.observe(Change::Put(object("a", "old", 8)));
        assert!(held(&mut store).is_empty());
        store.absorb(&object("a", "new", 10), true);
        store.observe(Change::Remove(object("a", "old", 9)));
        assert_eq!(held(&mut store), ["a@10"]);
    }

    #[test]
    fn an_object_written_out_of_the_selector_can_come_back() {
        let mut store = Store::default();
        store.observe(Change::Put(object("a", "u", 7)));
        store.absorb(&object("a", "u", 9), false);
        store.observe(Change::Put(object("a", "u", 8)));
        assert!(held(&mut store).is_empty());
        store.observe(Change::Put(object("a", "u", 10)));
        assert_eq!(held(&mut store), ["a@10"]);
    }

    #[test]
    fn a_list_replaces_all_but_what_was_written_meanwhile() {
        let mut store = Store::default();
        for (name, version) in [("deleted", 3), ("vanished", 4), ("restored", 50)] {
            store.absorb(&object(name, name, version), true);
        }
        store.begin_list();
        store.absorb(&object("created", "c", 11), true);
        store.absorb_deletion(&object("deleted", "deleted", 3));
        let objects = vec![object("deleted", "deleted", 3), object("restored", "restored", 5)];
        store.finish_list(Listing { objects, version: "10".into() });
        assert_eq!(held(&mut store), ["created@11", "restored@5"]);
    }

    #[test]
    fn a_list_after_a_restore_brings_back_what_the_host_deleted() {
        let mut store = Store::default();
        store.absorb(&object("a", "u", 50), true);
        store.absorb_deletion(&object("a", "u", 50));
        store.begin_list();
        store.finish_list(Listing { objects: vec![object("a", "u", 5)], version: "10".into() });
        assert_eq!(held(&mut store), ["a@5"]);
        store.observe(Change::Put(object("a", "u", 11)));
        assert_eq!(held(&mut store), ["a@11"]);
    }

    #[test]
    fn a_list_after_a_restore_may_have_other_content_at_the_same_version() {
        let (mut store, lost) = (Store::default(), object("a", "u", 50));
        let mut changed = lost.to_value().unwrap();
        changed["spec"] = json!({"unschedulable": true});
        let changed = Arc::new(Object::from_value(&Kind::new("v1", "Node"), &changed).unwrap());
        store.observe(Change::Put(lost));
        store.begin_list();
        store.finish_list(Listing { objects: vec![changed.clone()], version: "50".into() });
        assert_eq!(store.get(&changed.key).unwrap().json(), changed.json());
    }
}
