//! One module's subjects, and the order in which they run. A subject never runs twice at once.

mod handover;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::time::Duration;

use kubewright_model::object::{Key, ObjectRef, secret_hash};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::handover::{Backlog, Successor};
use super::state::{Schedule, State, Wake};
use super::{Cause, Next, Trigger};
use crate::cache::ObjectState;
use crate::work::{WorkCount, WorkGuard};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SubjectId {
    /// An index into the module's reconcilers.
    pub reconciler: usize,
    pub key: Key,
}

/// Lets its holder run one subject, until [`Queue::finish`].
pub struct Ticket {
    pub subject: SubjectId,
    pub cause: Cause,
    pub waited: Duration,
    /// Cancelled when an outside cause wakes the subject during this run, or the module stops.
    pub superseded: CancellationToken,
    pub work: WorkGuard,
}

pub struct Queue {
    subjects: Mutex<Subjects>,
    changed: Notify,
}

struct Subjects {
    entries: BTreeMap<SubjectId, Entry>,
    ready: VecDeque<SubjectId>,
    delayed: BTreeSet<(Instant, SubjectId)>,
    backlog: Backlog,
    successor: Option<Successor>,
    /// By reconciler.
    singleton: Vec<bool>,
    never_run: Vec<usize>,
    work: WorkCount,
    stopping: CancellationToken,
}

#[derive(Default)]
struct Entry {
    /// The subject lists that have it. A reconciler has one for each selector and each grant that narrows it.
    list_ids: Vec<usize>,
    schedule: Schedule,
    run: Option<Box<Run>>,
    has_run: bool,
    /// Hashes of the objects that its latest plan writes, in order.
    targets: Box<[u64]>,
}

/// A run in progress.
#[derive(Default)]
struct Run {
    superseded: CancellationToken,
    /// Changes to its targets. A watch can tell of one before the write's reply does, so they wait for its end.
    maybe_own: Vec<(ObjectRef, ObjectState)>,
    heard: HashSet<ObjectState>,
}

impl Entry {
    fn writes(&self, object: &ObjectRef) -> bool {
        self.targets.binary_search(&secret_hash(object)).is_ok()
    }
}

impl Queue {
    /// `singleton` says for each reconciler whether it is one.
    pub fn new(singleton: Vec<bool>, work: WorkCount, stopping: CancellationToken) -> Self {
        let (entries, ready, delayed, backlog, successor) = Default::default();
        let never_run = vec![0; singleton.len()];
        let subjects = Subjects { entries, ready, delayed, backlog, successor, singleton, never_run, work, stopping };
        Self { subjects: Mutex::new(subjects), changed: Notify::new() }
    }

    pub fn wake(&self, subject: &SubjectId, trigger: Trigger) {
        self.change(|subjects| subjects.wake(subject, trigger));
    }

    pub fn wake_unless_own(&self, subject: &SubjectId, object: ObjectRef, state: ObjectState) {
        if let Some(entry) = self.subjects.lock().entries.get_mut(subject)
            && entry.writes(&object)
            && let Some(run) = &mut entry.run
            // With more changes than writes, one is someone else's.
            && run.maybe_own.len() <= entry.targets.len()
        {
            return run.maybe_own.extend(run.heard.insert(state).then_some((object, state)));
        }
        self.wake(subject, Trigger::Changed(object.into()));
    }

    pub fn wake_all(&self, cause: &'static str) {
        self.change(|subjects| {
            for id in Vec::from_iter(subjects.entries.keys().cloned()) {
                subjects.wake(&id, Trigger::Reset(cause));
            }
        });
    }

    pub fn set_member(&self, reconciler: usize, list_id: usize, key: &Key, present: bool) {
        self.change(|subjects| subjects.set_member(SubjectId { reconciler, key: key.clone() }, list_id, present));
    }

    pub fn replace_members<'a>(&self, reconciler: usize, list_id: usize, keys: impl Iterator<Item = &'a Key>) {
        let members: BTreeSet<_> = keys.map(|key| SubjectId { reconciler, key: key.clone() }).collect();
        self.change(|subjects| {
            let own = subjects.entries.iter().filter(|(id, _)| id.reconciler == reconciler);
            let old = own.filter(|(_, entry)| entry.list_ids.contains(&list_id)).map(|(id, _)| id.clone());
            for id in BTreeSet::from_iter(old).symmetric_difference(&members) {
                subjects.set_member(id.clone(), list_id, members.contains(id));
            }
        });
    }

    /// For a reconciler whose kind is gone.
    pub fn remove_members(&self, reconciler: usize) {
        self.change(|subjects| {
            let own = subjects.entries.iter().filter(|(id, _)| id.reconciler == reconciler);
            let listed = own.flat_map(|(id, entry)| entry.list_ids.iter().map(|it| (id.clone(), *it)));
            for (id, list_id) in Vec::from_iter(listed) {
                subjects.set_member(id, list_id, false);
            }
        });
    }

    /// Says which objects a running subject is about to write, so that their changes are known for its own doing.
    pub fn set_targets<'a>(&self, subject: &SubjectId, targets: impl Iterator<Item = &'a ObjectRef>) {
        let mut targets: Box<[_]> = targets.map(secret_hash).collect();
        targets.sort_unstable();
        if let Some(entry) = self.subjects.lock().entries.get_mut(subject) {
            entry.targets = targets;
        }
    }

    pub fn all_have_run(&self, reconciler: usize) -> bool {
        self.subjects.lock().never_run[reconciler] == 0
    }

    /// Whether one of the subject lists has it.
    pub fn is_member(&self, subject: &SubjectId) -> bool {
        self.subjects.lock().entries.get(subject).is_some_and(|entry| !entry.list_ids.is_empty())
    }

    pub fn is_settled(&self, subject: &SubjectId) -> bool {
        self.subjects.lock().entries.get(subject).is_none_or(|entry| entry.schedule.is_settled())
    }

    pub fn is_idle(&self) -> bool {
        let subjects = self.subjects.lock();
        subjects.ready.is_empty() && subjects.entries.values().all(|entry| entry.schedule.is_settled())
    }

    pub fn subject_count(&self) -> usize {
        self.subjects.lock().entries.len()
    }

    /// Subjects that were woken, and wait for a free slot or for the end of a pause.
    pub fn depth(&self) -> usize {
        let Subjects { entries, ready, delayed, backlog, .. } = &*self.subjects.lock();
        let paused = delayed.iter().filter(|(_, id)| entries.get(id).is_some_and(|it| !it.schedule.is_settled()));
        ready.len() + backlog.len() + paused.count()
    }

    /// Waits for the next subject that is due.
    pub async fn next(&self) -> Ticket {
        loop {
            let changed = self.changed.notified();
            let next_due = {
                let mut subjects = self.subjects.lock();
                if let Some(ticket) = subjects.start_next() {
                    return ticket;
                }
                subjects.delayed.first().map(|(due, _)| *due)
            };
            match next_due {
                Some(due) => drop(tokio::time::timeout_at(due, changed).await),
                None => changed.await,
            }
        }
    }

    /// Ends a run. If the subject is gone and needs no further run, it is forgotten, and `forget` is called before
    /// it can come back. `made` is what the run's writes made of their targets.
    pub fn finish<T>(
        &self,
        subject: &SubjectId,
        next: Next,
        made: &HashSet<ObjectState>,
        forget: impl FnOnce() -> T,
    ) -> Option<T> {
        self.change(|subjects| subjects.finish(subject, next, made).then(forget))
    }

    /// Forgets every subject.
    pub fn clear(&self) {
        let mut subjects = self.subjects.lock();
        (subjects.entries, subjects.ready, subjects.delayed, subjects.backlog) = Default::default();
    }

    fn change<T>(&self, action: impl FnOnce(&mut Subjects) -> T) -> T {
        let result = action(&mut self.subjects.lock());
        self.changed.notify_one();
        result
    }
}

impl Subjects {
    fn set_member(&mut self, subject: SubjectId, list_id: usize, present: bool) {
        if present && !self.entries.contains_key(&subject) {
            self.never_run[subject.reconciler] += 1;
            self.entries.insert(subject.clone(), Entry::default());
        }
        let Some(entry) = self.entries.get_mut(&subject) else { return };
        let was_listed = entry.list_ids.contains(&list_id);
        entry.list_ids.retain(|other| *other != list_id);
        // Moving between selectors changes nothing. A notice of a member that stays means that it was recreated.
        let matters = entry.list_ids.is_empty() || (present && was_listed);
        if present {
            entry.list_ids.push(list_id);
        }
        if matters {
            self.wake(&subject, Trigger::Membership { present });
        }
    }

    fn wake(&mut self, subject: &SubjectId, trigger: Trigger) {
        if let Some(successor) = &self.successor {
            successor.hurry(subject);
        }
        let Some(entry) = self.entries.get(subject) else { return };
        let outside = match &trigger {
            Trigger::Changed(object) => !entry.writes(object),
            Trigger::Retry => false,
            Trigger::Membership { .. } | Trigger::Reset(_) | Trigger::Timer => true,
        };
        if outside && let Some(run) = &entry.run {
            run.superseded.cancel();
        }
        self.wake_after(subject, Duration::ZERO, Cause { trigger, outside });
    }

    fn wake_after(&mut self, subject: &SubjectId, delay: Duration, cause: Cause) {
        let work = delay.is_zero().then(|| self.work.begin());
        self.update(subject, |schedule, now| schedule.wake(Wake { cause, at: now + delay, work }, now));
    }

    /// Changes a subject's schedule, and files it under `delayed` or `ready` as its state then says.
    fn update(&mut self, subject: &SubjectId, change: impl FnOnce(&mut Schedule, Instant)) {
        let Some(Entry { schedule, .. }) = self.entries.get_mut(subject) else { return };
        let (now, was_ready) = (Instant::now(), matches!(schedule.state, State::Ready(_)));
        if let State::Delayed(_, until) = schedule.state {
            self.delayed.remove(&(until, subject.clone()));
        }
        change(schedule, now);
        schedule.advance(now, || self.work.begin());
        match schedule.state {
            State::Delayed(_, until) => _ = self.delayed.insert((until, subject.clone())),
            State::Ready(_) if was_ready => {}
            // The other subjects usually depend on a singleton.
            State::Ready(_) if self.singleton[subject.reconciler] => self.ready.push_front(subject.clone()),
            // First come, first served, which lets the wakes of one subject pile up into one run.
            State::Ready(_) => self.ready.push_back(subject.clone()),
            State::Idle | State::Running(_) | State::Halted => {}
        }
    }

    fn start_next(&mut self) -> Option<Ticket> {
        let now = Instant::now();
        while self.delayed.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, subject)) = self.delayed.pop_first()
        {
            self.update(&subject, |_, _| ());
        }
        let subject = self.backlog.pop(self.ready.is_empty()).or_else(|| self.ready.pop_front())?;
        let entry = self.entries.get_mut(&subject)?;
        let Wake { cause, at, work } = entry.schedule.start()?;
        let superseded = self.stopping.child_token();
        entry.run = Some(Box::new(Run { superseded: superseded.clone(), ..Run::default() }));
        Some(Ticket { subject, cause, waited: at.elapsed(), superseded, work: work? })
    }

    /// Returns whether the subject was forgotten.
    fn finish(&mut self, subject: &SubjectId, next: Next, made: &HashSet<ObjectState>) -> bool {
        let run = self.entries.get_mut(subject).and_then(|entry| entry.run.take());
        if let Some((object, _)) = run.and_then(|run| run.maybe_own.into_iter().find(|(_, it)| !made.contains(it))) {
            self.wake(subject, Trigger::Changed(object.into()));
        }
        self.update(subject, |schedule, now| schedule.finish(&next, now));
        let Some(entry) = self.entries.get_mut(subject) else { return true };
        let timer = match next {
            Next::AwaitNotes => return false,
            Next::Resume { timer, .. } => timer,
            Next::Halt => None,
        };
        if !std::mem::replace(&mut entry.has_run, true) {
            self.never_run[subject.reconciler] -= 1;
        }
        // A plan's timer is no reason to keep a subject that is gone; a retry is.
        let must_retry = timer.as_ref().is_some_and(|(_, cause)| cause.trigger == Trigger::Retry);
        if entry.list_ids.is_empty() && entry.schedule.is_settled() && !must_retry {
            self.entries.remove(subject);
            return true;
        }
        if let Some((delay, cause)) = timer {
            self.wake_after(subject, delay, cause);
        }
        false
    }
}
