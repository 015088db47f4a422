//! Lets a runner's owner see each plan before it is written, and withhold it.

use std::sync::Arc;

use async_trait::async_trait;
use kubewright_model::object::ObjectRef;

use super::context::Context;
use super::run::Planned;
use super::{Difference, RunSummary, Runner, Subject};
use crate::call::Reader;
use crate::schedule::{Ticket, Trigger};
use crate::write::WriteMemory;

#[async_trait]
pub trait RunHook: Send + Sync {
    /// Is asked when a plan would change something and the runner may write. If it says no, the plan is withheld as a
    /// shadow's is, until [`Runner::wake`] or a change runs the subject again.
    async fn may_write(&self, _plan: &PendingPlan) -> bool {
        true
    }

    /// `exists` is false in the last run of a subject that is gone.
    fn finished(&self, subject: &Subject, exists: bool, run: &RunSummary);
}

/// A plan that is about to be written.
pub struct PendingPlan {
    pub subject: Subject,
    /// The subject is gone, and this is its last run.
    pub is_gone: bool,
    /// The cluster's object whose change woke the subject, if one did.
    pub changed: Option<ObjectRef>,
    pub read_notes: bool,
    /// Those that would change something.
    pub writes: Vec<Difference>,
}

impl Runner {
    /// The hook is used for as long as its owner keeps it.
    pub fn add_hook(&self, hook: &Arc<impl RunHook + 'static>) {
        let hook: Arc<dyn RunHook> = hook.clone();
        let mut hooks = self.context.output.hooks.lock();
        hooks.retain(|hook| hook.strong_count() > 0);
        hooks.push(Arc::downgrade(&hook));
    }

    pub fn wake(&self, subject: &Subject, cause: &'static str) {
        if let Some(id) = self.id_of(subject) {
            self.context.subjects.queue.wake(&id, Trigger::Reset(cause));
        }
    }

    pub fn wake_all(&self, cause: &'static str) {
        self.context.subjects.queue.wake_all(cause);
    }

    /// Whether this replica may write for the module.
    pub fn leads(&self) -> bool {
        self.context.output.fence.is_open()
    }

    pub fn has_subject(&self, subject: &Subject) -> bool {
        self.id_of(subject).is_some_and(|id| self.context.subjects.queue.is_member(&id))
    }

    /// Whether nothing but a timer will run this subject, which is also so if it is none of the runner's.
    pub fn is_settled(&self, subject: &Subject) -> bool {
        self.id_of(subject).is_none_or(|id| self.context.subjects.queue.is_settled(&id))
    }

    /// Whether it has run every subject, and none is queued or running.
    pub fn is_idle(&self) -> bool {
        self.has_run_every_subject() && self.context.subjects.queue.is_idle()
    }
}

impl Context {
    pub(super) fn hooks(&self) -> Vec<Arc<dyn RunHook>> {
        self.output.hooks.lock().iter().filter_map(std::sync::Weak::upgrade).collect()
    }

    pub(super) async fn hooks_allow(
        &self,
        ticket: &Ticket,
        planned: &Planned,
        reader: &Reader,
        memory: &WriteMemory,
    ) -> bool {
        let hooks = self.hooks();
        if hooks.is_empty() {
            return true;
        }
        let executed = self.rehearse(planned, memory.clone()).await;
        let RunSummary { withheld: writes, notes_read, .. } =
            RunSummary::of(planned, &executed, &reader.read_log.lock(), None);
        if writes.is_empty() {
            return true;
        }

        let subject = self.subject(&ticket.subject);
        // A subject from the version before is in no list until this version's own list has arrived.
        let is_listed = !self.subjects.status.lock().unlisted.contains_key(&subject.reconciler);
        let is_member = self.subjects.queue.is_member(&ticket.subject);
        let changed = match &ticket.cause.trigger {
            Trigger::Changed(object) if !self.environment.notes.are_of_kind(&object.kind) => Some((**object).clone()),
            _ => None,
        };
        let read_notes = !notes_read.is_empty();
        let plan = PendingPlan { subject, is_gone: is_listed && !is_member, changed, read_notes, writes };
        for hook in hooks {
            if self.stopping.run_until_cancelled(hook.may_write(&plan)).await != Some(true) {
                // The queue forgets a subject that is in no list, unless it is to be retried.
                reader.read_log.lock().needs_retry |= !is_member;
                return false;
            }
        }
        true
    }
}
