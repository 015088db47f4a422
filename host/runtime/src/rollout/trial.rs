//! Plans every subject with a new version, beside the one that runs, and stores nothing in the cluster.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, stream};
use kubewright_engine::{
    ATTEMPTS, Difference, Engine, Fault, FaultKind, Mode, RunSummary, Runner, Subject, attempting,
};
use kubewright_model::contract::{Packed, ReadError, Reconciler, Write};
use kubewright_model::object::{Key, ServedKind};
use tokio::time::Instant;

use super::baseline::{BRIEF_TIMEOUT, Baseline, VERDICT_TIMEOUT, is_refused, is_shared};
use super::destruction::{Destruction, own_destructive};
use super::dry_runs::DryRunSample;
use super::record::{Event, Target};
use super::version::Deployed;
use super::waves::{MAX_STORED_OBJECTS, MAX_STORED_RANKS, Watched, Waves, bounds, rank};

/// After this long, a random sample of each reconciler's subjects will do.
const TIME_BUDGET: Duration = Duration::from_secs(30);
/// A CRD that is applied together with the edit takes a moment to be served.
const CRD_DELAY: Duration = Duration::from_secs(2);
const SAMPLE_SIZE: usize = 200;
const CONCURRENCY: usize = 4;
/// A subject is planned again when notes that it read have changed. Some notes change in every run.
const MAX_PLANS: usize = 4;
/// Once this many subjects have destructive writes, one that is counted by mistake changes nothing.
const ENOUGH_TO_HOLD: usize = 16;

pub struct Trial<'a> {
    pub engine: &'a Engine,
    /// The new version. It is never started.
    pub runner: &'a Runner,
    pub target: &'a Target,
    pub previous: &'a Deployed,
    /// Absent if the previous version cannot be run.
    pub baseline: Option<Baseline>,
    /// Without a baseline: how many subjects were failing when the previous version last ran.
    pub failing_before: usize,
    pub in_waves: bool,
}

/// Why a trial ends early.
enum Stop {
    Failed(String),
    /// The server lacks a kind or refuses a write, which a CRD that is on its way would mend.
    Refused(String),
    /// The server did not answer, which is no verdict.
    Outage(String),
}

/// What the subjects of one trial share.
#[derive(Default)]
struct Progress {
    dry_runs: DryRunSample,
    /// How many plans had destructive writes.
    destructive: AtomicUsize,
}

/// One subject, and its latest run.
struct Entry {
    subject: Subject,
    finding: Option<Finding>,
    /// The round in which it was planned last.
    planned_at: usize,
    plans: usize,
}

#[derive(Default)]
struct Finding {
    awaits_notes: bool,
    notes_read: BTreeSet<usize>,
    /// One that does not fail the trial by itself.
    fault: Option<String>,
    /// It has a write that the baseline does not plan.
    is_changed: bool,
    /// The baseline has writes left to make, or gave no answer.
    is_unsettled: bool,
    destructive: Vec<Difference>,
    watched: Vec<Watched>,
}

impl Trial<'_> {
    /// An error says why there is no verdict yet.
    pub async fn run(&self) -> Result<Event, String> {
        let attempt = || async { self.plan_all(self.list_subjects().await?).await };
        let mut result = attempt().await;
        if let Err(Stop::Refused(_)) = result {
            tokio::time::sleep(CRD_DELAY).await;
            result = attempt().await;
        }
        match result {
            Ok(entries) => Ok(self.conclude(&entries)),
            Err(Stop::Failed(cause) | Stop::Refused(cause)) => Ok(Event::Rejected(cause)),
            Err(Stop::Outage(cause)) => Err(cause),
        }
    }

    /// By reconciler, each in a random order.
    async fn list_subjects(&self) -> Result<Vec<Vec<Entry>>, Stop> {
        let previous = self.baseline.as_ref().map(|baseline| &*baseline.runner);
        if let Some(error) = self.missing_kind(self.runner)
            && previous.is_none_or(|previous| self.missing_kind(previous).is_none())
        {
            return Err(Stop::Refused(error));
        }
        if let Some(denial) = self.runner.admission_denial()
            && previous.is_some_and(|previous| previous.admission_denial().is_none())
        {
            return Err(Stop::Failed(denial.0));
        }
        let mut entries = Vec::new();
        for (index, reconciler) in self.runner.module().description.reconcilers.iter().enumerate() {
            let mut subjects = match self.runner.subjects_of(index).await {
                Ok(subjects) => subjects,
                Err(ReadError::Unavailable(cause)) => return Err(Stop::Outage(cause)),
                Err(_) if self.was_denied(reconciler).await => Vec::new(),
                Err(error) => return Err(Stop::Failed(format!("it cannot list its subjects: {error}"))),
            };
            fastrand::shuffle(&mut subjects);
            let entry = |subject| Entry { subject, finding: None, planned_at: 0, plans: 0 };
            entries.push(subjects.into_iter().map(entry).collect());
        }
        Ok(entries)
    }

    /// Whether the previous version may not list that reconciler's kind either.
    async fn was_denied(&self, reconciler: &Reconciler) -> bool {
        let Some(Baseline { runner, .. }) = &self.baseline else { return false };
        for (index, theirs) in runner.module().description.reconcilers.iter().enumerate() {
            if theirs.subject == reconciler.subject
                && matches!(runner.subjects_of(index).await, Err(ReadError::Denied(_)))
            {
                return true;
            }
        }
        false
    }

    fn missing_kind(&self, runner: &Runner) -> Option<String> {
        let (description, catalog) = (&runner.module().description, self.engine.cache.catalog().ok()?);
        let kinds = description.reconcilers.iter().filter_map(|it| it.subject.as_ref());
        kinds.filter(|kind| description.needs(kind)).find_map(|kind| match catalog.resolve(kind) {
            Err(ReadError::NoSuchKind(cause)) => Some(cause),
            _ => None,
        })
    }

    /// Goes through the reconcilers until no subject is left whose notes have changed since it was planned.
    async fn plan_all(&self, mut entries: Vec<Vec<Entry>>) -> Result<Vec<Entry>, Stop> {
        let (deadline, progress) = (Instant::now() + TIME_BUDGET, &Progress::default());
        // The other subjects usually depend on a singleton.
        let mut order = Vec::from_iter(0..entries.len());
        order.sort_by_key(|index| self.runner.module().description.reconcilers[*index].subject.is_some());
        let mut closed: BTreeSet<_> = (0..entries.len()).collect();
        let (mut notes_changed_at, mut round) = (vec![0; entries.len()], 0);
        loop {
            let mut is_done = true;
            for &reconciler in &order {
                let entries = &mut entries[reconciler];
                round += 1;
                let mut due = Vec::new();
                for (index, entry) in entries.iter_mut().enumerate().filter(|(_, it)| it.is_due(&notes_changed_at)) {
                    entry.planned_at = round;
                    due.push(self.plan_entry(entry, (index >= SAMPLE_SIZE).then_some(deadline), progress));
                }
                is_done &= due.is_empty();
                let (mut results, mut notes_changed) = (stream::iter(due).buffer_unordered(CONCURRENCY), false);
                while let Some(changed) = results.next().await {
                    notes_changed |= changed?;
                }
                drop(results);
                let is_ready = !entries.iter().any(|it| it.finding.as_ref().is_some_and(|it| it.awaits_notes));
                if is_ready && closed.remove(&reconciler) {
                    self.runner.open_notes(reconciler);
                    (notes_changed, is_done) = (true, false);
                }
                if notes_changed {
                    notes_changed_at[reconciler] = round;
                }
            }
            if is_done {
                // Any that are still closed wait for each other. Live, one of them would fail and so let the others run.
                let Some(reconciler) = closed.pop_first() else { return Ok(entries.into_iter().flatten().collect()) };
                self.runner.open_notes(reconciler);
                notes_changed_at[reconciler] = round;
            }
        }
    }

    /// Leaves the subject out if its deadline has passed. Returns whether its note changed.
    async fn plan_entry(
        &self,
        entry: &mut Entry,
        deadline: Option<Instant>,
        progress: &Progress,
    ) -> Result<bool, Stop> {
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            entry.plans = MAX_PLANS;
            entry.finding.take_if(|finding| finding.awaits_notes);
            if let (None, Some(baseline)) = (&entry.finding, &self.baseline) {
                self.runner.copy_note(&entry.subject, &baseline.runner);
            }
            return Ok(false);
        }
        let (finding, note_changed) = self.plan_subject(&entry.subject, progress).await?;
        entry.plans += usize::from(!finding.awaits_notes);
        entry.finding = Some(finding);
        Ok(note_changed)
    }

    async fn plan_subject(&self, subject: &Subject, progress: &Progress) -> Result<(Finding, bool), Stop> {
        // A shadow sends no write, and may have no right to.
        let picks = |write: &Write<Packed>| self.runner.mode() == Mode::Enforce && progress.dry_runs.picks(write);
        let (mut ours, mut note_changed) = self.runner.trial_run(subject, &picks).await.unwrap_or_default();
        if ours.awaits_notes {
            return Ok((Finding { awaits_notes: true, notes_read: ours.notes_read, ..Finding::default() }, false));
        }
        let theirs = self.baseline_run(subject, &ours).await;
        // What a shadow plans is never written, so it excuses no write and no refusal of one.
        let is_excused = |fault: &Fault, theirs| {
            is_shared(fault, theirs) && (self.previous.enforces() || !matches!(fault.kind, FaultKind::WriteRefused(_)))
        };
        let new_fault = |ours: &RunSummary| {
            theirs.as_ref().and_then(|theirs| ours.faults.iter().find(|it| !is_excused(it, theirs)).cloned())
        };
        let their_writes = match &theirs {
            Some(theirs) if self.previous.enforces() => &theirs.withheld[..],
            _ => &[],
        };

        // The cluster may have changed between the two calls, so what counts against the version must show again.
        let destroys = |ours: &RunSummary| !own_destructive(&ours.withheld, their_writes).is_empty();
        let may_decide_hold = !self.target.is_approved && progress.destructive.load(Ordering::Relaxed) < ENOUGH_TO_HOLD;
        let is_stale = ours.withheld.iter().any(|write| write.is_stale(&self.engine.cache));
        if is_stale || new_fault(&ours).is_some() || (may_decide_hold && destroys(&ours)) {
            let was_refused = |write: &Write<Packed>| is_refused(&ours.faults, write);
            let (again, changed) = self.runner.trial_run(subject, &was_refused).await.unwrap_or_default();
            (ours, note_changed) =
                (RunSummary { outage: ours.outage.or(again.outage.clone()), ..again }, note_changed || changed);
        }
        progress.destructive.fetch_add(destroys(&ours).into(), Ordering::Relaxed);
        let is_uncompared = self.baseline.is_some() && theirs.as_ref().is_none_or(|theirs| theirs.outage.is_some());
        if is_uncompared && !ours.faults.is_empty() && !self.failed_before(subject).await {
            return Err(Stop::Outage(format!("{subject}: the running version gave no answer to compare a fault with")));
        }
        match (&ours.outage, new_fault(&ours)) {
            (Some(cause), _) if !self.failed_before(subject).await => {
                return Err(Stop::Outage(format!("{subject}: {cause}")));
            }
            (None, Some(fault)) => {
                let stop = if let FaultKind::WriteRefused(_) = fault.kind { Stop::Refused } else { Stop::Failed };
                return Err(stop(format!("in its trial on {subject}, {}", fault.message)));
            }
            _ => {}
        }
        for fault in &ours.faults {
            if let FaultKind::WriteRefused(target) = &fault.kind {
                progress.dry_runs.try_again(&target.kind);
            }
        }

        let planned_too: BTreeSet<_> = their_writes.iter().map(|it| it.fingerprint).collect();
        let own = || ours.withheld.iter().filter(|it| !planned_too.contains(&it.fingerprint));
        let finding = Finding {
            awaits_notes: false,
            notes_read: ours.notes_read.clone(),
            fault: ours.faults.first().map(|fault| fault.message.clone()).or(ours.outage.clone()),
            is_changed: own().next().is_some(),
            is_unsettled: !their_writes.is_empty() || (theirs.is_none() && !ours.withheld.is_empty()),
            destructive: own_destructive(&ours.withheld, their_writes).into_iter().cloned().collect(),
            watched: own().filter_map(Watched::of).collect(),
        };
        Ok((finding, note_changed))
    }

    /// The baseline is asked only where the new version fails or writes.
    async fn baseline_run(&self, subject: &Subject, ours: &RunSummary) -> Option<RunSummary> {
        let baseline = self.baseline.as_ref()?;
        if !ours.faults.is_empty() {
            baseline.new_fault(subject, &ours.faults).await.1
        } else if ours.withheld.iter().any(|write| write.is_destructive) {
            baseline.run(subject, false, &|_| false, VERDICT_TIMEOUT).await
        } else if !ours.withheld.is_empty() && baseline.answers_quickly() {
            baseline.run(subject, false, &|_| false, BRIEF_TIMEOUT).await
        } else {
            None
        }
    }

    /// Whether a subject's requests go unanswered for a reason of its own, such as a broken webhook, and did so before.
    async fn failed_before(&self, subject: &Subject) -> bool {
        let was_failing = match &self.baseline {
            Some(baseline) => baseline.runner.with_status(|status| status.problems.contains_key(subject)),
            None => self.failing_before > 0,
        };
        let (namespaces, any) =
            (ServedKind::well_known("v1", "Namespace", "namespaces", false), Key::new(None, "default"));
        // A refusal, too, shows that the server is up.
        let probe = attempting(ATTEMPTS, || self.engine.cluster.get(&namespaces, &any, None));
        was_failing && !probe.await.is_err_and(|error| error.is_transient())
    }

    fn conclude(&self, entries: &[Entry]) -> Event {
        let findings = Vec::from_iter(entries.iter().filter_map(|it| Some((&it.subject, it.finding.as_ref()?))));
        let failing = Vec::from_iter(findings.iter().filter_map(|(subject, it)| Some((*subject, it.fault.as_ref()?))));
        if let (None, Some((subject, fault))) = (&self.baseline, failing.get(self.failing_before)) {
            return Event::Rejected(format!("in its trial on {subject}, {fault}"));
        }
        if !(self.target.deployed.enforces() && self.previous.has_enforced()) {
            return Event::Accepted;
        }
        let mut destruction = Destruction::default();
        for (subject, finding) in &findings {
            finding.destructive.iter().for_each(|write| destruction.add(subject, write));
        }
        if !self.target.is_approved
            && let Some(excess) = destruction.excess(findings.len())
        {
            return Event::Held(excess);
        }

        let seed = self.target.token.clone();
        let ranks = |having: fn(&Finding) -> bool| {
            Vec::from_iter(findings.iter().filter(|(_, it)| having(it)).map(|(subject, _)| rank(&seed, subject)))
        };
        let (changed, unsettled, mut failing) =
            (ranks(|it| it.is_changed), ranks(|it| it.is_unsettled), ranks(|it| it.fault.is_some()));
        if let Some(baseline) = &self.baseline {
            failing.extend(baseline.runner.status().problems.keys().map(|subject| rank(&seed, subject)));
        }
        let is_sample = findings.len() < entries.len();
        let estimate = changed.len() * entries.len() / findings.len().max(1);
        let mut waves = Waves {
            wave: usize::from(!changed.is_empty()),
            bounds: if self.in_waves { bounds(changed, estimate) } else { Vec::new() },
            seed: seed.clone(),
            started_at: self.engine.clock.now().to_string(),
            previous: self.previous.clone(),
            approved: self.target.is_approved,
            failing: failing.into_iter().take(MAX_STORED_RANKS).collect(),
            unsettled: (unsettled.len() <= MAX_STORED_RANKS && (unsettled.is_empty() || !is_sample))
                .then(|| unsettled.into_iter().collect()),
            watched: Vec::new(),
        };
        let first_wave = findings.iter().filter(|(subject, _)| rank(&seed, subject) <= waves.bound_of(1));
        waves.watched = first_wave.flat_map(|(_, it)| &it.watched).take(MAX_STORED_OBJECTS).cloned().collect();
        Event::Passed(waves.into())
    }
}

impl Entry {
    fn is_due(&self, notes_changed_at: &[usize]) -> bool {
        let is_outdated =
            |finding: &Finding| finding.notes_read.iter().any(|it| notes_changed_at[*it] >= self.planned_at);
        self.plans < MAX_PLANS && self.finding.as_ref().is_none_or(is_outdated)
    }
}
