//! The result for one object.

use kubewright_sdk::prelude::*;
use kubewright_sdk::{ConditionStatus, WriteId};

use super::Problem;
use crate::api::status::{Entry, EntryStatus, READY};

const MAX_MESSAGE: usize = 512;

pub struct Item {
    pub target: ObjectRef,
    pub tenant: String,
    pub origin: String,
    pub state: State,
    /// In order, each waiting for the one before.
    pub writes: Vec<WriteId>,
    /// Why the last plan's write to it failed.
    pub last_failure: Option<Problem>,
    /// The replica that exists now, if any.
    pub(super) replica: Option<Replica>,
    pub(super) ready_since: Option<Timestamp>,
}

pub(super) struct Replica {
    uid: String,
    adopted: bool,
}

/// How an object stands once its writes have succeeded.
pub enum State {
    Applied {
        adopted: bool,
    },
    Removed,
    /// It is not pruned, because what may have produced it failed.
    Held,
    Waiting(&'static str),
    Failed(Problem),
    /// It cannot be pruned, and does not hold up the resource's deletion.
    Abandoned(Problem),
}

/// What to assume of the writes that failed last time.
#[derive(Clone, Copy, PartialEq)]
pub enum Outlook {
    AsLastTime,
    Success,
}

impl Item {
    /// Starts from what the last status said, which stands if the object cannot be read.
    pub fn new(target: ObjectRef, listed: Option<&Entry>) -> Self {
        let status = listed.and_then(|entry| entry.status.as_ref());
        let adopted = status.is_some_and(|status| !status.created);
        Self {
            target,
            tenant: listed.map(|entry| entry.tenant.clone()).unwrap_or_default(),
            origin: listed.map(|entry| entry.origin.clone()).unwrap_or_default(),
            state: State::Held,
            writes: Vec::new(),
            last_failure: None,
            replica: listed.map(|entry| Replica { uid: entry.uid.clone(), adopted }),
            ready_since: status
                .filter(|status| status.status == ConditionStatus::True)
                .and_then(|status| status.last_apply),
        }
    }

    /// Records the UID of our replica and whether it was adopted, or that there is none.
    pub fn observe(&mut self, replica: Option<(&str, bool)>) {
        self.replica = replica.map(|(uid, adopted)| Replica { uid: uid.into(), adopted });
    }

    pub(super) fn is_retried(&self) -> bool {
        self.last_failure.is_some() && !self.writes.is_empty()
    }

    fn failure(&self, outlook: Outlook) -> Option<&Problem> {
        self.last_failure.as_ref().filter(|_| self.is_retried() && outlook == Outlook::AsLastTime)
    }

    pub(super) fn problem(&self, outlook: Outlook) -> Option<&Problem> {
        match &self.state {
            State::Failed(problem) | State::Abandoned(problem) => Some(problem),
            _ => self.failure(outlook),
        }
    }

    /// Its entry in our own shape, unless it is gone.
    pub(super) fn entry(&self, outlook: Outlook, now: Timestamp) -> Option<Entry> {
        let mut status = EntryStatus {
            r#type: READY.into(),
            created: self.replica.as_ref().is_some_and(|replica| !replica.adopted),
            cluster_scoped: self.target.key.namespace.is_none(),
            ..EntryStatus::default()
        };
        (status.status, status.message) = match (self.problem(outlook), &self.state) {
            (Some(problem), _) => (ConditionStatus::False, problem.message.chars().take(MAX_MESSAGE).collect()),
            (_, State::Applied { adopted }) => {
                (status.created, status.last_apply) = (!adopted, self.ready_since.or(Some(now.whole_seconds())));
                (ConditionStatus::True, String::new())
            }
            (_, State::Held) => {
                (ConditionStatus::False, "it is kept while the item that may have produced it fails".into())
            }
            (_, State::Waiting(cause)) => (ConditionStatus::Unknown, (*cause).into()),
            _ => return None,
        };
        let ObjectRef { kind, key } = &self.target;
        Some(Entry {
            api_version: kind.api_version.to_string(),
            group: kind.group().into(),
            version: kind.version().into(),
            kind: kind.kind.to_string(),
            namespace: key.namespace.clone().unwrap_or_default(),
            name: key.name.clone(),
            uid: self.replica.as_ref().map(|replica| replica.uid.clone()).unwrap_or_default(),
            tenant: self.tenant.clone(),
            origin: self.origin.clone(),
            status: Some(status),
        })
    }
}
