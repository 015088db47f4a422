//! One run of one subject: call, check, write, report.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kubewright_model::contract::{CallError, Called, FailedWrite, Plan, Priority, Request, Seed, SeedKey};
use kubewright_model::memory::{Owner, Share};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::context::{Context, Output, Subjects};
use super::flapping::Flapping;
use super::pacing::Pacer;
use super::unreached::UsualReads;
use super::{Failure, Mode, Pacing, Report};
use crate::cache::{Charge, ObjectState, Subscription};
use crate::call::{PlanCheck, ReadLog, Reader};
use crate::metrics::labels;
use crate::retry::ATTEMPTS;
use crate::schedule::{SubjectId, Ticket, Trigger, Waker};
use crate::write::{EventMemory, Executed, Execution, Step, WriteMemory, WriteOutcome};

const DRY_RUN_ATTEMPTS: usize = 3;

/// What the host keeps of a subject from one run to the next.
#[derive(Default)]
pub struct SubjectState {
    pub failed_writes: Vec<FailedWrite>,
    pub events: EventMemory,
    pub pacer: Pacer,
    pub flapping: Flapping,
    pub subscriptions: Vec<Subscription>,
    /// What a third party is charged for all this.
    pub charge: Option<Charge>,
    /// The memory that its next call is expected to need.
    expected_bytes: usize,
    /// Of its last call.
    was_stopped: Option<bool>,
    writes: WriteMemory,
    runs: u64,
    /// Kept only for an observer.
    usual_reads: UsualReads,
}

/// A call, and the check of its plan.
pub struct Planned {
    pub request: Request,
    /// The plan, whose writes have become the steps.
    pub result: Result<(Plan, Vec<Step>), Failure>,
    pub computed: Duration,
    /// It was stopped because the host's memory budget ran out, which may be others' doing.
    pub is_exhausted: bool,
    log: String,
    /// The plan as the guest returned it, if anyone will look.
    original: Option<Plan>,
    bytes: usize,
}

impl Planned {
    pub fn steps(&self) -> &[Step] {
        self.result.as_ref().map_or(&[], |(_, steps)| steps)
    }
}

impl SubjectState {
    /// A failed call may not have reached all of its reads, so the earlier ones go on waking it. They are dropped from
    /// time to time, so that a subject that keeps failing does not pile them up.
    fn subscribe(&mut self, subscriptions: Vec<Subscription>, call_failed: bool) {
        if !call_failed || self.subscriptions.len() > 8 * subscriptions.len() + 64 {
            self.subscriptions.clear();
        }
        self.subscriptions.extend(subscriptions);
        self.subscriptions.shrink_to_fit();
    }
}

/// What the writes are known to have made of their targets. Most subresources do not answer with their object, which
/// is then read afterwards, and may have someone else's change in it.
fn made_states(steps: &[Step], outcomes: &[WriteOutcome]) -> HashSet<ObjectState> {
    let state = |(step, outcome): (&Step, &WriteOutcome)| match (outcome, step.write.subresource.as_deref()) {
        (WriteOutcome::Made { before: Some(before), after: Some(after) }, _) if before.is_version_of(after) => None,
        (WriteOutcome::Made { before, after }, None | Some("status")) => {
            Some(ObjectState::of(before.as_deref(), after.as_deref()))
        }
        _ => None,
    };
    steps.iter().zip(outcomes).filter_map(state).collect()
}

impl Context {
    /// `slot` is one of the module's concurrent calls.
    pub(super) async fn run(self: Arc<Self>, ticket: Ticket, slot: OwnedSemaphorePermit) {
        let (id, Subjects { queue, states, suspects, places, .. }) = (&ticket.subject, &self.subjects);
        let Output { mode, fence, writer, observer, .. } = &self.output;
        let mut state = states.lock().remove(id).unwrap_or_default();
        state.runs += 1;
        let (is_live, mut slot) = (self.pacing == Pacing::Live, Some(slot));
        let will_write = is_live && *mode == Mode::Enforce && fence.is_open() && self.hooks().is_empty();
        let waker = Waker { queue: queue.clone(), subject: id.clone() };
        let reader = Reader::of_run(self.environment.clone(), waker, will_write);
        let started = Instant::now();
        let planning = async {
            let mut one_at_a_time = None;
            if is_live && suspects.includes(state.was_stopped) {
                slot = None;
                one_at_a_time = Some(suspects.enter().await);
            }
            let memory = Arc::new(self.engine().memory.admit(&self.owner, state.expected_bytes).await);
            let mut planned = self.plan(id, &reader, &state, &memory, observer.is_some()).await;
            // A call that was stopped for want of memory would have gone on growing.
            state.expected_bytes = memory.end_call(planned.bytes) * if memory.is_stopped() { 2 } else { 1 };
            state.was_stopped = Some(suspects.count(&planned));
            drop(one_at_a_time);
            self.charge_for(id, &mut planned, &reader, &mut state);
            let kibibytes = (planned.bytes.min(self.limits.plan_bytes) / 1024).try_into().unwrap_or(u32::MAX);
            (self.environment.budgets.plans.acquire_many(kibibytes).await, memory, planned)
        };
        // Boxed, so that a run which then waits for its writes holds little memory.
        let Some((budget, memory, mut planned)) = Box::pin(self.stopping.run_until_cancelled(planning)).await else {
            return;
        };
        self.count_call(&ticket, &planned, started);
        if is_live {
            // Other subjects can be called while this one waits for its writes.
            drop(slot);
        }

        if planned.steps().iter().any(|step| step.write.priority != Priority::Normal) {
            places.close();
        }
        state.subscribe(std::mem::take(&mut *reader.subscriptions.lock()), planned.result.is_err());
        queue.set_targets(id, planned.steps().iter().map(|step| &step.write.target));
        let withhold = *mode == Mode::Shadow
            || !fence.is_open()
            || !Box::pin(self.hooks_allow(&ticket, &planned, &reader, &state.writes)).await;
        let execution = Execution::new(writer, withhold, ticket.superseded.child_token());
        let (mut executed, exhausted) = execution.run_until(planned.steps(), &mut state.writes, memory.stopped()).await;
        PlanCheck(&reader).withhold_causes(planned.steps(), &mut executed.outcomes);
        self.count_writes(planned.steps(), &executed.outcomes);
        planned.is_exhausted = memory.is_stopped();
        if let (Some(cause), Ok(_)) = (exhausted, &planned.result) {
            planned.result =
                Err(Failure::Call(CallError::Trapped(format!("its waiting writes were dropped: {cause}"))));
        }

        let mut read_log = std::mem::take(&mut *reader.read_log.lock());
        read_log.turn = None;
        let made = made_states(planned.steps(), &executed.outcomes);
        let next = self.conclude(&ticket, &planned, &executed, &read_log, withhold, &mut state);
        if let Some(observer) = observer {
            let mut report = self.report(Some(&ticket.cause.trigger), (planned, executed, read_log));
            Box::pin(self.stopping.run_until_cancelled(state.usual_reads.complete(&self.environment, &mut report)))
                .await;
            observer.observe(report);
        }
        drop((budget, memory));

        states.lock().insert(id.clone(), state);
        let forgotten = queue.finish(id, next, &made, || states.lock().remove(id));
        if forgotten.is_some() {
            self.forget(id);
            // If it has come back meanwhile, that may have removed the note and the status of its new run.
            queue.wake(id, Trigger::Retry);
        }
        self.open_notes_if_ready(id.reconciler);
    }

    /// What a plan's writes would come to. None is sent.
    pub(super) async fn rehearse(&self, planned: &Planned, mut memory: WriteMemory) -> Executed {
        Execution::new(&self.output.writer, true, self.stopping.child_token()).run(planned.steps(), &mut memory).await
    }

    /// A run outside the queue, which has no memory of earlier ones and writes nothing.
    pub(super) async fn run_tentatively(&self, id: &SubjectId, keep_plan: bool) -> (Planned, Executed, ReadLog) {
        let (owner, mut attempts) = (Owner { is_tentative: true, ..self.owner.clone() }, 0);
        // It is the first to be stopped when others fill the budget, which says nothing about the module. A later
        // attempt reserves all that it may need.
        loop {
            let reader = Reader::new(self.environment.clone(), ATTEMPTS);
            let reserved = if attempts == 0 { 0 } else { self.limits.memory_bytes };
            let memory = Arc::new(self.engine().memory.admit(&owner, reserved).await);
            let planned = self.plan(id, &reader, &SubjectState::default(), &memory, keep_plan).await;
            attempts += 1;
            let was_stopped = memory.is_stopped();
            drop(memory);
            if !was_stopped || attempts == DRY_RUN_ATTEMPTS {
                let executed = self.rehearse(&planned, WriteMemory::default()).await;
                return (planned, executed, std::mem::take(&mut *reader.read_log.lock()));
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn plan(
        &self,
        id: &SubjectId,
        reader: &Arc<Reader>,
        state: &SubjectState,
        memory: &Arc<Share>,
        keep_plan: bool,
    ) -> Planned {
        let reconciler = self.reconciler(id.reconciler);
        if reconciler.serial {
            reader.take_turn().await;
        }
        let seed = match &self.seed {
            Some(seed) => seed.derive(&format!("{} {} {} {}", self.label, reconciler.name, id.key, state.runs)),
            None => SeedKey::fresh(),
        };
        let request = Request {
            reconciler: reconciler.name.clone(),
            subject: id.key.clone(),
            now: self.engine().clock.now(),
            seed: Some(Seed::Key(seed)),
            settings: self.module.settings.clone(),
            failed_writes: state.failed_writes.clone(),
        };
        let Called { result, log, bytes, computed, .. } =
            self.module.guest.reconcile(&request, &self.limits, reader.clone(), memory.clone()).await;
        for line in log.lines().filter(|line| !line.is_empty()) {
            tracing::info!("{}", line.escape_debug());
        }
        let original = if keep_plan { result.as_ref().ok().cloned() } else { None };
        let (awaited_notes, subject) = (reader.read_log.lock().awaited_notes, self.subject(id).object);
        let result = match (result, awaited_notes) {
            (Ok(mut plan), _) => {
                let writes = std::mem::take(&mut plan.writes);
                let steps = PlanCheck(reader).steps(writes, &mut plan.events, subject.as_ref()).await;
                let gauges = plan.gauges.iter().try_for_each(|it| it.series.validate(&self.module.description.gauges));
                gauges.and(steps.map_err(|denial| denial.0)).map(|steps| (plan, steps)).map_err(Failure::Refused)
            }
            (Err(CallError::Failed(message)), Some(awaited)) => {
                Err(match self.environment.notes.wait(id.reconciler, awaited) {
                    Ok(()) => Failure::Waiting(message),
                    Err(deadlock) => Failure::Call(CallError::Failed(deadlock)),
                })
            }
            (Err(error), _) => Err(Failure::Call(error)),
        };
        // Events take their objects' UIDs from what the call saw.
        let events = result.iter().flat_map(|(plan, _)| &plan.events);
        let regarded = events.flat_map(|event| event.regarding.iter().chain(&event.related)).chain(&subject);
        reader.read_log.lock().seen.keep_only(regarded);
        Planned { request, result, computed, is_exhausted: false, log, original, bytes }
    }

    /// A dry run has no trigger.
    pub(super) fn report(&self, trigger: Option<&Trigger>, run: (Planned, Executed, ReadLog)) -> Report {
        let (planned, Executed { outcomes, .. }, read_log) = run;
        Report {
            module: self.environment.name.clone(),
            trigger: trigger.map_or_else(|| "dry run".into(), Trigger::to_string),
            changed: if let Some(Trigger::Changed(object)) = trigger { Some((**object).clone()) } else { None },
            request: planned.request,
            reads: read_log.transcript,
            unreached: Vec::new(),
            log: planned.log,
            plan: planned.original,
            failure: planned.result.err(),
            denials: read_log.denials,
            outcomes,
        }
    }

    fn count_call(&self, ticket: &Ticket, planned: &Planned, started: Instant) {
        let metrics = &self.engine().metrics;
        let outcome = planned.result.as_ref().map_or_else(|failure| failure.names().0, |_| "ok");
        let names = [("module", &*self.label), ("reconciler", &planned.request.reconciler), ("outcome", outcome)];
        metrics.calls.get_or_create(&labels(&names)).inc();
        metrics.traps.get_or_create(&labels(&names[..1])).inc_by((outcome == "trap").into());
        metrics.call_seconds.get_or_create(&labels(&names[..2])).observe(started.elapsed().as_secs_f64());
        metrics.queue_wait_seconds.get_or_create(&labels(&names[..1])).observe(ticket.waited.as_secs_f64());
        tracing::debug!(trigger = %ticket.cause.trigger, outcome, took = ?started.elapsed(), "called");
    }

    fn count_writes(&self, steps: &[Step], outcomes: &[WriteOutcome]) {
        let names =
            Vec::from_iter(steps.iter().zip(outcomes).map(|(step, it)| (step.write.operation.name(), it.name())));
        for alike in names.chunk_by(PartialEq::eq) {
            let names = labels(&[("module", &self.label), ("verb", alike[0].0), ("outcome", alike[0].1)]);
            self.engine().metrics.writes.get_or_create(&names).inc_by(alike.len() as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use kubewright_model::cluster::ApiError;
    use kubewright_model::contract::{Operation, Write};
    use kubewright_model::object::{Key, Kind, Object, ObjectRef};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_run_claims_only_the_changes_that_it_is_known_to_have_made() {
        let target = ObjectRef { kind: Kind::new("v1", "Node"), key: Key::new(None, "a") };
        let at = |version: u32| {
            let metadata = json!({"name": "a", "resourceVersion": version.to_string()});
            Some(Arc::new(Object::from_value(&target.kind, &json!({"metadata": metadata})).unwrap()))
        };
        let claims = |subresource: Option<&str>, after| {
            let write = Write::new(target.clone(), Operation::MergePatch(json!({})));
            let step =
                Step::new(Write { subresource: subresource.map(Into::into), ..write }, Err(ApiError::too_large()));
            made_states(&[step], &[WriteOutcome::Made { before: at(1), after: at(after) }])
        };
        let second = HashSet::from([ObjectState::of(None, at(2).as_deref())]);
        assert_eq!([claims(None, 2), claims(Some("status"), 2)], [second.clone(), second]);
        // The first is someone else's version, and the second may have someone else's change in it.
        assert_eq!([claims(None, 1), claims(Some("scale"), 2)], [HashSet::new(), HashSet::new()]);
    }
}
