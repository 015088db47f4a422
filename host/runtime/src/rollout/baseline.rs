//! The version that a new one is compared with.

use std::sync::Arc;
use std::time::Duration;

use kubewright_engine::{DryRuns, Fault, FaultKind, RunSummary, Runner, Subject};
use kubewright_model::contract::{Packed, Write};
use kubewright_model::object::Kind;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

/// For an answer that a verdict depends on. It is well above a call's default time limit.
pub const VERDICT_TIMEOUT: Duration = Duration::from_secs(30);
/// For an answer that only saves a wave or a check.
pub const BRIEF_TIMEOUT: Duration = Duration::from_secs(2);
/// After a timeout, it is asked for nothing but verdicts for this long.
const REST_AFTER_TIMEOUT: Duration = Duration::from_secs(30);
/// How often a version that has just started is asked whether it has its subjects and notes.
const START_UP_INTERVAL: Duration = Duration::from_millis(20);
const CONCURRENCY: usize = 4;

pub struct Baseline {
    pub runner: Arc<Runner>,
    calls: Semaphore,
    timed_out_at: Mutex<Option<Instant>>,
}

impl Baseline {
    /// The runner must be started, or about to be.
    pub fn new(runner: Arc<Runner>) -> Self {
        Self { runner, calls: Semaphore::new(CONCURRENCY), timed_out_at: Mutex::default() }
    }

    /// A version that hangs must not slow down the one that mends it, so after a timeout it is left alone for a while.
    pub fn answers_quickly(&self) -> bool {
        self.timed_out_at.lock().is_none_or(|at| at.elapsed() >= REST_AFTER_TIMEOUT)
    }

    /// What this version would do for another's subject, which is nothing if it has no such subject. One that is gone
    /// is planned all the same. `None` if it gave no answer in time.
    pub async fn run(
        &self,
        subject: &Subject,
        is_gone: bool,
        dry_runs: DryRuns<'_>,
        timeout: Duration,
    ) -> Option<RunSummary> {
        let _call = self.calls.acquire().await;
        let run = async {
            while !self.runner.with_status(|status| status.is_synced_or_refused()) {
                tokio::time::sleep(START_UP_INTERVAL).await;
            }
            let Some(subject) = self.counterpart(subject, is_gone) else {
                return RunSummary { has_plan: true, ..RunSummary::default() };
            };
            loop {
                let run = self.runner.preview(&subject, dry_runs).await.unwrap_or_default();
                if !run.awaits_notes {
                    return run;
                }
                tokio::time::sleep(START_UP_INTERVAL * 5).await;
            }
        };
        let run = tokio::time::timeout(timeout, run).await.ok();
        if run.is_none() {
            *self.timed_out_at.lock() = Some(Instant::now());
        }
        run
    }

    /// Returns once its notes have caught up with the cluster, or after a while.
    pub async fn catch_up(&self) {
        let idle = async {
            while !self.runner.is_idle() {
                tokio::time::sleep(START_UP_INTERVAL).await;
            }
        };
        tokio::time::timeout(BRIEF_TIMEOUT, idle).await.ok();
    }

    /// The first of a run's faults that this version does not have on the subject. Also returns this version's run.
    pub async fn new_fault<'a>(
        &self,
        subject: &Subject,
        faults: &'a [Fault],
    ) -> (Option<&'a Fault>, Option<RunSummary>) {
        let was_refused = |write: &Write<Packed>| is_refused(faults, write);
        let theirs = self.run(subject, false, &was_refused, VERDICT_TIMEOUT).await;
        // A version that gives no answer is no better than any other.
        (theirs.as_ref().and_then(|theirs| faults.iter().find(|fault| !is_shared(fault, theirs))), theirs)
    }

    /// The same object under a reconciler of the same name, or else under any other.
    fn counterpart(&self, subject: &Subject, is_gone: bool) -> Option<Subject> {
        let name_of = |kind: &Kind| (kind.group().to_owned(), kind.kind.clone());
        let kind = subject.object.as_ref().map(|object| name_of(&object.kind));
        let reconcilers = self.runner.module().description.reconcilers.iter();
        let alike = reconcilers.filter(|it| it.subject.as_ref().map(name_of) == kind);
        let subjects = alike.map(|it| Subject { reconciler: it.name.clone(), object: subject.object.clone() });
        subjects
            .filter(|it| is_gone || self.runner.has_subject(it))
            .min_by_key(|it| it.reconciler != subject.reconciler)
    }
}

pub fn is_refused(faults: &[Fault], write: &Write<Packed>) -> bool {
    faults.iter().any(|fault| matches!(&fault.kind, FaultKind::WriteRefused(target) if *target == write.target))
}

/// Whether the other run has the same fault, or one that is worse.
pub fn is_shared(fault: &Fault, other: &RunSummary) -> bool {
    let has = |kind: &FaultKind| other.faults.iter().any(|theirs| theirs.kind == *kind);
    match &fault.kind {
        // A grant that both lack must not excuse another.
        FaultKind::ReadDenied => other.faults.contains(fault),
        FaultKind::Error | FaultKind::WriteRefused(_) if !other.has_plan => true,
        kind => has(kind),
    }
}
