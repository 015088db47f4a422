//! Stands between a version that is going out and the cluster. It keeps each subject back until its wave, stops a
//! version that destroys more than its trial showed, and collects what [`supervise`](super::supervise) judges.
//!
//! The previous version runs beside it as a shadow. Everything had settled under that version, so a write that it
//! plans for a waiting subject shows that the subject's inputs have changed, and the subject then goes at once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use kubewright_engine::{Difference, Fault, FaultKind, PendingPlan, RunHook, RunSummary, Runner, Subject};
use kubewright_model::object::{ObjectRef, Path};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::baseline::{BRIEF_TIMEOUT, Baseline, VERDICT_TIMEOUT};
use super::destruction::{Destruction, own_destructive};
use super::record::Event;
use super::waves::{MAX_STORED_OBJECTS, Rank, Watched, Waves, rank};

/// Hooked into the two runners for as long as it is kept.
pub struct Gate {
    pub(super) shared: Arc<Shared>,
    _previous: Arc<PreviousHook>,
}

pub(super) struct Shared {
    pub runner: Arc<Runner>,
    pub baseline: Option<Baseline>,
    pub state: Mutex<State>,
    /// A run has ended, or a verdict has come.
    pub changed: Notify,
}

struct PreviousHook(Arc<Shared>);

pub(super) struct State {
    pub waves: Waves,
    /// Once it is set, nothing more is written.
    pub verdict: Option<Event>,
    /// Those that have not been compared with the previous version yet.
    pub faults: BTreeMap<Subject, Vec<Fault>>,
    /// Errors of each subject's last run. They count only if they last.
    pub errors: BTreeMap<Subject, Vec<Fault>>,
    /// The objects that the version has changed, and the conditions that they had before.
    pub watched: BTreeMap<ObjectRef, Vec<String>>,
    /// A subject that was healthy has had a read or a write go unanswered.
    has_met_outage: bool,
    /// The objects whose status the version writes.
    reported_on: HashSet<ObjectRef>,
    /// The subjects that have not settled, and whether their last plan had a write that the previous version's lacked.
    restless: HashMap<Subject, bool>,
    /// By rank, under which an object has one subject for each of its reconcilers.
    waiting: BTreeMap<Rank, HashMap<Subject, Waiting>>,
    /// Those that go ahead of their wave.
    released: HashSet<Rank>,
    /// Whether each subject's plan has been written.
    progress: HashMap<Subject, (Rank, bool)>,
    written: HashSet<ObjectRef>,
    /// What the previous version had left to write for each unsettled subject.
    leftovers: HashMap<Subject, Vec<(ObjectRef, Vec<Path>)>>,
    destruction: Destruction,
}

/// A plan that is kept back.
struct Waiting {
    fingerprints: BTreeSet<u64>,
    watched: Vec<Watched>,
}

impl Gate {
    /// Neither runner may have started. `earlier` is the gate of the same waves under other rights.
    pub fn new(runner: Arc<Runner>, previous: Option<Arc<Runner>>, waves: &Waves, earlier: Option<&Self>) -> Self {
        let mut state = State::new(waves.clone());
        if let Some(earlier) = earlier.filter(|earlier| earlier.is_for(waves)) {
            let earlier = &mut *earlier.shared.state.lock();
            state.verdict = earlier.verdict.clone();
            state.watched = earlier.watched.clone();
            state.destruction = std::mem::take(&mut earlier.destruction);
        }
        let baseline = previous.clone().map(Baseline::new);
        let shared =
            Arc::new(Shared { runner: runner.clone(), baseline, state: Mutex::new(state), changed: Notify::new() });
        let hook = Arc::new(PreviousHook(shared.clone()));
        runner.add_hook(&shared);
        if let Some(previous) = previous {
            previous.add_hook(&hook);
        }
        let gate = Self { shared, _previous: hook };
        gate.follow(waves);
        gate
    }

    pub fn is_for(&self, waves: &Waves) -> bool {
        let ours = &self.shared.state.lock().waves;
        (&ours.seed, &ours.started_at) == (&waves.seed, &waves.started_at)
    }

    /// Lets the subjects of the stored wave go.
    pub fn follow(&self, waves: &Waves) {
        let due = {
            let mut state = self.shared.state.lock();
            state.waves = waves.clone();
            for Watched { object, conditions } in &waves.watched {
                state.watched.entry(object.clone()).or_insert_with(|| conditions.clone());
            }
            let due = state.waiting.extract_if(..=waves.bound_of(waves.wave), |_, _| true);
            Vec::from_iter(due.flat_map(|(_, subjects)| subjects.into_keys()))
        };
        due.iter().for_each(|subject| self.shared.runner.wake(subject, "its wave began"));
    }

    pub fn verdict(&self) -> Option<Event> {
        self.shared.state.lock().verdict.clone()
    }
}

impl Drop for Gate {
    /// The rollout may have ended in another replica's hands, with subjects still waiting here.
    fn drop(&mut self) {
        let waiting = std::mem::take(&mut self.shared.state.lock().waiting);
        for subject in waiting.values().flat_map(HashMap::keys) {
            self.shared.runner.wake(subject, "the rollout ended");
        }
    }
}

impl State {
    fn new(waves: Waves) -> Self {
        let (verdict, faults, errors, watched, has_met_outage, reported_on, restless) = Default::default();
        let (waiting, released, progress, written, leftovers, destruction) = Default::default();
        Self {
            waves,
            verdict,
            faults,
            errors,
            watched,
            has_met_outage,
            reported_on,
            restless,
            waiting,
            released,
            progress,
            written,
            leftovers,
            destruction,
        }
    }

    /// Whether an object's conditions may tell only of a request that failed.
    pub fn may_report_outage(&self, object: &ObjectRef) -> bool {
        self.has_met_outage && self.reported_on.contains(object)
    }

    /// Whether each subject of the waves so far has had its plan written.
    pub fn is_wave_written(&self) -> bool {
        let bound = self.waves.bound_of(self.waves.wave);
        self.progress.values().all(|(rank, is_written)| *is_written || *rank > bound)
    }

    pub fn written_count(&self) -> usize {
        self.progress.values().filter(|(_, is_written)| *is_written).count()
    }

    /// What another host should watch once this wave has begun: first its own objects, then those changed so far.
    pub fn to_store(&self, wave: usize) -> Vec<Watched> {
        let due = self.waiting.range(..=self.waves.bound_of(wave)).flat_map(|(_, subjects)| subjects.values());
        let changed =
            self.watched.iter().map(|(object, it)| Watched { object: object.clone(), conditions: it.clone() });
        due.flat_map(|waiting| waiting.watched.clone()).chain(changed).take(MAX_STORED_OBJECTS).collect()
    }

    /// Whether a plan may go now. If not, it is noted as waiting.
    fn admits(&mut self, plan: &PendingPlan, has_run_every_subject: bool) -> bool {
        let rank = rank(&self.waves.seed, &plan.subject);
        let fingerprints = BTreeSet::from_iter(plan.writes.iter().map(|write| write.fingerprint));
        let earlier = self.waiting.get_mut(&rank).and_then(|subjects| subjects.remove(&plan.subject));
        // The previous version cannot tell of a change to something that only the new one reads.
        let inputs_changed = plan.changed.as_ref().is_some_and(|object| !self.written.contains(object))
            && earlier.is_none_or(|earlier| earlier.fingerprints != fingerprints);
        let is_new = has_run_every_subject && !self.progress.contains_key(&plan.subject);
        if inputs_changed || is_new || plan.is_gone {
            self.released.insert(rank);
        }
        let is_due = rank <= self.waves.bound_of(self.waves.wave) || self.released.contains(&rank);
        if is_due && self.verdict.is_none() {
            self.written.extend(plan.writes.iter().map(|write| write.target.clone()));
            let status = Path::new(&["status"]);
            let reports = plan.writes.iter().filter(|write| write.fields.iter().any(|field| status.contains(field)));
            self.reported_on.extend(reports.map(|write| write.target.clone()));
            return true;
        }
        let watched = plan.writes.iter().filter_map(Watched::of).collect();
        self.waiting.entry(rank).or_default().insert(plan.subject.clone(), Waiting { fingerprints, watched });
        false
    }
}

impl Shared {
    /// The writes that the previous version would make for the subject now.
    async fn previous_writes(&self, plan: &PendingPlan, may_hold: bool) -> Vec<Difference> {
        let Some(baseline) = self.baseline.as_ref().filter(|it| may_hold || it.answers_quickly()) else {
            return Vec::new();
        };
        let timeout = if may_hold { VERDICT_TIMEOUT } else { BRIEF_TIMEOUT };
        let run = || async { baseline.run(&plan.subject, plan.is_gone, &|_| false, timeout).await.unwrap_or_default() };
        let first = run().await;
        if may_hold && !first.notes_read.is_empty() && !own_destructive(&plan.writes, &first.withheld).is_empty() {
            baseline.catch_up().await;
            return run().await.withheld;
        }
        first.withheld
    }
}

#[async_trait]
impl RunHook for Shared {
    async fn may_write(&self, plan: &PendingPlan) -> bool {
        let (has_run_every_subject, subjects) = (self.runner.has_run_every_subject(), self.runner.subject_count());
        let (may_hold, is_restless) = {
            let mut state = self.state.lock();
            if !state.admits(plan, has_run_every_subject) {
                return false;
            }
            let destroys = plan.writes.iter().any(|write| write.is_destructive);
            (destroys && !state.waves.approved, state.restless.contains_key(&plan.subject))
        };
        if !may_hold && !is_restless && plan.writes.iter().all(|write| Watched::of(write).is_none()) {
            return true;
        }

        let theirs = self.previous_writes(plan, may_hold).await;
        let mut state = self.state.lock();
        if may_hold && state.verdict.is_none() {
            own_destructive(&plan.writes, &theirs).iter().for_each(|write| state.destruction.add(&plan.subject, write));
            state.verdict = state.destruction.excess(subjects).map(Event::Held);
            self.changed.notify_one();
        }
        let planned_too: HashSet<_> = theirs.iter().map(|write| write.fingerprint).collect();
        let own = plan.writes.iter().filter(|write| !planned_too.contains(&write.fingerprint));
        if is_restless {
            state.restless.insert(plan.subject.clone(), own.clone().next().is_some());
        }
        for Watched { object, conditions } in own.filter_map(Watched::of) {
            state.watched.entry(object).or_insert(conditions);
        }
        state.verdict.is_none()
    }

    fn finished(&self, subject: &Subject, exists: bool, run: &RunSummary) {
        let mut state = self.state.lock();
        let rank = rank(&state.waves.seed, subject);
        let was_healthy = !state.waves.failing.contains(&rank);
        let was_written = state.progress.get(subject).is_some_and(|(_, is_written)| *is_written);
        let is_complete = (run.outage.is_none() && !run.is_unfinished) || !was_healthy;
        // A subject that is gone may not run again, so no wave waits for it.
        let is_written = !exists || (run.withheld.is_empty() && (is_complete || was_written));
        state.progress.insert(subject.clone(), (rank, is_written));

        state.has_met_outage |= was_healthy && run.outage.is_some();
        // A call that an outage cut short does not show that an error has ended.
        if run.outage.is_none() || run.has_plan {
            state.errors.remove(subject);
        }
        if was_healthy && run.outage.is_none() && !run.awaits_notes {
            for fault in &run.faults {
                // One run of the previous version cannot fail to settle, so the next plans of the two are compared.
                if fault.kind == FaultKind::NotSettling && !*state.restless.entry(subject.clone()).or_default() {
                    continue;
                }
                let faults = if fault.kind == FaultKind::Error { &mut state.errors } else { &mut state.faults };
                let faults = faults.entry(subject.clone()).or_default();
                if !faults.iter().any(|known| known.kind == fault.kind) {
                    faults.push(fault.clone());
                }
            }
        }
        self.changed.notify_one();
    }
}

#[async_trait]
impl RunHook for PreviousHook {
    fn finished(&self, subject: &Subject, _exists: bool, run: &RunSummary) {
        let due = {
            let state = &mut *self.0.state.lock();
            let rank = rank(&state.waves.seed, subject);
            // It also wants to undo what the new version wrote, which is no change of inputs.
            let writes = run.withheld.iter().filter(|write| !state.written.contains(&write.target));
            let writes = Vec::from_iter(writes.map(|write| (write.target.clone(), write.fields.clone())));
            let leftovers = if state.waves.unsettled.as_ref().is_none_or(|unsettled| unsettled.contains(&rank)) {
                &state.leftovers.entry(subject.clone()).or_insert_with(|| writes.clone())[..]
            } else {
                &[]
            };
            if writes.is_empty() || writes == leftovers {
                return;
            }
            state.released.insert(rank);
            state.waiting.remove(&rank).unwrap_or_default()
        };
        due.keys().for_each(|subject| self.0.runner.wake(subject, "its inputs changed before its wave"));
    }
}
