//! What all calls of one version of a module share.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use kubewright_model::contract::{Limits, Reconciler};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::notes::Notes;
use crate::cache::{Kept, Quota};
use crate::check::Permissions;
use crate::engine::Engine;

/// How many of the server's refusals a module remembers having logged.
const MAX_LOGGED_REFUSALS: usize = 1024;

pub struct Environment {
    pub engine: Arc<Engine>,
    /// The module's.
    pub name: String,
    pub permissions: Permissions,
    pub notes: Notes,
    pub budgets: Budgets,
    /// By reconciler: held by the one call that has taken the turn.
    pub turns: Vec<Arc<tokio::sync::Mutex<()>>>,
    /// Whether each call keeps its reads and their answers, for an observer.
    pub keeps_transcripts: bool,
    /// Some call has, so the module's notes may hold their values.
    pub has_read_secrets: AtomicBool,
    logged_refusals: Mutex<HashSet<String>>,
}

/// What a module may make the host hold between calls.
pub struct Budgets {
    pub watches: Arc<Semaphore>,
    /// Kibibytes of plans that may be waiting for their writes.
    pub plans: Semaphore,
    /// Bytes of reads that a third party's subjects may stay subscribed to.
    pub reads: Arc<Semaphore>,
    /// Bytes of answers that the cache may keep, to make the next ones from.
    pub answers: Arc<Semaphore>,
    /// For a third party: its `cacheSize`.
    pub quota: Option<Quota>,
}

impl Environment {
    pub fn new(
        engine: Arc<Engine>,
        name: String,
        kept: Arc<Kept>,
        permissions: Permissions,
        reconcilers: &[Reconciler],
        limits: &Limits,
        keeps_transcripts: bool,
    ) -> Self {
        let bytes = || Arc::new(Semaphore::new(limits.plan_bytes.min(Semaphore::MAX_PERMITS)));
        Self {
            notes: Notes::new(&engine.cache, reconcilers),
            budgets: Budgets {
                watches: Arc::new(Semaphore::new(limits.watches)),
                plans: Semaphore::new(limits.plan_bytes / 1024 + 1),
                reads: bytes(),
                answers: bytes(),
                quota: permissions.third_party.then_some(Quota { kept: kept.into(), limit: limits.cache_bytes }),
            },
            turns: reconcilers.iter().map(|_| Arc::default()).collect(),
            has_read_secrets: AtomicBool::default(),
            logged_refusals: Mutex::default(),
            engine,
            name,
            permissions,
            keeps_transcripts,
        }
    }

    /// Every subject may meet the same refusal, so it is logged for the first alone.
    pub fn log_refusal_once(&self, refusal: String) {
        let mut logged = self.logged_refusals.lock();
        if !logged.contains(&refusal) {
            tracing::warn!("{refusal}");
            if logged.len() >= MAX_LOGGED_REFUSALS {
                logged.clear();
            }
            logged.insert(refusal);
        }
    }
}
