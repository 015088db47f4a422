//! Runs a plan's writes: concurrently, but each after those that it waits for.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kubewright_model::cluster::ApiError;
use kubewright_model::contract::{Packed, Priority, Write};
use kubewright_model::object::{Object, secret_hash};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::elide::{Judgement, judge};
use super::gate::Place;
use super::send::mutation_for;
use super::stamp::Changes;
use super::{Presence, Step, Target, WriteOutcome, Writer};
use crate::cache::KindCache;

/// What is kept of a subject's writes from one plan to the next.
#[derive(Clone, Default)]
pub struct WriteMemory {
    /// By a hash of the write.
    writes: HashMap<u64, Remembered>,
    /// When the first of the runs started whose background writes were dropped. The next plan's keep that place in
    /// the line, so that inputs which keep changing cannot starve them.
    waiting_since: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
struct Remembered {
    /// A hash of the target's version at which the write had nothing left to do. It is neither compared nor sent
    /// again until that changes, which also ends the repeats of a write that the server partly ignores.
    settled_at: Option<u64>,
    /// What the server made of a stamped apply.
    changes: Option<Changes>,
}

/// How to run one plan.
pub struct Execution<'a> {
    pub writer: &'a Writer,
    /// Report what is needed, and send nothing.
    pub withhold: bool,
    /// Drops the background writes that have not started. A conflict cancels it too, and the module's stop must.
    pub superseded: CancellationToken,
    /// Drops the other writes that have not started.
    abandoned: CancellationToken,
}

/// What came of a plan's writes.
#[derive(Default)]
pub struct Executed {
    /// One for each step.
    pub outcomes: Vec<WriteOutcome>,
    /// Background writes were dropped, because another plan is on its way or the module is stopping.
    pub was_cut_short: bool,
    /// The server changed an applied value, and one more apply must record that in the stamp.
    pub needs_another_run: bool,
}

struct Done {
    outcome: WriteOutcome,
    /// The target as the next write to it must find it.
    target: Presence,
    remembered: Remembered,
    needs_another_run: bool,
}

/// What a step knows when it starts.
struct Start {
    /// The writes that it needs have succeeded.
    may_run: bool,
    /// What came of the plan's last write to the same object, and what that left.
    earlier: Option<(WriteOutcome, Presence)>,
    remembered: Remembered,
    waiting_since: Option<Instant>,
}

impl<'a> Execution<'a> {
    pub fn new(writer: &'a Writer, withhold: bool, superseded: CancellationToken) -> Self {
        Self { writer, withhold, superseded, abandoned: writer.stopping.child_token() }
    }

    /// If `stop` comes first, the writes that have not started are dropped, and its result is given too.
    pub async fn run_until<T>(
        &self,
        steps: &[Step],
        memory: &mut WriteMemory,
        stop: impl Future<Output = T>,
    ) -> (Executed, Option<T>) {
        let mut running = pin!(self.run(steps, memory));
        tokio::select! {
            biased;
            executed = &mut running => (executed, None),
            cause = stop => {
                self.superseded.cancel();
                self.abandoned.cancel();
                (running.await, Some(cause))
            }
        }
    }

    pub async fn run(&self, steps: &[Step], memory: &mut WriteMemory) -> Executed {
        let mut last_write_to = HashMap::new();
        let previous: Vec<_> =
            steps.iter().enumerate().map(|(id, step)| last_write_to.insert(&step.write.target, id)).collect();
        let mut followers = vec![Vec::new(); steps.len()];
        let mut blockers = vec![0_usize; steps.len()];
        for (id, step) in steps.iter().enumerate() {
            for earlier in step.write.dependencies.iter().map(|it| it.write).chain(previous[id]) {
                followers[earlier].push(id);
                blockers[id] += 1;
            }
        }
        let rank = |id: usize| (steps[id].write.priority, Reverse(id));
        let mut ready: BinaryHeap<_> = (0..steps.len()).filter(|&id| blockers[id] == 0).map(rank).collect();
        let mut done: Vec<Option<Done>> = steps.iter().map(|_| None).collect();
        let (last, started, mut running) = (std::mem::take(memory), Instant::now(), FuturesUnordered::new());
        loop {
            // Queuing no more than the gate admits makes the plans of different subjects alternate.
            while let Some(&(priority, Reverse(id))) = ready.peek()
                && running.len() < self.writer.gate.concurrency(priority)
            {
                ready.pop();
                let (step, identity) = (&steps[id], identity(&steps[id].write));
                let succeeded = |earlier: usize| done[earlier].as_ref().is_some_and(|it| it.outcome.is_success());
                let earlier = previous[id].and_then(|earlier| done[earlier].as_ref());
                let start = Start {
                    may_run: step.write.dependencies.iter().all(|it| !it.needs_success || succeeded(it.write)),
                    earlier: earlier.map(|it| (it.outcome.clone(), it.target.clone())),
                    remembered: last.writes.get(&identity).copied().unwrap_or_default(),
                    waiting_since: last.waiting_since,
                };
                running.push(async move { (id, identity, self.step(step, start).await) });
            }
            let Some((id, identity, result)) = running.next().await else { break };
            memory.writes.insert(identity, result.remembered);
            // The next plan repeats this write, which must not wait for less important ones.
            if matches!(result.outcome, WriteOutcome::Conflict) && steps[id].write.priority != Priority::Background {
                self.superseded.cancel();
            }
            done[id] = Some(result);
            for &follower in &followers[id] {
                blockers[follower] -= 1;
                if blockers[follower] == 0 {
                    ready.push(rank(follower));
                }
            }
            // A long run of unneeded writes never waits for anything.
            tokio::task::coop::consume_budget().await;
        }
        let needs_another_run = done.iter().flatten().any(|done| done.needs_another_run);
        let outcomes: Vec<_> =
            done.into_iter().map(|done| done.map_or(WriteOutcome::Skipped, |it| it.outcome)).collect();
        let was_cut_short =
            self.superseded.is_cancelled() && outcomes.iter().any(|it| matches!(it, WriteOutcome::Skipped));
        if was_cut_short {
            memory.waiting_since = last.waiting_since.or(Some(started));
        }
        Executed { outcomes, was_cut_short, needs_another_run }
    }

    async fn step(&self, step @ Step { write, target, .. }: &Step, start: Start) -> Done {
        let Start { may_run, earlier, remembered, waiting_since } = start;
        let (earlier, presence) = match (earlier, target) {
            (Some((outcome, presence)), _) => (Some(outcome), presence),
            (None, Ok(target)) => (None, Presence::known(target.seen.clone())),
            (None, Err(_)) => (None, Presence::Unknown),
        };
        let ended = |outcome| Done { outcome, target: presence.clone(), remembered, needs_another_run: false };
        let Target { kind_cache, .. } = match target {
            _ if !may_run => return ended(WriteOutcome::Skipped),
            Err(error) => return ended(WriteOutcome::Failed(error.clone())),
            Ok(_) if matches!(presence, Presence::Unknown) => return ended(WriteOutcome::Skipped),
            Ok(target) => target,
        };
        let before = presence.clone().object();
        let settled_at = before.as_deref().and_then(version_hash);
        if settled_at.is_some() && settled_at == remembered.settled_at {
            return ended(WriteOutcome::Unneeded);
        }
        let judgement = judge(step, before.as_deref(), remembered.changes);
        if judgement.is_unneeded {
            // While another host writes, its stamp is the better knowledge.
            let changes = if self.withhold { None } else { judgement.found };
            return Done { remembered: Remembered { settled_at, changes }, ..ended(WriteOutcome::Unneeded) };
        }
        if let Some(outcome) = obstacle(write, before.as_deref(), earlier) {
            return ended(outcome);
        }
        if self.withhold {
            return ended(WriteOutcome::Withheld { before });
        }
        match self.send(step, kind_cache, before, judgement.expected, waiting_since).await {
            WriteOutcome::Made { before, after } => made(step, before, after, judgement),
            WriteOutcome::Conflict => Done { target: Presence::Unknown, ..ended(WriteOutcome::Conflict) },
            outcome => ended(outcome),
        }
    }

    async fn send(
        &self,
        step: &Step,
        kind_cache: &KindCache,
        before: Option<Arc<Object>>,
        expected: Changes,
        waiting_since: Option<Instant>,
    ) -> WriteOutcome {
        let (abandoned, since) = match step.write.priority {
            Priority::Background => (&self.superseded, waiting_since),
            _ => (&self.abandoned, None),
        };
        let Some(permit) = self.writer.permit(Place::new(step.write.priority, since), abandoned).await else {
            return WriteOutcome::Skipped;
        };
        // Only now, and boxed, so that a write which waits holds little memory.
        Box::pin(async move {
            let mutation = match mutation_for(step, kind_cache, before.as_deref(), expected) {
                Ok(mutation) => mutation,
                Err(error) => return WriteOutcome::Failed(error),
            };
            match self.writer.request(permit, &mutation).await {
                Some(result) => self.writer.conclude(kind_cache, &mutation, before, result).await,
                None => WriteOutcome::Skipped,
            }
        })
        .await
    }
}

/// How a needed write ends if its target is not what it takes. `earlier` is the plan's last write to that target.
fn obstacle(write: &Write<Packed>, before: Option<&Object>, earlier: Option<WriteOutcome>) -> Option<WriteOutcome> {
    let failed =
        |code, reason, fault| WriteOutcome::Failed(ApiError::new(code, reason, format!("{} {fault}", write.target)));
    if write.required_uid.as_ref().is_some_and(|uid| before.is_none_or(|it| it.uid != *uid)) {
        return Some(failed(409, "Conflict", "has another UID"));
    }
    let creates = write.subresource.is_none() && matches!(write.operation, Packed::Apply(_) | Packed::Create(_));
    if before.is_some() || creates {
        return None;
    }
    Some(match earlier {
        Some(WriteOutcome::Made { .. }) => WriteOutcome::Unneeded,
        Some(withheld @ WriteOutcome::Withheld { .. }) => withheld,
        Some(WriteOutcome::Failed(_) | WriteOutcome::Skipped) => WriteOutcome::Skipped,
        _ => failed(404, "NotFound", "does not exist"),
    })
}

/// `sent_on` is the judgement that found the write needed.
fn made(step: &Step, before: Option<Arc<Object>>, after: Option<Arc<Object>>, sent_on: Judgement) -> Done {
    let (mut changes, mut needs_another_run, Judgement { found, expected, .. }) = (None, false, sent_on);
    if step.stamp.is_some() {
        changes = judge(step, after.as_deref(), None).found;
        // A webhook that sets a new value every time would make each such apply call for the next.
        let only_recorded_changes = found == Some(expected) && !expected.is_empty();
        needs_another_run = !only_recorded_changes && changes.is_some_and(|it| !it.is_empty() && it != expected);
    }
    // A JSON patch that appends is needed again every time.
    let is_repeatable = !matches!(step.write.operation, Packed::JsonPatch(_))
        || before.as_ref().zip(after.as_ref()).is_some_and(|(before, after)| before.is_version_of(after));
    let settled_at = if is_repeatable && !needs_another_run { after.as_deref().and_then(version_hash) } else { None };
    Done {
        target: Presence::known(after.clone()),
        outcome: WriteOutcome::Made { before, after },
        remembered: Remembered { settled_at, changes },
        needs_another_run,
    }
}

fn identity(Write { target, operation, subresource, field_manager, required_uid, .. }: &Write<Packed>) -> u64 {
    secret_hash((target, operation, subresource, field_manager, required_uid))
}

/// `None` for an object without a version, whose changes cannot be told.
fn version_hash(object: &Object) -> Option<u64> {
    (object.version != 0).then(|| secret_hash((&object.uid, object.version)))
}
