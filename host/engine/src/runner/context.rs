//! What a runner's tasks share.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kubewright_model::contract::{Limits, ReadError, Reconciler, SeedKey};
use kubewright_model::memory::Owner;
use kubewright_model::object::ObjectRef;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::gauges::Gauges;
use super::greed::Suspects;
use super::run::SubjectState;
use super::{Mode, Observer, Pacing, RunHook, RunnerConfig, Status, Subject};
use crate::call::{Environment, Module};
use crate::engine::Engine;
use crate::metrics::labels;
use crate::schedule::{Queue, SubjectId};
use crate::work::WorkCount;
use crate::write::{EventSender, Fence, Writer};

/// For each write that may be in flight. The plans of further runs would only wait, take memory and go stale.
const RUNS_PER_WRITE: usize = 16;

pub struct Context {
    /// Its name in logs and metrics.
    pub label: String,
    /// Its name in the memory budget.
    pub owner: Owner,
    pub module: Module,
    pub limits: Limits,
    pub pacing: Pacing,
    pub seed: Option<SeedKey>,
    pub environment: Arc<Environment>,
    pub subjects: Subjects,
    pub output: Output,
    pub stopping: CancellationToken,
    pub tasks: TaskTracker,
}

/// What is kept about the subjects.
pub struct Subjects {
    pub queue: Arc<Queue>,
    pub work: WorkCount,
    /// Of those that are not running.
    pub states: Mutex<HashMap<SubjectId, Box<SubjectState>>>,
    pub status: Mutex<Status>,
    pub gauges: Mutex<Gauges>,
    pub suspects: Suspects,
    /// One for each run, while the module's writes are all normal. Only a call can tell that a subject's writes should
    /// go before others', so the first other priority closes this, which lifts the limit.
    pub places: Arc<Semaphore>,
}

/// Where the results of runs go.
pub struct Output {
    pub mode: Mode,
    pub fence: Fence,
    pub writer: Arc<Writer>,
    pub events: EventSender,
    pub observer: Option<Arc<dyn Observer>>,
    pub hooks: Mutex<Vec<Weak<dyn RunHook>>>,
}

impl Context {
    /// The future sends its Events.
    pub fn new(engine: &Arc<Engine>, config: RunnerConfig) -> (Self, impl Future<Output = ()> + Send + use<>) {
        let RunnerConfig { name, module, permissions, mut limits, mode, pacing, seed, candidate, fence, observer } =
            config;
        let label = if candidate { format!("{name}:candidate") } else { name.clone() };
        if pacing == Pacing::Deterministic {
            (limits.concurrent_calls, limits.concurrent_writes, limits.concurrent_urgent_writes) = (1, 1, 1);
            limits.writes_per_second = u32::MAX;
        }
        let reconcilers = &module.description.reconcilers;
        engine.metrics.introduce(&label);
        let busy_subjects = engine.metrics.busy_subjects.get_or_create(&labels(&[("module", &label)])).clone();
        let work = WorkCount { engine: engine.unfinished.clone(), module: busy_subjects };
        let not_listed =
            |it: &Reconciler| (it.name.clone(), ReadError::Unavailable("its subjects are not listed yet".into()));
        let (stopping, connections) = (CancellationToken::new(), engine.connections.clone());
        let places = RUNS_PER_WRITE.saturating_mul(limits.concurrent_writes).max(limits.concurrent_calls);
        let singletons = reconcilers.iter().map(|it| it.subject.is_none()).collect();
        let subjects = Subjects {
            queue: Arc::new(Queue::new(singletons, work.clone(), stopping.clone())),
            work,
            states: Mutex::default(),
            gauges: Mutex::default(),
            suspects: Suspects::default(),
            places: Arc::new(Semaphore::new(places)),
            status: Mutex::new(Status { unlisted: reconcilers.iter().map(not_listed).collect(), ..Status::default() }),
        };

        let writer =
            Arc::new(Writer::new(engine.cluster.clone(), connections, &limits, fence.clone(), stopping.clone()));
        let dropped_events = engine.metrics.dropped_events.get_or_create(&labels(&[("module", &label)])).clone();
        // Events wait behind the writes, so one change may queue one for every subject. No budget covers their memory.
        let room = if permissions.third_party { 4096 } else { 65_536 };
        let (events, event_delivery) = EventSender::new(&name, &label, room, dropped_events, writer.clone());
        // By label, so that a candidate cannot spend what the enforcing version needs.
        let kept = engine.kept_for(&label);
        let keeps_reads = observer.as_ref().is_some_and(|observer| observer.needs_reads());
        let environment = Environment::new(engine.clone(), name, kept, permissions, reconcilers, &limits, keeps_reads);
        let (environment, output) =
            (Arc::new(environment), Output { mode, fence, writer, events, observer, hooks: Mutex::default() });
        let (owner, tasks) = (Owner { module: label.as_str().into(), is_tentative: candidate }, TaskTracker::new());
        let this = Self { label, owner, module, limits, pacing, seed, environment, subjects, output, stopping, tasks };
        (this, event_delivery)
    }

    pub fn engine(&self) -> &Engine {
        &self.environment.engine
    }

    pub fn reconciler(&self, index: usize) -> &Reconciler {
        &self.module.description.reconcilers[index]
    }

    pub fn subject(&self, SubjectId { reconciler, key }: &SubjectId) -> Subject {
        let Reconciler { name, subject, .. } = self.reconciler(*reconciler);
        Subject { reconciler: name.clone(), object: subject.clone().map(|kind| ObjectRef { kind, key: key.clone() }) }
    }
}
