//! Indexes in both directions: from a filter to its objects, and from an object to the views that may hold it.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use kubewright_model::object::{Filter, Key, Object, Operator, Path, Requirement, secret_hash};

use super::view::{View, ViewId};

/// Something about an object that a filter can demand one value of.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum IndexKey {
    Name,
    Label(String),
    Field(Arc<Path>),
    /// The same for every object: the index key of a filter that has no other.
    Any,
}

impl IndexKey {
    /// The filter's most telling demand.
    pub fn of(filter: &Filter) -> (Self, &str) {
        if filter.is_void() {
            return (Self::Name, "");
        }
        let mut equalities = filter.selector.0.iter().filter(|it| it.operator == Operator::In && it.values.len() == 1);
        let label = equalities.find_map(|it| Some((Self::Label(it.key.clone()), it.values.first()?.as_str())));
        let field = filter.fields.first().map(|(path, value)| (Self::Field(path.clone().into()), value.as_str()));
        let name = filter.name.as_deref().map(|name| (Self::Name, name));
        name.or(field).or(label).unwrap_or((Self::Any, ""))
    }

    /// Takes the demand that [`Self::of`] chose out of its filter, since an index has answered it.
    pub fn settle(&self, filter: &mut Filter, value: &str) {
        match self {
            Self::Name => _ = filter.name.take_if(|name| name == value),
            Self::Label(key) => _ = filter.selector.0.remove(&Requirement::equals(key, value)),
            Self::Field(_) => _ = filter.fields.remove(0),
            Self::Any => {}
        }
    }

    pub fn values(&self, object: &Object) -> Vec<String> {
        match self {
            Self::Name => vec![object.key.name.clone()],
            Self::Label(key) => object.labels.get(key).map(str::to_owned).into_iter().collect(),
            Self::Field(path) => object.values_at(path),
            Self::Any => vec![String::new()],
        }
    }
}

/// One key's objects before and after a change.
#[derive(Clone)]
pub struct Transition {
    pub old: Option<Arc<Object>>,
    pub new: Option<Arc<Object>>,
    /// What both indexes ask of the two, so that each is scanned for it once.
    values: HashMap<IndexKey, [Vec<String>; 2]>,
}

impl Transition {
    pub fn new(old: Option<Arc<Object>>, new: Option<Arc<Object>>) -> Self {
        Self { old, new, values: HashMap::new() }
    }

    /// Before and after.
    pub fn values(&mut self, index_key: &IndexKey) -> &[Vec<String>; 2] {
        let of = |side: &Option<Arc<Object>>| side.as_ref().map(|it| index_key.values(it)).unwrap_or_default();
        self.values.entry(index_key.clone()).or_insert_with(|| [of(&self.old), of(&self.new)])
    }
}

/// An object, ordered and looked up by its key.
pub struct Keyed(pub Arc<Object>);

impl Borrow<Key> for Keyed {
    fn borrow(&self) -> &Key {
        &self.0.key
    }
}

impl Ord for Keyed {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.key.cmp(&other.0.key)
    }
}

impl PartialOrd for Keyed {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Keyed {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl Eq for Keyed {}

/// The objects, by the value of one index key.
#[derive(Default)]
pub struct ObjectIndex(HashMap<String, BTreeSet<Keyed>>);

impl ObjectIndex {
    pub fn with(&self, value: &str) -> Option<&BTreeSet<Keyed>> {
        self.0.get(value)
    }

    /// The objects whose value is admitted, in key order.
    pub fn with_any(&self, admits: impl Fn(&str) -> bool) -> BTreeSet<&Keyed> {
        self.0.iter().filter(|(value, _)| admits(value)).flat_map(|(_, objects)| objects).collect()
    }

    pub fn of<'a>(index_key: &IndexKey, objects: impl Iterator<Item = &'a Arc<Object>>) -> Self {
        let mut index = Self::default();
        objects.for_each(|object| index.update(index_key, &mut Transition::new(None, Some(object.clone()))));
        index
    }

    pub fn update(&mut self, index_key: &IndexKey, transition: &mut Transition) {
        let (old, new) = (transition.old.clone(), transition.new.clone());
        let [before, after] = transition.values(index_key);
        if let Some(old) = old.filter(|_| before != after) {
            for value in before {
                shrink(&mut self.0, value, |objects| objects.remove(&old.key) && objects.is_empty());
            }
        }
        if let Some(new) = new {
            for value in after {
                self.0.entry(value.clone()).or_default().replace(Keyed(new.clone()));
            }
        }
    }
}

/// A hash of the namespace that a view is limited to, and of the value that it demands of its index key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place(u64);

impl Place {
    pub fn of(namespace: Option<&str>, value: &str) -> Self {
        Self(secret_hash((namespace, value)))
    }

    fn views(self, filed: &BTreeSet<(Self, ViewId)>) -> impl Iterator<Item = ViewId> {
        filed.range((self, 0)..=(self, ViewId::MAX)).map(|(_, view)| *view)
    }
}

#[derive(Default)]
pub struct ViewIndex(HashMap<IndexKey, BTreeSet<(Place, ViewId)>>);

impl ViewIndex {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn uses(&self, index_key: &IndexKey) -> bool {
        self.0.contains_key(index_key)
    }

    /// From the oldest to the newest.
    pub fn all(&self) -> BTreeSet<ViewId> {
        self.0.values().flatten().map(|(_, view)| *view).collect()
    }

    pub fn add(&mut self, id: ViewId, View { form, place, .. }: &View) {
        self.0.entry(form.index_key.clone()).or_default().insert((*place, id));
    }

    pub fn remove(&mut self, id: ViewId, View { form, place, .. }: &View) {
        shrink(&mut self.0, &form.index_key, |views| views.remove(&(*place, id)) && views.is_empty());
    }

    /// The views that ask for this very object by its name.
    pub fn of_key(&self, Key { namespace, name }: &Key) -> Vec<ViewId> {
        self.0.get(&IndexKey::Name).into_iter().flat_map(|it| Place::of(namespace.as_deref(), name).views(it)).collect()
    }

    /// Every view whose index key and namespace let the object in before the change, or after it, or both.
    pub fn concerned(&self, key: &Key, transition: &mut Transition) -> BTreeMap<ViewId, [bool; 2]> {
        let mut found = BTreeMap::<_, [bool; 2]>::new();
        for (index_key, views) in &self.0 {
            for (side, values) in transition.values(index_key).iter().enumerate() {
                for place in values.iter().flat_map(|it| [None, key.namespace.as_deref()].map(|at| Place::of(at, it))) {
                    place.views(views).for_each(|view| found.entry(view).or_default()[side] = true);
                }
            }
        }
        found
    }
}

/// Changes an entry, and drops it if `empties` says that nothing is left.
pub fn shrink<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: &K, empties: impl FnOnce(&mut V) -> bool) {
    if map.get_mut(key).is_some_and(empties) {
        map.remove(key);
    }
}
