//! Turns the cache's notices into work for the queue.

use std::fmt;
use std::sync::Arc;

use kubewright_model::object::ObjectRef;
use tokio::sync::mpsc;

use super::{Queue, SubjectId};
use crate::cache::{Listener, Notice, Snapshot};
use crate::work::{WorkCount, WorkGuard};

/// Why a subject runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// It became a subject, or stopped being one.
    Membership {
        present: bool,
    },
    Changed(Box<ObjectRef>),
    Reset(&'static str),
    /// The time that its last plan asked for.
    Timer,
    /// Its last plan failed or conflicted, or was held back.
    Retry,
}

impl fmt::Display for Trigger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Membership { present: true } => formatter.write_str("first run"),
            Self::Membership { present: false } => formatter.write_str("the subject is gone or no longer matches"),
            Self::Changed(object) => write!(formatter, "{object} changed"),
            Self::Reset(cause) => formatter.write_str(cause),
            Self::Timer => formatter.write_str("timer"),
            Self::Retry => formatter.write_str("retry"),
        }
    }
}

/// Wakes one subject.
pub struct Waker {
    pub queue: Arc<Queue>,
    pub subject: SubjectId,
}

impl Listener for Waker {
    fn notify(&self, notice: Notice<'_>) {
        let trigger = match notice {
            Notice::Object { kind, key, .. } | Notice::Unwatched { kind, key } => {
                Trigger::Changed(ObjectRef { kind: kind.clone(), key: key.clone() }.into())
            }
            Notice::Reset(cause) => Trigger::Reset(cause),
        };
        self.queue.wake(&self.subject, trigger);
    }
}

/// Wakes it for any change but those that its own run makes.
pub struct IgnoringOwnWrites(pub Arc<Waker>);

impl Listener for IgnoringOwnWrites {
    fn notify(&self, notice: Notice<'_>) {
        let Notice::Object { kind, key, state, .. } = notice else { return self.0.notify(notice) };
        self.0.queue.wake_unless_own(&self.0.subject, ObjectRef { kind: kind.clone(), key: key.clone() }, state);
    }
}

/// Makes subjects of the objects that one read finds.
pub struct SubjectList {
    pub queue: Arc<Queue>,
    pub reconciler: usize,
    /// Tells this list from the reconciler's others.
    pub list_id: usize,
    /// Is sent a piece of work when the read must be made again.
    pub outdated: mpsc::Sender<WorkGuard>,
    pub work: WorkCount,
}

impl Listener for SubjectList {
    fn begin(&self, snapshot: &Snapshot) {
        self.queue.replace_members(self.reconciler, self.list_id, snapshot.objects.iter().map(|object| &object.key));
    }

    fn notify(&self, notice: Notice<'_>) {
        match notice {
            Notice::Object { key, present, .. } => self.queue.set_member(self.reconciler, self.list_id, key, present),
            // A full channel has the same request in it already.
            Notice::Unwatched { .. } | Notice::Reset(_) => drop(self.outdated.try_send(self.work.begin())),
        }
    }
}
