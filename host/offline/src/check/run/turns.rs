//! Gives the waiting calls and writes their turns, one at a time, until the module has settled.

use std::collections::HashMap;

use kubewright_engine::Subject;
use kubewright_model::cluster::{ApiError, Cluster, Mutation};
use kubewright_model::contract::Packed;
use kubewright_model::object::{Object, ObjectRef, Path};

use super::conduct::Change;
use super::host::{WaitingCall, WaitingWrite};
use super::trace::object_of;
use super::{Run, Stop};
use crate::check::disturbance::{Disturbance, Order, WriteRef};
use crate::check::property::{Property, Violation};
use crate::diff::Diff;
use crate::plan::result::content;

/// A module is at rest when so many rounds of retries in a row have changed nothing.
const IDLE_RETRIES: usize = 2;
/// It never settles if one subject is called more often than this, plus [`CALLS_PER_OBJECT`] for each object that was
/// there, or if all together are called ten times as often.
const CALLS: usize = 100;
const CALLS_PER_OBJECT: usize = 5;
const COLLECTIONS_WHILE_BLIND: usize = 2;
const MODULE: &str = "The module";

enum Turn {
    Call(WaitingCall),
    Write(Box<WaitingWrite>),
}

impl Run<'_> {
    /// Takes at most `limit` turns, and gives the sort of each.
    pub(super) async fn settle(&mut self, limit: Option<usize>) -> Result<Vec<String>, Stop> {
        let allowed = CALLS + CALLS_PER_OBJECT * self.cluster.histories().len();
        let (mut turns, mut calls, mut last_change) = (Vec::new(), HashMap::<Subject, usize>::new(), None);
        let (mut all_calls, mut idle_retries, mut turns_before_retries) = (0, 0, None);
        // It need not settle while it cannot see the present: it may keep making children for an owner that is gone.
        let is_blind = !self.lagging.borrow().is_empty() || !self.failing_reads.is_empty();
        let mut collections_left = if is_blind { COLLECTIONS_WHILE_BLIND } else { usize::MAX };
        self.fresh.clear();
        loop {
            self.catch_up().await?;
            if limit == Some(turns.len()) {
                return Ok(turns);
            }
            if is_blind && turns.len() > allowed {
                return Ok(turns);
            }
            match self.next_turn() {
                Some(Turn::Call(WaitingCall { subject, start })) => {
                    turns.push(format!("call {}", subject.reconciler));
                    let count = calls.entry(subject.clone()).or_default();
                    (*count, all_calls) = (*count + 1, all_calls + 1);
                    if *count > allowed || all_calls > 10 * allowed {
                        self.violate(restlessness(&subject, last_change.take())?)?;
                    }
                    start.send(self.failing_reads.clone()).ok();
                }
                Some(Turn::Write(write)) => {
                    let Mutation { kind, operation, subresource, .. } = &write.mutation;
                    turns.push(format!("{} {} {subresource:?}", operation.name(), kind.plural));
                    let struck = self.trace.struck;
                    let change = self.write(*write).await?;
                    if change.is_some() || self.trace.struck != struck {
                        idle_retries = 0;
                    }
                    last_change = change.or(last_change);
                }
                None if collections_left > 0 && self.collect_garbage()? => {
                    (collections_left, idle_retries, turns_before_retries) = (collections_left - 1, 0, None);
                }
                None if idle_retries == IDLE_RETRIES || turns_before_retries == Some(turns.len()) => return Ok(turns),
                None => {
                    (idle_retries, turns_before_retries) = (idle_retries + 1, Some(turns.len()));
                    self.host().await.retry().await;
                    let now = self.cluster.now();
                    for (subject, _) in Vec::from_iter(self.timers.extract_if(.., |_, due| *due <= now)) {
                        self.host().await.runner.wake(&subject, "its timer rang");
                    }
                }
            }
        }
    }

    pub(super) fn announce(&mut self, order: Order) {
        self.trace.story.tell(match order {
            Order::Reversed => "Subjects and independent writes run in reverse order".into(),
            Order::Overlapping => "Subjects run at the same time, each before the others' writes land".into(),
            Order::Shuffled(seed) => {
                self.random.seed(seed.into());
                "Subjects and independent writes run in a shuffled order".into()
            }
        });
    }

    fn next_turn(&mut self) -> Option<Turn> {
        let host = self.host.as_mut()?;
        let (writes, all) = (host.writes.len(), host.writes.len() + host.calls.len());
        let order =
            self.disturbances.iter().find_map(|it| if let Disturbance::Order(it) = it { Some(it) } else { None });
        // The writes are numbered first, and the calls after them.
        let chosen = match order {
            _ if all == 0 => return None,
            None => 0,
            Some(Order::Reversed) if writes > 0 => writes - 1,
            Some(Order::Reversed) => all - 1,
            Some(Order::Overlapping) => writes % all,
            Some(Order::Shuffled(_)) => self.random.usize(..all),
        };
        let turn = match chosen.checked_sub(writes) {
            Some(call) => Turn::Call(host.calls.remove(call)),
            None => Turn::Write(Box::new(host.writes.remove(chosen))),
        };
        self.this_step().had_choice |= all > 1;
        Some(turn)
    }

    fn collect_garbage(&mut self) -> anyhow::Result<bool> {
        let made: Vec<_> = self.trace.made.keys().filter(|target| self.exists(target)).cloned().collect();
        let had_work = self.cluster.collect_garbage()?;
        for target in made.iter().filter(|target| self.cluster.peek(target).is_none()) {
            self.trace.story.deed("The garbage collector", "deletes", target);
        }
        Ok(had_work)
    }

    async fn write(&mut self, WaitingWrite { mutation, reply }: WaitingWrite) -> Result<Option<Change>, Stop> {
        let target = self.cluster.canonical(&ObjectRef { kind: mutation.kind.kind.clone(), key: mutation.key.clone() });
        let (before, version) = (self.cluster.peek(&target), self.cluster.version());
        let mut verb = match (&mutation.operation, &before) {
            (Packed::Delete, _) => "deletes",
            _ if mutation.subresource.is_some() => "writes the status of",
            (_, None) => "creates",
            _ => "changes",
        };
        let writes = &mut self.this_step().writes;
        let this =
            WriteRef { nth: 1 + writes.iter().filter(|(it, _)| it.object == target).count(), object: target.clone() };
        writes.push((this.clone(), verb));
        let [fails, loses_reply, crashes] = [Disturbance::FailWrite, Disturbance::LoseReply, Disturbance::CrashAfter]
            .map(|fault| self.disturbances.contains(&fault(this.clone())));
        self.trace.struck += usize::from(fails) + usize::from(loses_reply) + usize::from(crashes);

        let result = if fails {
            self.trace.story.tell(format!(
                "A write to {}{target} fails, once",
                if mutation.subresource.is_some() { "the status of " } else { "" }
            ));
            Err(ApiError::new(500, "InternalError", "etcdserver: request timed out"))
        } else {
            self.cluster.write(&mutation).await
        };
        let after = self.cluster.peek(&target);
        let change = (self.cluster.version() != version).then_some(Change { target, before, after });
        if let Some(change) = &change {
            let [had, has] =
                [&change.before, &change.after].map(|side| side.as_deref().map_or_else(Vec::new, finalizers));
            if verb == "changes" && had.len() != has.len() {
                verb = if had.len() < has.len() { "puts a finalizer on" } else { "takes a finalizer off" };
            }
            self.trace.finalizers.extend(has.into_iter().filter(|finalizer| !had.contains(finalizer)));
            self.trace.story.deed(MODULE, verb, &change.target);
            self.note_change(change, &mutation.operation.unpack().map_err(anyhow::Error::from)?)?;
        }
        if crashes {
            self.trace.story.tell("The host dies, and starts again".into());
            self.host = None;
        } else if loses_reply {
            self.trace.story.tell("The reply to that last write is lost".into());
        } else {
            reply.send(result).ok();
        }
        Ok(change)
    }
}

fn finalizers(object: &Object) -> Vec<String> {
    object.values_at(&Path::new(&["metadata", "finalizers"]))
}

fn restlessness(subject: &Subject, last_change: Option<Change>) -> anyhow::Result<Violation> {
    let Some(Change { target, before, after }) = last_change else {
        let summary = format!("it never settles: {subject} keeps being called");
        return Ok(Violation::new(Property::Settles, &object_of(subject), summary));
    };
    let violation = |what| Violation::new(Property::Settles, &target, format!("it never settles: it keeps {what}"));
    Ok(match (before, after) {
        (Some(before), Some(after)) => {
            let diff = Diff::of_objects(&content(&target, &before)?, &content(&target, &after)?);
            violation(format!("changing {target}")).with_diff("its last write", diff)
        }
        _ => violation(format!("making or deleting objects such as {target}")),
    })
}
