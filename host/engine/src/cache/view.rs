//! One distinct read, shared by all who make it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use kubewright_model::object::{Account, Filter, Object, Projection};
use tokio::sync::Semaphore;

use super::index::{IndexKey, Transition};
use super::kind_cache::WatchId;
use super::members::Members;
use super::{Listener, Notice, Quota, Snapshot};

pub type ViewId = u64;

/// Fewer objects than this are quicker to render again than is worth any memory.
const WORTH_KEEPING: usize = 32;

/// What a read asks of one kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    pub filter: Filter,
    pub shape: Shape,
    /// Whose watch answers, if not the host's.
    pub account: Option<Account>,
    /// Set for a third party, which is charged for a watch while no trusted reader shares it.
    pub quota: Option<Quota>,
}

impl Lookup {
    /// A trusted reader's, on the host's own watches.
    pub fn new(filter: Filter, shape: Shape) -> Self {
        Self { filter, shape, account: None, quota: None }
    }
}

/// The part of an object whose change counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Projected(Projection),
    /// What a write to the main resource (or else to `status`) can own, and who owns it.
    Drift {
        status: bool,
    },
}

impl Shape {
    pub fn differs(&self, old: &Object, new: &Object) -> bool {
        match self {
            Self::Projected(fields) => old.uid != new.uid || old.fingerprint(fields) != new.fingerprint(fields),
            Self::Drift { status } => new.drifts_from(old, *status),
        }
    }
}

/// All of a lookup but its namespace and the value of its index key. Thousands of views have the same few.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Form {
    pub index_key: IndexKey,
    pub rest: Lookup,
}

/// A lookup, as a view holds it.
pub struct ViewKey {
    /// Equal forms are one and the same.
    pub form: Arc<Form>,
    pub namespace: Option<Box<str>>,
    pub value: Box<str>,
}

impl ViewKey {
    pub fn of(lookup: &Lookup, shared: impl FnOnce(Form) -> Arc<Form>) -> Self {
        let ((index_key, value), mut rest) = (IndexKey::of(&lookup.filter), lookup.clone());
        index_key.settle(&mut rest.filter, value);
        let namespace = rest.filter.namespace.take().map(Into::into);
        Self { form: shared(Form { index_key, rest }), namespace, value: value.into() }
    }

    fn identity(&self) -> (*const Form, &Option<Box<str>>, &str) {
        (Arc::as_ptr(&self.form), &self.namespace, &self.value)
    }
}

impl PartialEq for ViewKey {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for ViewKey {}

impl Hash for ViewKey {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

pub struct View {
    pub key: Arc<ViewKey>,
    pub watch: Option<WatchId>,
    /// Its watch does not cover it, but holds its one object, or soon will. That proves presence, and never absence.
    pub borrowed: bool,
    /// In the order of their numbers. An untracked one has no listener.
    pub subscribers: Vec<(u64, Option<Arc<dyn Listener>>)>,
    /// They stand for what its watch holds, so they go when that can no longer be followed.
    pub members: Option<Arc<Members>>,
}

impl View {
    pub fn new(key: Arc<ViewKey>) -> Self {
        Self { key, watch: None, borrowed: false, subscribers: Vec::with_capacity(1), members: None }
    }

    pub fn place_of(&self, subscriber: u64) -> Option<usize> {
        self.subscribers.binary_search_by_key(&subscriber, |(number, _)| *number).ok()
    }

    /// Keeps the members only for a read that is made again, so that one-off reads cost no memory.
    pub fn snapshot(&mut self, budget: Option<&Arc<Semaphore>>, select: impl FnOnce() -> Vec<Arc<Object>>) -> Snapshot {
        if let Some(members) = &self.members {
            return Snapshot::of(members.clone());
        }
        let found = Snapshot::new(select());
        if let (Shape::Projected(projection), Some(budget)) = (&self.key.form.rest.shape, budget)
            && self.subscribers.len() > 1
            && found.objects.len() >= WORTH_KEEPING
        {
            self.members = Members::new(&found.objects, projection, budget);
        }
        self.members.clone().map_or(found, Snapshot::of)
    }

    /// Takes in a change to an object that its index key lets in on these sides. If its listeners must hear of it,
    /// this says whether the object is in the result now.
    pub fn change(&mut self, Transition { old, new, .. }: &Transition, sides: [bool; 2]) -> Option<bool> {
        let Lookup { filter, shape, .. } = &self.key.form.rest;
        let [old, new] = [(old, sides[0]), (new, sides[1])]
            .map(|(object, is_let_in)| object.as_ref().filter(|object| is_let_in && filter.matches(object)));
        new.or(old)?;
        self.members.take_if(|members| members.note(old, new).is_none());
        let has_listener = self.subscribers.iter().any(|(_, listener)| listener.is_some());
        (has_listener && old.zip(new).is_none_or(|(old, new)| shape.differs(old, new))).then_some(new.is_some())
    }

    pub fn notify(&self, notice: Notice<'_>) {
        self.subscribers.iter().flat_map(|(_, listener)| listener).for_each(|listener| listener.notify(notice));
    }
}
