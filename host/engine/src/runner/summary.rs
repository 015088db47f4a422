//! One run in brief, in terms in which two versions of a module can be compared.

use std::collections::BTreeSet;

use kubewright_model::contract::CallError;
use kubewright_model::object::ObjectRef;
use kubewright_model::secrets::hide_quoted_values;

use super::run::Planned;
use super::{Difference, Failure};
use crate::call::ReadLog;
use crate::write::{Executed, Step, WriteOutcome};

#[derive(Clone, Debug, Default)]
pub struct RunSummary {
    pub faults: Vec<Fault>,
    /// Why the run says nothing of the module: a read or a write got no usable answer from the server.
    pub outage: Option<String>,
    /// The call returned a plan, and the check accepted it.
    pub has_plan: bool,
    /// The call failed after it had asked for notes that are not ready.
    pub awaits_notes: bool,
    /// The reconcilers whose notes it asked for, by position.
    pub notes_read: BTreeSet<usize>,
    /// The verb and target of each write in the plan, needed or not.
    pub planned: Vec<(&'static str, ObjectRef)>,
    /// The writes that are needed and were not sent.
    pub withheld: Vec<Difference>,
    /// Some writes conflicted or were left out, so the subject will run again.
    pub is_unfinished: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub kind: FaultKind,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// The guest crashed or passed a limit.
    Trap,
    /// The guest returned an error, or the host was short of memory. A retry may mend either.
    Error,
    ReadDenied,
    PlanRefused,
    WriteRefused(ObjectRef),
    NotSettling,
}

impl RunSummary {
    /// `flip` says why the subject never settles.
    pub(super) fn of(planned: &Planned, executed: &Executed, read_log: &ReadLog, flip: Option<String>) -> Self {
        let mut summary = Self {
            outage: read_log.outage.clone(),
            has_plan: planned.result.is_ok(),
            awaits_notes: matches!(planned.result, Err(Failure::Call(_) | Failure::Waiting(_)))
                && read_log.awaited_notes.is_some(),
            notes_read: read_log.notes_read.clone(),
            is_unfinished: executed.was_cut_short,
            ..Self::default()
        };
        for denial in &read_log.denials {
            summary.add(FaultKind::ReadDenied, format!("a read was denied: {denial}"));
        }
        match &planned.result {
            Ok(_) | Err(Failure::Waiting(_)) => {}
            Err(Failure::Call(CallError::Trapped(cause))) if planned.is_exhausted => {
                summary.add(FaultKind::Error, format!("it was stopped: {cause}"))
            }
            Err(Failure::Call(CallError::Trapped(why))) => summary.add(FaultKind::Trap, format!("it trapped: {why}")),
            Err(Failure::Call(CallError::Failed(why))) => summary.add(FaultKind::Error, format!("it failed: {why}")),
            Err(refusal @ Failure::Refused(_)) => summary.add(FaultKind::PlanRefused, refusal.to_string()),
        }
        for (Step { write, .. }, outcome) in planned.steps().iter().zip(&executed.outcomes) {
            summary.planned.push((write.operation.name(), write.target.clone()));
            match outcome {
                WriteOutcome::Withheld { before } => summary.withheld.push(Difference::of(write, before.as_deref())),
                WriteOutcome::Failed(error) if error.refuses_the_write() => {
                    let cause = hide_quoted_values(&error.message);
                    let message = format!("the server refuses to {} {}: {cause}", write.operation.name(), write.target);
                    summary.add(FaultKind::WriteRefused(write.target.clone()), message);
                }
                WriteOutcome::Failed(error) if error.is_transient() || error.code == 401 => {
                    summary.outage =
                        Some(format!("cannot write {}: {}", write.target, hide_quoted_values(&error.message)));
                }
                WriteOutcome::Conflict => summary.is_unfinished = true,
                _ => {}
            }
        }
        flip.into_iter().for_each(|why| summary.add(FaultKind::NotSettling, why));
        summary
    }

    pub(super) fn add(&mut self, kind: FaultKind, message: String) {
        self.faults.push(Fault { kind, message });
    }
}
