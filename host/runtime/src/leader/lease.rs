//! Reading one Lease, and changing it by compare-and-swap.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kubewright_engine::attempting;
use kubewright_model::cluster::{ApiError, Cluster, Mutation, Precondition};
use kubewright_model::contract::Operation;
use kubewright_model::object::{Key, Object, ServedKind};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::record::Record;

pub const API_VERSION: &str = "coordination.k8s.io/v1";

/// Requests that share one deadline.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub cluster: &'a dyn Cluster,
    pub deadline: Instant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    key: Key,
    pub cause: ApiError,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = if self.cause.code == 403 { "; the host needs get, create and patch on it" } else { "" };
        write!(formatter, "cannot take or renew Lease {}: {}{advice}", self.key, self.cause)
    }
}

/// A Lease as this replica last saw it.
pub struct Lease {
    pub key: Key,
    pub record: Record,
    precondition: Precondition,
    /// When the holder or the renewal time was last seen to change.
    changed: Instant,
}

impl Lease {
    pub fn new(key: Key) -> Self {
        Self { key, record: Record::default(), precondition: Precondition::Absent, changed: Instant::now() }
    }

    /// Whether no renewal was seen for as long as its holder asked, or for `default` if it named no time.
    pub fn has_expired(&self, default: Duration) -> bool {
        self.changed.elapsed() >= self.record.duration.unwrap_or(default)
    }

    pub async fn read(&mut self, round: Round<'_>) -> Result<(), Failure> {
        let kind = kind();
        let stored = self.in_time(round, || round.cluster.get(&kind, &self.key, None)).await?;
        self.observe(stored.as_ref());
        Ok(())
    }

    /// Makes a change only if the Lease is still as it was seen.
    pub async fn write(&mut self, round: Round<'_>, mut change: Value) -> Result<(), Failure> {
        let operation = if self.precondition == Precondition::Absent {
            // Unlike a POST, an apply has the name in its path, so RBAC can allow the creation of this Lease alone.
            json_patch::merge(&mut change, &json!({"apiVersion": API_VERSION, "kind": "Lease", "metadata": self.key}));
            Operation::Apply(change)
        } else {
            Operation::MergePatch(change)
        };
        let precondition = self.precondition.clone();
        let mutation = Mutation { precondition, force: true, ..Mutation::new(kind(), self.key.clone(), operation) };
        let stored = self.in_time(round, || round.cluster.write(&mutation)).await?;
        self.observe(stored.as_ref());
        Ok(())
    }

    async fn in_time<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        round: Round<'_>,
        request: impl Fn() -> F,
    ) -> Result<T, Failure> {
        let outcome = tokio::time::timeout_at(round.deadline, attempting(1, request)).await;
        outcome.map_err(ApiError::transport).flatten().map_err(|cause| Failure { key: self.key.clone(), cause })
    }

    fn observe(&mut self, stored: Option<&Object>) {
        self.precondition = Precondition::as_seen(stored);
        let record = match stored {
            Some(stored) => Record::read(&stored.to_value().unwrap_or_default()),
            // The holder of a deleted Lease goes on writing until its time has run out, so that time is still waited for.
            None => Record { wanted_by: None, stand_in: false, ..self.record.clone() },
        };
        if (&record.holder, &record.renewed) != (&self.record.holder, &self.record.renewed) {
            self.changed = Instant::now();
        }
        self.record = record;
    }
}

fn kind() -> Arc<ServedKind> {
    Arc::new(ServedKind::well_known(API_VERSION, "Lease", "leases", true))
}
