//! One distinct read, shared by all who make it.

use std::sync::Arc;

use kubewright_model::object::{Account, Filter, Object, Projection};
use tokio::sync::Semaphore;

use super::index::{IndexKey, Place, Transition};
use super::kind_cache::WatchId;
use super::members::Members;
use super::{Listener, Notice, Quota, Snapshot};

pub type ViewId = u64;

/// A list is kept if its length, times the earlier reads that are still subscribed to it, reaches this.
const WORTH_KEEPING: usize = 128;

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

/// All of a lookup but its [`Place`]. Thousands of views have the same few.
#[derive(PartialEq, Eq, Hash)]
pub struct Form {
    pub index_key: IndexKey,
    pub rest: Lookup,
}

impl Form {
    pub fn of(lookup: &Lookup) -> (Self, Place) {
        let ((index_key, value), mut rest) = (IndexKey::of(&lookup.filter), lookup.clone());
        index_key.settle(&mut rest.filter, value);
        let place = Place::of(rest.filter.namespace.take().as_deref(), value);
        (Self { index_key, rest }, place)
    }
}

pub struct View {
    pub form: Arc<Form>,
    pub place: Place,
    pub watch: Option<WatchId>,
    /// Its watch does not cover it, but holds its one object, or soon will. That proves presence, and never absence.
    pub borrowed: bool,
    /// In the order of their numbers. An untracked one has no listener.
    pub subscribers: Vec<(u64, Option<Arc<dyn Listener>>)>,
    /// They stand for what its watch holds, so they go when that can no longer be followed.
    pub members: Option<Box<Members>>,
}

impl View {
    pub fn new(form: Arc<Form>, place: Place) -> Self {
        Self { form, place, watch: None, borrowed: false, subscribers: Vec::with_capacity(1), members: None }
    }

    pub fn position_of(&self, subscriber: u64) -> Option<usize> {
        self.subscribers.binary_search_by_key(&subscriber, |(number, _)| *number).ok()
    }

    pub fn snapshot(&mut self, budget: Option<&Arc<Semaphore>>, select: impl FnOnce() -> Vec<Arc<Object>>) -> Snapshot {
        let mut found = self.members.take().map_or_else(|| Snapshot::new(select()), |members| members.snapshot);
        let is_worth_it = self.subscribers.len().saturating_sub(1) * found.objects.len() >= WORTH_KEEPING;
        self.members = budget.filter(|_| is_worth_it).and_then(|budget| Members::keep(&mut found, budget));
        found
    }

    /// Takes in a change to an object that its index key lets in on these sides. If its listeners must hear of it,
    /// this says whether the object is in the result now.
    pub fn change(&mut self, Transition { old, new, .. }: &Transition, sides: [bool; 2]) -> Option<bool> {
        let Lookup { filter, shape, .. } = &self.form.rest;
        let [old, new] = [(old, sides[0]), (new, sides[1])]
            .map(|(object, is_let_in)| object.as_ref().filter(|object| is_let_in && filter.matches(object)));
        let key = &new.or(old)?.key;
        self.members.take_if(|members| !members.change(key, new));
        let has_listener = self.subscribers.iter().any(|(_, listener)| listener.is_some());
        (has_listener && old.zip(new).is_none_or(|(old, new)| shape.differs(old, new))).then_some(new.is_some())
    }

    pub fn notify(&self, notice: Notice<'_>) {
        self.subscribers.iter().flat_map(|(_, listener)| listener).for_each(|listener| listener.notify(notice));
    }
}
