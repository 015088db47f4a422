//! The end of a run: its note, its Events, its entry in the runner's status, and when the subject runs next.

use std::cell::LazyCell;

use kubewright_model::cluster::ApiError;
use kubewright_model::contract::{Event, FailedWrite, Packed, Priority, Severity, Write};
use kubewright_model::object::ObjectRef;
use kubewright_model::text::one_line;

use super::context::Context;
use super::pacing::{Ending, Pacing, Summary};
use super::run::{Planned, SubjectState};
use super::{Difference, Failure, RunSummary, Subject};
use crate::call::{ReadLog, Secrecy};
use crate::log_target;
use crate::metrics::labels;
use crate::schedule::{Next, SubjectId, Ticket, Trigger};
use crate::write::{Executed, Occurrence, WriteOutcome};

impl Context {
    pub(super) fn conclude(
        &self,
        ticket: &Ticket,
        planned: &Planned,
        executed: &Executed,
        read_log: &ReadLog,
        withheld: bool,
        state: &mut SubjectState,
    ) -> Next {
        let (id, subject, notes) = (&ticket.subject, self.subject(&ticket.subject), &self.environment.notes);
        if let Err(Failure::Waiting(_)) = planned.result {
            return Next::AwaitNotes;
        }
        let (mut failed, mut made, mut differences) = (Vec::new(), Vec::new(), Vec::new());
        for (step, outcome) in planned.steps().iter().zip(&executed.outcomes) {
            let write = &step.write;
            match outcome {
                WriteOutcome::Made { before, after } => {
                    match write.operation {
                        Packed::Delete if self.pacing == Pacing::Live => tracing::info!("deleted {}", write.target),
                        _ => tracing::debug!("{} {}", write.operation.name(), write.target),
                    }
                    made.push((write, before.as_ref(), after.as_ref()));
                }
                WriteOutcome::Withheld { before } => differences.push(Difference::of(write, before.as_deref())),
                WriteOutcome::Failed(error) => failed.push(failed_write(write, error)),
                WriteOutcome::Unneeded | WriteOutcome::Conflict | WriteOutcome::Skipped => {}
            }
        }
        if let Ok((plan, _)) = &planned.result {
            state.failed_writes = failed;
            self.subjects.gauges.lock().publish(id, &plan.gauges);
        }

        // A module that writes only what is amiss has no target left in its plan by the time that a rival strikes back.
        let is_echo = matches!(&ticket.cause.trigger, Trigger::Changed(object) if state.flapping.wrote(object));
        let (flapping, flip) = state.flapping.observe(&self.label, ticket.cause.outside && !is_echo, &made).unzip();
        let made_urgent = made.iter().any(|(write, ..)| write.priority == Priority::Urgent);
        let requeue_at = planned.result.as_ref().ok().and_then(|(plan, _)| plan.requeue_at);
        let summary = Summary {
            ending: ending(planned, executed, read_log, &state.failed_writes, !made.is_empty()),
            requeue: requeue_at.map(|at| at.duration_since(self.engine().clock.now()).try_into().unwrap_or_default()),
            flapping,
            computed: planned.computed,
            urgent_waiting: if made_urgent { self.output.writer.gate.urgent_waiting() } else { 0 },
        };
        let next = state.pacer.next(self.pacing, &summary);

        // Readers take a note to mean that its plan's writes were made, or failed as it says. So the last note stands
        // while this plan is about to be replaced.
        let is_replaced =
            (executed.was_cut_short || summary.ending == Ending::Conflict) && !state.pacer.keeps_conflicting();
        match &planned.result {
            Err(failure) => notes.add_error(id, &failure.to_string()),
            Ok(_) if is_replaced && notes.peek(id).is_some() => {}
            Ok((plan, _)) => notes.publish(id, plan.note.as_ref(), &state.failed_writes),
        }

        let denials = read_log.denials.len() + usize::from(matches!(planned.result, Err(Failure::Refused(_))));
        self.engine().metrics.denials.get_or_create(&labels(&[("module", &self.label)])).inc_by(denials as u64);
        let summary = LazyCell::new(|| RunSummary::of(planned, executed, read_log, flip.clone()));
        for hook in self.hooks() {
            hook.finished(&subject, self.subjects.queue.is_member(id), &summary);
        }
        let warnings = warnings(planned, executed, read_log, &state.failed_writes, flip.clone());
        self.update_status(&subject, &warnings, differences);
        if !withheld {
            let due = self.due_events(planned, &executed.outcomes, &warnings, subject.object.as_ref(), read_log);
            self.output.events.send(&due, planned.result.is_ok(), &mut state.events, planned.request.now, &ticket.work);
        }
        next
    }

    fn update_status(&self, subject: &Subject, warnings: &[Event], differences: Vec<Difference>) {
        let problem = Vec::from_iter(warnings.iter().map(|warning| warning.message.as_str())).join("; ");
        let mut status = self.subjects.status.lock();
        let previous = status.problems.remove(subject);
        if !problem.is_empty() {
            if previous.as_ref() != Some(&problem) {
                tracing::warn!(target: log_target::PROBLEMS, "{}", one_line(&problem));
            }
            status.problems.insert(subject.clone(), problem);
        }
        if differences.is_empty() {
            status.differences.remove(subject);
        } else {
            status.differences.insert(subject.clone(), differences);
        }
    }

    fn due_events<'a>(
        &self,
        planned: &'a Planned,
        outcomes: &[WriteOutcome],
        warnings: &'a [Event],
        subject: Option<&'a ObjectRef>,
        read_log: &ReadLog,
    ) -> Vec<Occurrence<'a>> {
        let with_uid = |object: &'a ObjectRef| {
            let known =
                self.engine().cache.peek(&object.kind, &object.key).or_else(|| read_log.seen.of(object).object());
            (object, known.map(|known| known.uid.clone()))
        };
        let was_made = |write: usize| matches!(outcomes.get(write), Some(WriteOutcome::Made { .. }));
        let planned_events = planned.result.iter().flat_map(|(plan, _)| &plan.events);
        let guests = planned_events
            .filter(|event| event.after.is_none_or(was_made))
            .map(|it| (it, self.environment.permissions.account.clone()));
        let occurrence = |(event, account): (&'a Event, _)| {
            let regarding = with_uid(event.regarding.as_ref().or(subject)?);
            Some(Occurrence { event, regarding, related: event.related.as_ref().map(with_uid), account })
        };
        guests.chain(warnings.iter().map(|warning| (warning, None))).filter_map(occurrence).collect()
    }

    /// Removes the note, the gauges and the status of a subject that is gone.
    pub(super) fn forget(&self, id: &SubjectId) {
        self.environment.notes.publish(id, None, &[]);
        self.subjects.gauges.lock().publish(id, &[]);
        let (subject, mut status) = (self.subject(id), self.subjects.status.lock());
        status.problems.remove(&subject);
        status.differences.remove(&subject);
    }
}

fn ending(planned: &Planned, executed: &Executed, read_log: &ReadLog, failed: &[FailedWrite], wrote: bool) -> Ending {
    // The guest must also run once after a failure has ended, to stop reporting it.
    let is_news = planned.request.failed_writes != failed;
    if executed.outcomes.iter().any(|outcome| matches!(outcome, WriteOutcome::Conflict)) {
        Ending::Conflict
    } else if is_news && failed.is_empty() && wrote {
        Ending::Unfinished
    } else if is_news || !failed.is_empty() || planned.result.is_err() || read_log.needs_retry {
        Ending::Failed { is_news }
    } else if executed.needs_another_run {
        Ending::Unfinished
    } else {
        Ending::Done
    }
}

fn failed_write(write: &Write<Packed>, error: &ApiError) -> FailedWrite {
    FailedWrite {
        target: write.target.clone(),
        subresource: write.subresource.clone(),
        code: error.code,
        reason: error.reason.clone(),
        message: error.message.clone(),
    }
}

/// The host's own Events about a run.
fn warnings(
    planned: &Planned,
    executed: &Executed,
    read_log: &ReadLog,
    failed: &[FailedWrite],
    flip: Option<String>,
) -> Vec<Event> {
    let warning = |reason, message| Event::new(Severity::Warning, reason, "Reconcile", message);
    let failure = planned.result.as_ref().err().map(|failure| warning(failure.names().1, failure.to_string()));
    let denials = read_log.denials.iter().map(|denial| warning("ReadDenied", denial.clone()));
    // After a failed call, the failed writes are those of an earlier plan.
    let failed = if planned.result.is_ok() { failed } else { &[] };
    let write = failed.first().map(|first| {
        let others = if failed.len() > 1 { format!(" (and {} more)", failed.len() - 1) } else { String::new() };
        let cause = Secrecy::of(read_log, planned.steps(), &executed.outcomes).screen(&first.message);
        let event = warning("WriteFailed", format!("cannot write {}{others}: {cause}", first.target));
        Event { key: Some(format!("{} {}", first.target, first.code)), ..event }
    });
    failure.into_iter().chain(denials).chain(write).chain(flip.map(|flip| warning("NotSettling", flip))).collect()
}
