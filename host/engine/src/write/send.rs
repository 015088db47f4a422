//! Sends one write, and takes its result into the cache.

use std::sync::Arc;

use kubewright_model::cluster::{ApiError, Cluster, Mutation, Precondition};
use kubewright_model::contract::{Limits, Packed};
use kubewright_model::object::Object;
use kubewright_model::secrets::hide_sent_values;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use super::gate::{Gate, Permit, Place};
use super::stamp::Changes;
use super::{Fence, Step, WriteOutcome};
use crate::cache::KindCache;
use crate::retry::{ATTEMPTS, attempting};

/// How often a request is tried while the server answers 429.
const THROTTLED_ATTEMPTS: usize = 4;

/// One module's way to the cluster.
pub struct Writer {
    pub(super) cluster: Arc<dyn Cluster>,
    pub gate: Arc<Gate>,
    /// Shared by all modules, first come, first served.
    connections: Arc<Semaphore>,
    fence: Fence,
    pub(super) stopping: CancellationToken,
}

/// Lets its holder send one request.
pub(super) struct SendPermit<'a> {
    place: Place,
    abandoned: &'a CancellationToken,
    permits: (Permit, SemaphorePermit<'a>),
}

impl Writer {
    pub fn new(
        cluster: Arc<dyn Cluster>,
        connections: Arc<Semaphore>,
        limits: &Limits,
        fence: Fence,
        stopping: CancellationToken,
    ) -> Self {
        Self { cluster, gate: Gate::new(limits), connections, fence, stopping }
    }

    /// `None` if it was abandoned while it waited.
    pub(super) async fn permit<'a>(&'a self, place: Place, abandoned: &'a CancellationToken) -> Option<SendPermit<'a>> {
        let permits = async { Some((self.gate.enter(place).await?, self.connections.acquire().await.ok()?)) };
        tokio::select! {
            biased;
            () = abandoned.cancelled() => None,
            permits = permits => Some(SendPermit { place, abandoned, permits: permits? }),
        }
    }

    /// `None` if it never landed: the fence is closed, or it was throttled and then abandoned.
    pub(super) async fn request<'a>(
        &'a self,
        mut permit: SendPermit<'a>,
        mutation: &Mutation,
    ) -> Option<Result<Option<Object>, ApiError>> {
        let mut attempts = 0;
        loop {
            let in_flight = self.fence.pass().await?;
            let result = self.cluster.write(mutation).await;
            attempts += 1;
            match &result {
                Err(ApiError { code, retry_after: Some(pause), .. }) => {
                    self.gate.pause(*pause);
                    if *code != 429 || attempts == THROTTLED_ATTEMPTS {
                        return Some(result);
                    }
                }
                _ => return Some(result),
            }
            drop((in_flight, permit.permits));
            permit = self.permit(permit.place, permit.abandoned).await?;
        }
    }

    /// Asks whether the server would take a write. Nothing is stored, so this needs no Lease.
    pub async fn dry_run(&self, step: &Step, kind_cache: &KindCache, before: Option<&Object>) -> Result<(), ApiError> {
        let mutation = mutation_for(step, kind_cache, before, Changes::default())?;
        // A conflict over a target that keeps changing would hide what the server makes of the write.
        let mutation = Mutation { precondition: Precondition::None, ..mutation };
        let _connection = self.connections.acquire().await;
        attempting(ATTEMPTS, || self.cluster.dry_run(&mutation))
            .await
            .map_err(|error| hide_sent_values(error, &mutation))
    }

    pub(super) async fn conclude(
        &self,
        kind_cache: &KindCache,
        mutation: &Mutation,
        before: Option<Arc<Object>>,
        result: Result<Option<Object>, ApiError>,
    ) -> WriteOutcome {
        let error = match result.map_err(|error| hide_sent_values(error, mutation)) {
            Ok(after) => {
                let after = after.map(Arc::new);
                kind_cache.absorb(before.as_deref(), after.as_ref());
                return WriteOutcome::Made { before, after };
            }
            Err(error) if may_mean_a_change(&error, &mutation.operation) => error,
            Err(error) if error.may_have_landed() => {
                // Otherwise the next plan could overlook an object that this write made, and leave it behind.
                self.stopping.run_until_cancelled(self.read_target(kind_cache, mutation, before.as_deref())).await;
                return WriteOutcome::Failed(error);
            }
            Err(error) => return WriteOutcome::Failed(error),
        };
        // Reading the target tells a broken precondition from another refusal, and lets the next plan start from
        // the present without waiting for the watch.
        match self.read_target(kind_cache, mutation, before.as_deref()).await {
            Ok(now) => {
                let unchanged = match (&before, &now) {
                    (Some(before), Some(now)) => before.is_version_of(now),
                    (before, now) => before.is_none() && now.is_none(),
                };
                let deleted_anyway = now.is_none() && mutation.operation == Packed::Delete;
                match (unchanged, deleted_anyway) {
                    (true, _) => WriteOutcome::Failed(error),
                    (false, true) => WriteOutcome::Made { before, after: None },
                    (false, false) => WriteOutcome::Conflict,
                }
            }
            Err(_) if error.code == 409 => WriteOutcome::Conflict,
            Err(_) => WriteOutcome::Failed(error),
        }
    }

    /// The target as the server has it now, which the cache takes in too.
    async fn read_target(
        &self,
        kind_cache: &KindCache,
        mutation: &Mutation,
        before: Option<&Object>,
    ) -> Result<Option<Arc<Object>>, ApiError> {
        let now = self.cluster.get(&mutation.kind, &mutation.key, mutation.account.as_ref()).await?.map(Arc::new);
        kind_cache.absorb(before, now.as_ref());
        Ok(now)
    }
}

/// The request for a write to an object as it was seen.
pub(super) fn mutation_for(
    Step { write, stamp, .. }: &Step,
    kind_cache: &KindCache,
    before: Option<&Object>,
    expected: Changes,
) -> Result<Mutation, ApiError> {
    let malformed = |_| ApiError::new(422, "Invalid", "metadata.annotations must be a mapping");
    let operation = match (&write.operation, stamp) {
        (Packed::Apply(body), Some(stamp)) => Packed::Apply(stamp.added_to(body, expected).map_err(malformed)?),
        (operation, _) => operation.clone(),
    };
    Ok(Mutation {
        kind: kind_cache.kind().clone(),
        key: write.target.key.clone(),
        subresource: write.subresource.clone(),
        operation,
        precondition: Precondition::as_seen(before),
        field_manager: write.field_manager.clone().unwrap_or_default(),
        force: write.force,
        account: write.account.clone(),
    })
}

/// The server runs the steps of a JSON patch before it compares versions, so one whose path has moved gets 422.
fn may_mean_a_change(error: &ApiError, operation: &Packed) -> bool {
    match error.code {
        404 | 409 => !error.field_conflict,
        422 => matches!(operation, Packed::JsonPatch(_)),
        _ => false,
    }
}
