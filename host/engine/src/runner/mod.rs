//! One version of one module at work.

mod admission;
mod config;
mod context;
mod cpu_share;
mod finish;
mod flapping;
mod gauges;
mod greed;
mod hook;
mod pacing;
mod preview;
mod report;
mod rivals;
mod run;
mod subjects;
mod summary;
mod unreached;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::{BoxFuture, FutureExt};
use kubewright_model::contract::{ReadError, Reconciler};
use kubewright_model::object::Key;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracing::Instrument;

pub use self::admission::{Exemptions, GrantedRule, Response};
pub use self::config::{Mode, RunnerConfig};
use self::context::Context;
pub use self::hook::{PendingPlan, RunHook};
pub use self::pacing::Pacing;
pub use self::preview::DryRuns;
pub use self::report::{Difference, Failure, Observer, Report, Status, Subject, true_conditions};
pub use self::rivals::Rivalry;
pub use self::summary::{Fault, FaultKind, RunSummary};
use crate::cache::Charge;
use crate::call::{Module, Reader};
use crate::engine::Engine;
use crate::retry::ATTEMPTS;
use crate::schedule::{SubjectId, Trigger};
use crate::write::WriteLoad;

/// Dropping it stops it, without waiting as [`Runner::stop`] does.
pub struct Runner {
    context: Arc<Context>,
    /// Taken by `start`.
    event_delivery: Mutex<Option<BoxFuture<'static, ()>>>,
    has_run_every_subject: AtomicBool,
    /// For the notes that a third party's trial has published.
    trial_charge: Mutex<Option<Charge>>,
    admissions: Semaphore,
}

impl Engine {
    /// A runner that does nothing until it is started, but can already be tried.
    pub fn runner(self: &Arc<Self>, config: RunnerConfig) -> Runner {
        let (context, event_delivery) = Context::new(self, config);
        Runner {
            admissions: Semaphore::new(context.limits.concurrent_calls),
            context: Arc::new(context),
            event_delivery: Mutex::new(Some(Box::pin(event_delivery))),
            has_run_every_subject: false.into(),
            trial_charge: Mutex::default(),
        }
    }
}

impl Runner {
    pub fn name(&self) -> &str {
        &self.context.environment.name
    }

    pub fn module(&self) -> &Module {
        &self.context.module
    }

    pub fn mode(&self) -> Mode {
        self.context.output.mode
    }

    pub fn status(&self) -> Status {
        self.with_status(Status::clone)
    }

    /// Looks at the status without copying it. Runs wait meanwhile.
    pub fn with_status<T>(&self, look: impl FnOnce(&Status) -> T) -> T {
        look(&self.context.subjects.status.lock())
    }

    /// Whether its first pass is over, so that its status tells of all subjects.
    pub fn has_run_every_subject(&self) -> bool {
        let now = self.with_status(Status::is_synced) && self.has_run_listed_subjects();
        self.has_run_every_subject.fetch_or(now, Ordering::Relaxed) || now
    }

    /// The same, but for the reconcilers that may not list their subjects.
    pub fn has_run_listed_subjects(&self) -> bool {
        let mut reconcilers = 0..self.module().description.reconcilers.len();
        self.with_status(Status::is_synced_or_refused)
            && reconcilers.all(|index| self.context.subjects.queue.all_have_run(index))
    }

    /// Runs each subject again whose withheld writes are to objects that have changed since. A write to a field that
    /// the plan did not read wakes nobody, and the version that enforces may have made that very write.
    pub fn recheck_differences(&self) {
        let (engine, queue) = (self.context.engine(), &self.context.subjects.queue);
        // The cache's lock is not taken under that of the status.
        for (subject, differences) in self.with_status(|status| status.differences.clone()) {
            if differences.iter().any(|difference| difference.is_stale(&engine.cache))
                && let Some(id) = self.id_of(&subject)
            {
                queue.wake(&id, Trigger::Reset("the target of a withheld write changed"));
            }
        }
    }

    /// Queues the subjects that it shares with the version before it, so that one which is deleted during the swap
    /// still gets its last call.
    pub fn inherit_subjects(&self, predecessor: &Self) {
        let [ours, theirs] = [self, predecessor].map(|runner| &runner.module().description.reconcilers);
        let counterpart = |theirs: &Reconciler| ours.iter().position(|it| it == theirs && it.subject.is_some());
        predecessor
            .context
            .subjects
            .queue
            .hand_over(&self.context.subjects.queue, theirs.iter().map(counterpart).collect());
    }

    pub fn subject_count(&self) -> usize {
        self.context.subjects.queue.subject_count()
    }

    pub fn queue_depth(&self) -> usize {
        self.context.subjects.queue.depth()
    }

    pub fn write_load(&self) -> WriteLoad {
        self.context.output.writer.gate.load()
    }

    /// Runs every subject, and goes on until it is stopped. Later calls do nothing.
    pub fn start(&self) {
        let Some(event_delivery) = self.event_delivery.lock().take() else { return };
        let context = &self.context;
        for (index, reconciler) in context.module.description.reconcilers.iter().enumerate() {
            if reconciler.subject.is_none() {
                context.subjects.queue.set_member(index, 0, &Key::new(None, &reconciler.name), true);
            }
            context.spawn_until_stopped(context.clone().follow_subjects(index, context.subjects.work.begin()));
        }
        let queue = context.subjects.queue.clone();
        context
            .spawn_until_stopped(context.output.fence.on_opening(move || queue.wake_all("this replica began to lead")));
        context.tasks.spawn(event_delivery);
        context.spawn_until_stopped(context.clone().dispatch());
        context.tasks.close();
        let context = context.clone();
        tokio::spawn(async move {
            context.tasks.wait().await;
            context.subjects.queue.relieved().await;
            context.release();
        });
    }

    /// Starts no further call or write, and returns once the writes in flight have ended and are in the cache.
    /// The watches run on for a while, for a successor.
    pub async fn stop(&self) {
        self.context.stopping.cancel();
        self.context.tasks.close();
        self.context.tasks.wait().await;
    }

    /// The current subjects of the reconciler at this position. A kind that is not installed has none.
    pub async fn subjects_of(&self, reconciler: usize) -> Result<Vec<Subject>, ReadError> {
        let context = &self.context;
        let reader = Reader::new(context.environment.clone(), ATTEMPTS);
        match context.list_subjects(reconciler, &reader, |_| None).await {
            Ok(keys) => Ok(keys.into_iter().map(|key| context.subject(&SubjectId { reconciler, key })).collect()),
            Err(ReadError::NoSuchKind(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// Plans and checks one subject now, and writes nothing. `None` if the module has no such reconciler.
    pub async fn dry_run(&self, subject: &Subject) -> Option<Report> {
        Some(self.context.report(None, self.context.run_tentatively(&self.id_of(subject)?, true).await))
    }

    fn id_of(&self, subject: &Subject) -> Option<SubjectId> {
        let reconciler = self.module().description.reconcilers.iter().position(|it| it.name == subject.reconciler)?;
        Some(SubjectId { reconciler, key: subject.key() })
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.context.stopping.cancel();
    }
}

impl Context {
    fn spawn_until_stopped(&self, task: impl Future<Output = ()> + Send + 'static) {
        let span = tracing::error_span!("module", module = self.label);
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task).instrument(span));
    }

    async fn dispatch(self: Arc<Self>) {
        let slots = Arc::new(Semaphore::new(self.limits.concurrent_calls));
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let place = self.subjects.places.clone().acquire_owned().await.ok();
            let ticket = self.subjects.queue.next().await;
            let span = tracing::error_span!(parent: None, "run", module = self.label, subject = %self.subject(&ticket.subject));
            self.tasks.spawn(self.clone().run(ticket, slot).map(|()| drop(place)).instrument(span));
        }
    }

    /// Lets go of the subscriptions, so that the watches can end.
    fn release(&self) {
        let states = std::mem::take(&mut *self.subjects.states.lock());
        drop(states);
        self.subjects.queue.clear();
    }
}
