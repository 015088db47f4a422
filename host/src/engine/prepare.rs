//! From a plan to steps: finds each write's target, and has the whole plan checked.

use std::sync::Arc;

use super::reader::Reader;
use super::runner::Context;
use crate::cache::{Notice, Shape, Shelf};
use crate::check::Denial;
use crate::cluster::ApiError;
use crate::contract::{Event, Operation, ReadError, Write};
use crate::object::{Filter, Key, ObjectRef};
use crate::write::{Step, Target, normalise};

impl Reader {
    /// A denial refuses the whole plan. A target that cannot be had fails only its own write.
    pub async fn prepare(
        &self,
        writes: Vec<Write>,
        events: &[Event],
        subject: Option<&ObjectRef>,
    ) -> Result<Vec<Step>, Denial> {
        let Context { engine, authority, name, .. } = &*self.context;
        for event in events {
            let regarding = event.regarding.as_ref().or(subject);
            authority.event(event, regarding.and_then(|it| it.key.namespace.as_deref()).unwrap_or("default"))?;
        }
        let mut resolved = Vec::with_capacity(writes.len());
        for mut write in writes {
            let shelf = engine.cache.shelf(&write.target.kind, self.reading(true));
            if let Ok(shelf) = &shelf {
                normalise(shelf.kind(), &mut write);
                authority.attempt(shelf.kind(), &write)?;
            }
            resolved.push((write, shelf));
        }

        let mut steps = Vec::with_capacity(resolved.len());
        for (write, shelf) in resolved {
            let target = match shelf {
                Ok(shelf) => self.locate(shelf, &write).await,
                Err(error) => Err(error),
            };
            steps.push(Step { write, target: target.map_err(failure) });
            tokio::task::coop::consume_budget().await;
        }
        let located = steps.iter().filter_map(|step| Some((&step.write, step.target.as_ref().ok()?)));
        authority
            .writes(&located.map(|(write, it)| (&**it.shelf.kind(), write, it.seen.as_deref())).collect::<Vec<_>>())?;

        for Step { write, .. } in &mut steps {
            write.field_manager = Some(authority.field_manager(name, write.field_manager.take()));
            write.account = write.account.take().or_else(|| authority.account.clone());
        }
        Ok(steps)
    }

    async fn locate(&self, shelf: Arc<Shelf>, write: &Write) -> Result<Target, ReadError> {
        let (Write { target, subresource, .. }, reading) = (write, self.reading(true));
        let filter = Filter::key(&target.key);
        filter.validate().map_err(ReadError::Invalid)?;
        subresource.iter().try_for_each(|name| Key::validate_segment(name)).map_err(ReadError::Invalid)?;
        if filter.only_key(shelf.kind().namespaced).is_none() {
            return Err(ReadError::Invalid(format!("{target} needs a namespace")));
        }
        if subresource.is_some() && matches!(write.operation, Operation::Create(_) | Operation::Delete) {
            return Err(ReadError::Invalid("a subresource can only be applied or patched".into()));
        }
        let account = write.account.as_ref().or(self.context.authority.account.as_ref());
        if let Some(account) = account {
            self.context.engine.require_account(account, reading).await?;
        }

        let sighting = self.trail.lock().sightings.of(target);
        if let Some(seen) = sighting.clone().filter(|_| !matches!(write.operation, Operation::Apply(_))) {
            return Ok(Target { shelf, seen });
        }
        let drift = Shape::Drift { status: subresource.as_deref() == Some("status") };
        let current = self.cached(&shelf, filter, drift.clone(), account, reading).await?.objects.pop();
        let seen = sighting.unwrap_or_else(|| current.clone());
        let drifted_meanwhile = match (&seen, &current) {
            (Some(seen), Some(current)) => seen.version < current.version && drift.differs(seen, current),
            _ => false,
        };
        if let Some(listener) = reading.listener.filter(|_| drifted_meanwhile) {
            listener.notify(Notice::Object { kind: &target.kind, key: &target.key, present: true });
        }
        Ok(Target { shelf, seen })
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
