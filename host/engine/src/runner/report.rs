//! What a runner tells of its work.

use std::collections::BTreeMap;
use std::fmt;

use kubewright_model::contract::{Answer, Ask, CallError, Packed, Plan, ReadError, Request, Write};
use kubewright_model::object::{Key, Object, ObjectRef, Path, changed_paths, secret_hash};
use serde_json::Value;

use crate::cache::Cache;
use crate::write::{WriteOutcome, is_destructive, patched};

/// Is told of every finished run. Having one makes each run keep its plan.
pub trait Observer: Send + Sync {
    fn observe(&self, report: Report);

    /// Whether a report must hold its call's reads. That costs a copy of each, and a whole list for each count.
    fn needs_reads(&self) -> bool {
        true
    }
}

/// One run of one subject.
pub struct Report {
    /// The runner's name.
    pub module: String,
    pub trigger: String,
    /// The object or note whose change woke the subject, if one did.
    pub changed: Option<ObjectRef>,
    pub request: Request,
    pub reads: Vec<(Ask, Answer)>,
    /// If the call failed: the other reads of the subject's last good call, answered just afterwards.
    pub unreached: Vec<(Ask, Answer)>,
    pub log: String,
    /// As the guest returned it, even if it was then refused.
    pub plan: Option<Plan>,
    pub failure: Option<Failure>,
    /// Reads outside the module's permissions.
    pub denials: Vec<String>,
    /// One for each write of an accepted plan.
    pub outcomes: Vec<WriteOutcome>,
}

/// Why a run wrote nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// It needs notes that are not ready. That is no fault.
    #[error("{0}")]
    Waiting(String),
    #[error(transparent)]
    Call(CallError),
    #[error("the plan was refused: {0}")]
    Refused(String),
}

impl Failure {
    /// Its label in metrics, and the reason of its Event.
    pub fn names(&self) -> (&'static str, &'static str) {
        match self {
            Self::Waiting(_) => ("waiting", "Waiting"),
            Self::Call(CallError::Failed(_)) => ("error", "ReconcileFailed"),
            Self::Call(CallError::Trapped(_)) => ("trap", "ModuleTrapped"),
            Self::Refused(_) => ("refused", "PlanRefused"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Subject {
    pub reconciler: String,
    /// A singleton has none.
    pub object: Option<ObjectRef>,
}

impl Subject {
    pub fn key(&self) -> Key {
        self.object.as_ref().map_or_else(|| Key::new(None, &self.reconciler), |object| object.key.clone())
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.object {
            Some(object) => object.fmt(formatter),
            None => formatter.write_str(&self.reconciler),
        }
    }
}

/// A write that a shadow or a standby would make. It holds no values, which may be a Secret's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub target: ObjectRef,
    /// `create`, `apply`, `patch` or `delete`.
    pub action: &'static str,
    /// The first few fields that would change, as far as the host can tell.
    pub fields: Vec<Path>,
    /// It deletes the target, or takes its replicas to zero.
    pub is_destructive: bool,
    /// Those of `Ready` and `Available` that are True of the target before the write.
    pub true_conditions: Vec<&'static str>,
    /// Equal for equal writes.
    pub fingerprint: u64,
    /// The target's version that it differs from, or 0 if there was none.
    version: u64,
}

impl Difference {
    const MAX_FIELDS: usize = 5;

    /// Whether the target has changed since the write was found to be needed.
    pub fn is_stale(&self, cache: &Cache) -> bool {
        cache.peek(&self.target.kind, &self.target.key).is_some_and(|now| now.version > self.version)
    }

    pub(super) fn of(write: &Write<Packed>, before: Option<&Object>) -> Self {
        let changes = |before: &Value| Some(changed_paths(before, &patched(&write.operation.unpack().ok()?, before)?));
        // An object that is nested too deeply to parse is null here, and can still be deleted.
        let value = before.map(|it| it.to_value().unwrap_or_default());
        let mut fields = value.as_ref().and_then(changes).unwrap_or_default();
        fields.truncate(Self::MAX_FIELDS);
        let creates = before.is_none() && write.subresource.is_none();
        Self {
            target: write.target.clone(),
            action: if creates { "create" } else { write.operation.name() },
            fields,
            is_destructive: value.as_ref().is_some_and(|value| is_destructive(write, value)),
            true_conditions: value.as_ref().map(true_conditions).unwrap_or_default(),
            fingerprint: secret_hash((&write.target, &write.subresource, &write.operation)),
            version: before.map_or(0, |it| it.version),
        }
    }
}

/// Those of `Ready` and `Available` that are True of an object.
pub fn true_conditions(object: &Value) -> Vec<&'static str> {
    let conditions = || object["status"]["conditions"].as_array().into_iter().flatten();
    let is_true = |name: &&str| conditions().any(|it| it["type"] == *name && it["status"] == "True");
    ["Ready", "Available"].into_iter().filter(is_true).collect()
}

impl fmt::Display for Difference {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields: Vec<_> = self.fields.iter().map(Path::to_string).collect();
        let separator = if fields.is_empty() { "" } else { ": " };
        write!(formatter, "{} {}{separator}{}", self.action, self.target, fields.join(", "))
    }
}

/// A runner's present state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// By reconciler: why its subjects are not known. One whose kind is needed and not installed is here too.
    pub unlisted: BTreeMap<String, ReadError>,
    /// What went wrong in each subject's last run: an error, a denial, a failed write, or never settling.
    pub problems: BTreeMap<Subject, String>,
    /// The writes that each subject's last run withheld.
    pub differences: BTreeMap<Subject, Vec<Difference>>,
}

impl Status {
    /// The reconcilers that may not list their subjects, which waiting will not mend.
    pub fn refusals(&self) -> impl Iterator<Item = (&String, &ReadError)> {
        self.unlisted.iter().filter(|(_, error)| matches!(error, ReadError::Denied(_) | ReadError::Invalid(_)))
    }

    /// Every reconciler knows its subjects, or knows that their kind is not installed.
    pub fn is_synced(&self) -> bool {
        self.unlisted.values().all(|error| matches!(error, ReadError::NoSuchKind(_)))
    }

    /// No reconciler is still waiting for the server's answer about its subjects.
    pub fn is_synced_or_refused(&self) -> bool {
        !self.unlisted.values().any(|error| matches!(error, ReadError::Unavailable(_)))
    }
}
