//! What the stages of a pass find, for each object and for the resource.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::prelude::*;
use kubewright_sdk::{ConditionStatus, WriteId};

use crate::api::status::Entry;
use crate::identity::ObjectId;
use crate::problem::Problem;

#[derive(Default)]
pub struct Outcome {
    pub items: BTreeMap<ObjectId, Item>,
    /// Entries of the last status that could not be checked.
    pub unchecked: Vec<Entry>,
    /// What concerns no one object, and makes the resource not Ready.
    pub failures: BTreeSet<Problem>,
    pub warnings: BTreeSet<Problem>,
    /// Warnings about single objects.
    pub remarks: BTreeMap<ObjectId, Problem>,
}

/// The result for one object.
pub struct Item {
    pub target: ObjectRef,
    pub tenant: String,
    pub origin: String,
    pub state: State,
    /// In order, each waiting for the one before.
    pub writes: Vec<WriteId>,
    /// Why the last plan's write to it failed, or was not made.
    pub last_failure: Option<Problem>,
    /// The replica that exists now, if any.
    pub replica: Option<Replica>,
    pub ready_since: Option<Timestamp>,
}

pub struct Replica {
    pub uid: String,
    pub adopted: bool,
}

/// How an object stands once its writes have succeeded.
pub enum State {
    Applied {
        adopted: bool,
    },
    Removed,
    /// It is left as it is, for this reason.
    Kept(&'static str),
    Waiting(&'static str),
    Failed(Problem),
    /// It cannot be pruned, and does not hold up the resource's deletion.
    Abandoned(Problem),
}

impl Outcome {
    pub fn fail(&mut self, problem: Problem) {
        self.failures.insert(problem);
    }

    pub fn warn(&mut self, problem: Problem) {
        self.warnings.insert(problem);
    }

    /// An object that is not written at all.
    pub fn refuse(&mut self, target: ObjectRef, tenant: &str, origin: String, problem: Problem) {
        self.add(Item { tenant: tenant.into(), origin, ..Item::new(target, None, State::Failed(problem)) });
    }

    pub fn add(&mut self, mut item: Item) {
        let id = ObjectId::of(&item.target);
        if let Some(Item { state: State::Failed(refusal), tenant, origin, .. }) = self.items.remove(&id) {
            match item.state {
                State::Kept(_) => (item.state, item.tenant, item.origin) = (State::Failed(refusal), tenant, origin),
                State::Failed(ref problem) if *problem == refusal => {}
                _ => self.fail(refusal.at(&item.target)),
            }
        }
        self.items.insert(id, item);
    }

    pub fn writes(&self) -> Vec<WriteId> {
        self.items.values().flat_map(|item| item.writes.last().copied()).collect()
    }

    /// Whether every object is as the spec wants it once the writes have succeeded.
    pub fn is_all_in_place(&self) -> bool {
        self.failures.is_empty() && self.items.values().all(|item| matches!(item.state, State::Applied { .. }))
    }

    /// Whether nothing is left to clean up once the writes have succeeded.
    pub fn leaves_nothing(&self) -> bool {
        self.failures.is_empty()
            && self.items.values().all(|item| matches!(item.state, State::Removed | State::Abandoned(_)))
    }
}

impl Item {
    /// Starts from what the last status said, which stands if the object cannot be read.
    pub fn new(target: ObjectRef, listed: Option<&Entry>, state: State) -> Self {
        let status = listed.and_then(|entry| entry.status.as_ref());
        Self {
            target,
            tenant: listed.map(|entry| entry.tenant.clone()).unwrap_or_default(),
            origin: listed.map(|entry| entry.origin.clone()).unwrap_or_default(),
            state,
            writes: Vec::new(),
            last_failure: None,
            replica: listed.map(|entry| Replica { uid: entry.uid.clone(), adopted: !entry.says_created() }),
            ready_since: status
                .filter(|status| status.status == ConditionStatus::True)
                .and_then(|status| status.last_apply),
        }
    }

    /// Records the UID of our replica and whether it was adopted, or that there is none.
    pub fn observe(&mut self, replica: Option<(&str, bool)>) {
        self.replica = replica.map(|(uid, adopted)| Replica { uid: uid.into(), adopted });
    }

    pub fn is_retried(&self) -> bool {
        self.last_failure.is_some() && !self.writes.is_empty()
    }
}
