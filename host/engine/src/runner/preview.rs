//! Planning a subject on request, with nothing stored in the cluster: for a trial, and for the version beside it.

use std::collections::HashSet;

use kubewright_model::contract::{Packed, Write};

use super::run::Planned;
use super::{FaultKind, RunSummary, Runner, Subject};
use crate::write::{Step, WriteOutcome};

/// Picks the needed writes that the server is asked about.
pub type DryRuns<'a> = &'a (dyn Fn(&Write<Packed>) -> bool + Sync);

impl Runner {
    /// What the subject's next run would come to. `None` if the module has no such reconciler.
    pub async fn preview(&self, subject: &Subject, dry_runs: DryRuns<'_>) -> Option<RunSummary> {
        Some(self.plan_and_judge(subject, dry_runs).await?.1)
    }

    /// The same for a runner that is never started. It also publishes the subject's note, and says if that changed.
    pub async fn trial_run(&self, subject: &Subject, dry_runs: DryRuns<'_>) -> Option<(RunSummary, bool)> {
        let (id, notes) = (self.id_of(subject)?, &self.context.environment.notes);
        let (planned, mut summary) = self.plan_and_judge(subject, dry_runs).await?;
        let (before, bytes_before) = (notes.get(&id), notes.bytes(&id));
        match &planned.result {
            Ok((plan, _)) => notes.publish(&id, plan.note.as_ref(), &[]),
            Err(_) if summary.awaits_notes => {}
            Err(failure) => notes.add_error(&id, &failure.to_string()),
        }
        if let Some(quota) = &self.context.environment.budgets.quota {
            let mut charge = self.trial_charge.lock();
            let charge = charge.get_or_insert_with(|| quota.charge());
            if !charge.resize((charge.bytes() + notes.bytes(&id)).saturating_sub(bytes_before)) {
                notes.set(&id, before.clone());
                summary.add(FaultKind::PlanRefused, quota.refusal("its note"));
            }
        }
        Some((summary, notes.get(&id) != before))
    }

    /// Takes another version's note for a subject that a trial leaves out.
    pub fn copy_note(&self, subject: &Subject, from: &Self) {
        if let (Some(ours), Some(theirs)) = (self.id_of(subject), from.id_of(subject)) {
            self.context.environment.notes.set(&ours, from.context.environment.notes.get(&theirs));
        }
    }

    /// Lets a trial's calls read the notes of the reconciler at this position.
    pub fn open_notes(&self, reconciler: usize) {
        self.context.environment.notes.open(reconciler);
    }

    async fn plan_and_judge(&self, subject: &Subject, dry_runs: DryRuns<'_>) -> Option<(Planned, RunSummary)> {
        let (planned, mut executed, read_log) = self.context.run_tentatively(&self.id_of(subject)?, false).await;
        let (writer, outcomes) = (&self.context.output.writer, &mut executed.outcomes);

        // The server cannot judge a write that builds on one which was withheld.
        let (mut withheld, mut withheld_targets) = (HashSet::new(), HashSet::new());
        for (index, (step @ Step { write, target, .. }, outcome)) in planned.steps().iter().zip(outcomes).enumerate() {
            let builds_on_withheld = withheld_targets.contains(&write.target)
                || write.dependencies.iter().any(|dependency| withheld.contains(&dependency.write));
            match (&*outcome, target) {
                (WriteOutcome::Failed(_), _) if builds_on_withheld => *outcome = WriteOutcome::Skipped,
                (WriteOutcome::Withheld { before }, Ok(target)) => {
                    withheld.insert(index);
                    withheld_targets.insert(&write.target);
                    if !builds_on_withheld
                        && dry_runs(write)
                        && let Err(error) = writer.dry_run(step, &target.kind_cache, before.as_deref()).await
                        && !matches!((error.code, error.refuses_the_write()), (403 | 404 | 409, false))
                    {
                        *outcome = WriteOutcome::Failed(error);
                    }
                }
                _ => {}
            }
        }
        let summary = RunSummary::of(&planned, &executed, &read_log, None);
        Some((planned, summary))
    }
}
