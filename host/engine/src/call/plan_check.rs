//! From a plan to steps: finds each write's target, and has the whole plan checked.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use kubewright_model::cluster::ApiError;
use kubewright_model::contract::{Consistency, Event, Operation, ReadError, Write};
use kubewright_model::object::{Filter, Key, Labels, ObjectRef, ServedKind};
use kubewright_model::text::cut;
use serde::Deserialize;
use tokio::task::coop::consume_budget;

use super::reader::Reader;
use super::{Environment, Secrecy};
use crate::cache::{KindCache, Lookup, Reading, Shape};
use crate::check::Denial;
use crate::write::{Presence, Step, Target, WriteOutcome, normalise};

const MAX_CAUSE_BYTES: usize = 1024;
/// For one plan, which may have thousands of writes that the server refuses.
const MAX_LOGGED_CAUSES: usize = 8;

/// Checks the plan of the call that this reader answered.
pub struct PlanCheck<'a>(pub &'a Reader);

type Located = (Write, Result<Target, ApiError>);

impl PlanCheck<'_> {
    /// A denial refuses the whole plan. A target that cannot be had fails only its own write.
    pub async fn steps(
        &self,
        writes: Vec<Write>,
        events: &mut [Event],
        subject: Option<&ObjectRef>,
    ) -> Result<Vec<Step>, Denial> {
        let Environment { engine, permissions, name, .. } = &*self.0.environment;
        let mut resolved = Vec::with_capacity(writes.len());
        for mut write in writes {
            write.field_manager = Some(permissions.field_manager(name, write.field_manager.take()));
            let kind_cache = engine.cache.kind_cache(&write.target.kind, self.0.reading(Consistency::Tracked));
            if let Ok(kind_cache) = &kind_cache {
                normalise(kind_cache.kind(), &mut write);
                permissions.attempt(kind_cache.kind(), &write)?;
            }
            resolved.push((write, kind_cache));
            consume_budget().await;
        }

        let mut steps = Vec::with_capacity(resolved.len());
        for (write, kind_cache) in resolved {
            let target = match kind_cache {
                Ok(kind_cache) => self.locate(kind_cache, &write).await,
                Err(error) => Err(error),
            };
            steps.push((write, target.map_err(failure)));
            consume_budget().await;
        }
        self.check_writes(&steps).await?;
        self.check_events(events, subject, &steps).await?;

        let finish = |(mut write, target): Located| {
            write.account = write.account.or_else(|| permissions.account.clone());
            Step::new(write, target)
        };
        Ok(steps.into_iter().map(finish).collect())
    }

    async fn check_writes(&self, steps: &[Located]) -> Result<(), Denial> {
        let mut located: Vec<_> = located(steps).collect();
        // Stable, so the writes to one object stay in their order.
        located.sort_by_key(|(write, _)| &write.target);
        for writes in located.chunk_by(|(left, _), (right, _)| left.target == right.target) {
            let (_, Target { kind_cache, seen }) = writes[0];
            let mut check = self.0.environment.permissions.writes_to(kind_cache.kind(), seen.as_deref());
            for (write, _) in writes {
                check.next(write)?;
                consume_budget().await;
            }
        }
        Ok(())
    }

    /// A third party speaks in its own name, and only of its subject and of what the call read or writes.
    async fn check_events(
        &self,
        events: &mut [Event],
        subject: Option<&ObjectRef>,
        steps: &[Located],
    ) -> Result<(), Denial> {
        let permissions = &self.0.environment.permissions;
        let written = LazyLock::new(|| located(steps).map(|(write, _)| &write.target).collect::<HashSet<_>>());
        for event in events {
            let regarding = event.regarding.as_ref().or(subject);
            permissions.event(regarding.and_then(|it| it.key.namespace.as_deref()).unwrap_or("default"))?;
            if permissions.third_party {
                event.reporter = None;
                let was_read = |object| self.0.read_log.lock().seen.of(object).object().is_some();
                let mut objects = event.regarding.iter().chain(&event.related);
                if let Some(unknown) = objects.find(|it| subject != Some(it) && !written.contains(it) && !was_read(it))
                {
                    return Err(Denial(format!(
                        "the module may not send an Event about {unknown}, which it did not read"
                    )));
                }
            }
            consume_budget().await;
        }
        Ok(())
    }

    /// The server's refusal of a patch can quote the whole object, and a module hears of its failed writes.
    pub fn withhold_causes(&self, steps: &[Step], outcomes: &mut [WriteOutcome]) {
        if !outcomes.iter().any(|outcome| matches!(outcome, WriteOutcome::Failed(_))) {
            return;
        }
        let (secrecy, mut logged) = (Secrecy::of(&self.0.read_log.lock(), steps, outcomes), 0);
        let permissions = &self.0.environment.permissions;
        for (Step { write, target, .. }, outcome) in steps.iter().zip(outcomes) {
            if let (Ok(Target { kind_cache, seen: Some(seen) }), WriteOutcome::Failed(error)) = (target, outcome)
                && !permissions.shows_all_of(kind_cache.kind(), seen, write.account != permissions.account)
            {
                let withheld = format!("{} {}; the host's log has the server's words", error.code, error.reason);
                let cause = secrecy.screen(&std::mem::replace(&mut error.message, withheld));
                let cause = cut(&cause, MAX_CAUSE_BYTES);
                if logged < MAX_LOGGED_CAUSES {
                    tracing::warn!("the server refused to write {}: {}", write.target, cause.escape_debug());
                    logged += 1;
                }
            }
        }
    }

    async fn locate(&self, kind_cache: Arc<KindCache>, write: &Write) -> Result<Target, ReadError> {
        let (Write { target, subresource, .. }, reading) = (write, self.0.reading(Consistency::Tracked));
        let filter = Filter::key(&target.key);
        filter.validate().map_err(ReadError::Invalid)?;
        subresource.iter().try_for_each(|name| Key::validate_segment(name)).map_err(ReadError::Invalid)?;
        if filter.only_key(kind_cache.kind().namespaced).is_none() {
            return Err(ReadError::Invalid(format!("{target} needs a namespace")));
        }
        if subresource.is_some() && matches!(write.operation, Operation::Create(_) | Operation::Delete) {
            return Err(ReadError::Invalid("a subresource can only be applied or patched".into()));
        }
        let Environment { engine, permissions, .. } = &*self.0.environment;
        let account = write.account.as_ref().or(permissions.account.as_ref());
        if let Some(account) = account {
            engine.accounts.require_account(account, reading).await?;
        }

        let sighting = match write.operation {
            Operation::Delete => self.0.read_log.lock().seen.to_delete(target),
            _ => self.0.read_log.lock().seen.of(target),
        };
        // Whether a write is needed tells of its target, so the module's own account must be able to read that.
        if let (Some(account), None, Presence::Unknown) = (account, &write.account, &sighting) {
            engine.accounts.require_access(account, kind_cache.kind(), &filter, self.0.attempts).await?;
        }
        let is_apply = matches!(write.operation, Operation::Apply(_));
        if !is_apply && !matches!(sighting, Presence::Unknown) {
            return Ok(Target { kind_cache, seen: sighting.object() });
        }
        // This read subscribes the subject to drift in what it applies.
        let drift = Shape::Drift { status: subresource.as_deref() == Some("status") };
        let labels = matches!(sighting, Presence::Unknown).then(|| self.labels_if_created(kind_cache.kind(), write));
        let about_to_label = labels.as_ref().and_then(Option::as_ref);
        let reading = Reading { about_to_label, ..self.0.reading(Consistency::IgnoringOwnWrites) };
        let lookup = Lookup { account: account.cloned(), ..Lookup::new(filter, drift.clone()) };
        let current = self.0.cached(&kind_cache, lookup, reading).await?;
        let current = current.objects.first();
        let seen = match sighting {
            Presence::Unknown => current.cloned(),
            known => known.object(),
        };
        // A change between the call's read and that subscription would otherwise wake nobody. The read's watch may be
        // behind, so a run at once could see the same again.
        if seen.as_ref().zip(current).is_some_and(|(seen, now)| seen.version < now.version && drift.differs(seen, now))
        {
            self.0.retry_later();
        }
        Ok(Target { kind_cache, seen })
    }

    /// An apply is needed for certain if a watch on its labels lacks its target. It can then be sent as a creation,
    /// which saves a watch on every name that is about to exist. If the name is taken, that is a conflict.
    fn labels_if_created(&self, kind: &ServedKind, write: &Write) -> Option<Labels> {
        let Write { operation: Operation::Apply(body), subresource: None, required_uid: None, .. } = write else {
            return None;
        };
        let labels = Labels::deserialize(body["metadata"].get("labels").filter(|_| self.0.will_write)?).ok()?;
        self.0.environment.permissions.may_create_unseen(kind, write).then_some(labels)
    }
}

fn failure(error: ReadError) -> ApiError {
    match error {
        ReadError::Denied(message) => ApiError::new(403, "Forbidden", message),
        ReadError::NoSuchKind(message) => ApiError::new(404, "NoSuchKind", message),
        ReadError::Unavailable(message) => ApiError::new(503, "ServiceUnavailable", message),
        ReadError::Invalid(message) => ApiError::new(422, "Invalid", message),
    }
}

fn located(steps: &[Located]) -> impl Iterator<Item = (&Write, &Target)> {
    steps.iter().filter_map(|(write, target)| Some((write, target.as_ref().ok()?)))
}
