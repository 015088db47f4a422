//! Notices modules that never settle, by following which run led to which.
//!
//! The engine stops a subject that keeps rewriting one object. That leaves subjects that keep waking each other, and
//! modules that keep making new subjects. A count of runs would not tell these from a subject that sums up thousands
//! of others, so what counts is the length of the chain of causes.

use std::collections::HashMap;
use std::sync::Arc;

use kubewright_engine::write::WriteOutcome;
use kubewright_engine::{Observer, Report};
use kubewright_model::object::Key;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// How often a subject may act, each time at the end of a longer chain than before.
const MAX_ROUNDS: u32 = 500;
/// Objects that were made for an object that was made for another, and so on this many times, are suspect.
const SUSPECT_ANCESTRY: u32 = 10;
const MAX_SUSPECTS: usize = 200;

pub struct Lineage {
    progress: Arc<dyn Fn() + Send + Sync>,
    chains: Mutex<Chains>,
    /// Cancelled when there is a verdict.
    pub runaway: CancellationToken,
}

/// Objects and notes go by key alone, since a request does not name its subject's kind.
#[derive(Default)]
struct Chains {
    /// How many runs in a row led to each object's last change.
    changed: HashMap<Key, u32>,
    /// By module, reconciler and key.
    subjects: HashMap<(String, String, Key), Rounds>,
    /// How many creations in a row led to each object.
    created: HashMap<Key, u32>,
    suspects: usize,
    verdict: Option<String>,
}

#[derive(Default)]
struct Rounds {
    count: u32,
    longest_chain: u32,
}

impl Lineage {
    pub fn new(progress: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self { progress, chains: Mutex::default(), runaway: CancellationToken::new() }
    }

    pub fn verdict(&self) -> Option<String> {
        self.chains.lock().verdict.clone()
    }
}

impl Observer for Lineage {
    fn needs_reads(&self) -> bool {
        false
    }

    fn observe(&self, report: Report) {
        (self.progress)();
        let mut chains = self.chains.lock();
        if let Some(verdict) = chains.follow_changes(&report).or_else(|| chains.follow_creations(&report)) {
            chains.verdict.get_or_insert(format!("{}: {verdict}", report.module));
            self.runaway.cancel();
        }
    }
}

impl Chains {
    fn follow_changes(&mut self, report: &Report) -> Option<String> {
        let (plan, request) = (report.plan.as_ref()?, &report.request);
        let sent = plan.writes.iter().zip(&report.outcomes).filter(|(_, it)| !matches!(it, WriteOutcome::Unneeded));
        let note = plan.note.as_ref().map(|_| &request.subject);
        let changed: Vec<_> = sent.map(|(write, _)| &write.target.key).chain(note).collect();
        if changed.is_empty() {
            return None;
        }
        let subject = (report.module.clone(), request.reconciler.clone(), request.subject.clone());
        let rounds = self.subjects.entry(subject).or_default();
        let chain = 1 + match &report.changed {
            Some(cause) => self.changed.get(&cause.key).copied().unwrap_or(0),
            None => rounds.longest_chain,
        };
        self.changed.extend(changed.into_iter().map(|key| (key.clone(), chain)));
        if chain > rounds.longest_chain {
            *rounds = Rounds { count: rounds.count + 1, longest_chain: chain };
        }
        let (reconciler, subject) = (&request.reconciler, &request.subject);
        (rounds.count >= MAX_ROUNDS)
            .then(|| format!("{reconciler} {subject}: it has not settled after {MAX_ROUNDS} runs"))
    }

    fn follow_creations(&mut self, report: &Report) -> Option<String> {
        let length = self.created.get(&report.request.subject).map_or(1, |parents| parents + 1);
        for (write, outcome) in report.plan.as_ref()?.writes.iter().zip(&report.outcomes) {
            if matches!(outcome, WriteOutcome::Made { before: None, .. }) {
                self.created.insert(write.target.key.clone(), length);
                self.suspects += usize::from(length >= SUSPECT_ANCESTRY);
                if self.suspects > MAX_SUSPECTS {
                    return Some(format!("it never settles: each new object leads to more, such as {}", write.target));
                }
            }
        }
        None
    }
}
