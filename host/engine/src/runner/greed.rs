//! Keeps one module's runs from taking the host: what a subject may leave behind, and calls that keep being stopped.

use std::sync::atomic::{AtomicU32, Ordering};

use kubewright_model::contract::CallError;
use tokio::sync::{Mutex, MutexGuard};

use super::Failure;
use super::context::Context;
use super::run::{Planned, SubjectState};
use crate::call::Reader;
use crate::schedule::SubjectId;

/// Roughly what the host keeps between runs for each of these, beyond its text.
const SUBJECT_BYTES: usize = 1024;
const SUBSCRIPTION_BYTES: usize = 512;
const WRITE_BYTES: usize = 256;
const EVENT_BYTES: usize = 256;
const SAMPLE_BYTES: usize = 16;
/// Each stopped call is a strike, and each other call takes one away. From this many, new subjects are suspect too.
const SUSPECT_STRIKES: u32 = 3;
const MAX_STRIKES: u32 = 16;

/// Runs a module's suspect calls one at a time. Those of subjects whose last call ended well do not wait for them.
#[derive(Default)]
pub struct Suspects {
    strikes: AtomicU32,
    running: Mutex<()>,
}

impl Suspects {
    /// `was_stopped` tells of the subject's last call, if it has had one.
    pub fn includes(&self, was_stopped: Option<bool>) -> bool {
        was_stopped.unwrap_or_else(|| self.strikes.load(Ordering::Relaxed) >= SUSPECT_STRIKES)
    }

    pub async fn enter(&self) -> MutexGuard<'_, ()> {
        self.running.lock().await
    }

    /// Counts a call, and says whether it was stopped.
    pub fn count(&self, planned: &Planned) -> bool {
        let was_stopped = matches!(planned.result, Err(Failure::Call(CallError::Trapped(_))));
        let counted =
            |strikes: u32| Some(if was_stopped { MAX_STRIKES.min(strikes + 1) } else { strikes.saturating_sub(1) });
        self.strikes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, counted).ok();
        was_stopped
    }
}

impl Context {
    /// Charges a third party for what this run will leave behind. If that does not fit, the plan is refused and the
    /// subject keeps no subscription: its retries will tell when there is room.
    pub(super) fn charge_for(&self, id: &SubjectId, planned: &mut Planned, reader: &Reader, state: &mut SubjectState) {
        let Some(quota) = &self.environment.budgets.quota else { return };
        let failures = state.failed_writes.iter().map(|failed| WRITE_BYTES + failed.message.len()).sum::<usize>();
        let last_note = self.environment.notes.bytes(id);
        let mut subscriptions = reader.subscriptions.lock().len();
        let of_plan = if let Ok((plan, steps)) = &planned.result {
            let note = plan.note.as_ref().map_or(0, |note| serde_json::to_vec(note).map_or(0, |json| json.len()));
            steps.len() * WRITE_BYTES + plan.events.len() * EVENT_BYTES + plan.gauges.len() * SAMPLE_BYTES + note
        } else {
            subscriptions += state.subscriptions.len();
            last_note
        };
        let charge = state.charge.get_or_insert_with(|| quota.charge());
        if !charge.resize(SUBJECT_BYTES + failures + of_plan + subscriptions * SUBSCRIPTION_BYTES) {
            planned.result = Err(Failure::Refused(quota.refusal("what the host must keep for this subject")));
            reader.subscriptions.lock().clear();
            (state.subscriptions, state.failed_writes) = Default::default();
            _ = charge.resize(last_note);
        }
    }
}
