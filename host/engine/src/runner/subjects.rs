//! Finds a reconciler's subjects and follows them.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubewright_model::backoff::Backoff;
use kubewright_model::contract::{Collection, Consistency, Query, ReadError, Reconciler};
use kubewright_model::object::{Key, Projection, Selector};
use kubewright_model::text::one_line;
use tokio::sync::mpsc;

use super::context::{Context, Subjects};
use crate::cache::{Listener, Lookup, Notice, Reading, Shape};
use crate::call::Reader;
use crate::check::Part;
use crate::log_target;
use crate::schedule::SubjectList;
use crate::work::WorkGuard;

impl Context {
    /// Keeps the queue's subjects in step with the cluster, and never returns.
    pub(super) async fn follow_subjects(self: Arc<Self>, index: usize, starting: WorkGuard) {
        let (name, Subjects { queue, work, status, .. }) = (&self.reconciler(index).name, &self.subjects);
        let is_needed = self.reconciler(index).subject.as_ref().is_none_or(|kind| self.module.description.needs(kind));
        let (outdated, mut relists) = mpsc::channel(1);
        let list = |list_id| -> Option<Arc<dyn Listener>> {
            let (queue, outdated, work) = (queue.clone(), outdated.clone(), work.clone());
            Some(Arc::new(SubjectList { queue, reconciler: index, list_id, outdated, work }))
        };
        let (mut listing, mut backoff, mut reported) = (Some(starting), Backoff::default(), None);
        let mut _subscriptions;
        loop {
            let reader = Reader::new(self.environment.clone(), 1);
            let error = self.list_subjects(index, &reader, list).await.err();
            // What the server refuses the host is logged by the reader, once for all who wait for it.
            let logged = matches!(error, Some(ReadError::Denied(_)))
                && self.environment.permissions.account.is_none()
                && reader.read_log.lock().denials.is_empty();
            _subscriptions = reader;
            match &error {
                Some(ReadError::NoSuchKind(_)) if !is_needed => drop(status.lock().unlisted.remove(name)),
                None => {
                    status.lock().unlisted.remove(name);
                    backoff.reset();
                }
                Some(error) => {
                    status.lock().unlisted.insert(name.clone(), error.clone());
                    if !logged && reported.as_ref() != Some(error) {
                        tracing::warn!(target: log_target::PROBLEMS, "{name} is waiting: {}", one_line(error));
                    }
                }
            }
            if let Some(ReadError::NoSuchKind(_)) = error {
                queue.remove_members(index);
            }
            self.open_notes_if_ready(index);
            drop(listing);
            listing = match error {
                // No watch tells when an access review would pass, so a failure is also retried by time.
                Some(_) => tokio::time::timeout(backoff.next_delay(), relists.recv()).await.unwrap_or(None),
                None => relists.recv().await,
            };
            reported = error;
        }
    }

    pub(super) fn open_notes_if_ready(&self, index: usize) {
        let unlisted = self.subjects.status.lock().unlisted.get(&self.reconciler(index).name).cloned();
        if matches!(unlisted, None | Some(ReadError::NoSuchKind(_))) && self.subjects.queue.all_have_run(index) {
            self.environment.notes.open(index);
        }
    }

    /// Makes one read for each selector and each part of it that is permitted. `listener` is given their numbers.
    pub(super) async fn list_subjects(
        &self,
        index: usize,
        reader: &Reader,
        listener: impl Fn(usize) -> Option<Arc<dyn Listener>>,
    ) -> Result<BTreeSet<Key>, ReadError> {
        let Reconciler { name, subject, selectors, .. } = self.reconciler(index);
        let Some(kind) = subject else { return Ok([Key::new(None, name)].into()) };
        let (everything, nothing) = ([Selector::default()], Projection::new([]));
        let (mut keys, mut list_id) = (BTreeSet::new(), 0);
        let failures = listener(usize::MAX).map(|members| Arc::new(OnlyResets(members)) as Arc<dyn Listener>);
        for selector in if selectors.is_empty() { &everything[..] } else { selectors } {
            let mut query = Query { projection: nothing.clone(), ..Query::new(Collection::Objects(kind.clone())) };
            query.filter.selector = selector.clone();
            let reading = Reading { listener: failures.as_ref(), ..reader.reading(Consistency::Untracked) };
            let kind_cache = self.engine().cache.kind_cache(kind, reading)?;
            let permitted = reader.permit(kind_cache.kind(), &mut query, reading).await?;
            for Part { filter, .. } in permitted.parts {
                let (members, shape) = (listener(list_id), Shape::Projected(nothing.clone()));
                let lookup = Lookup { account: query.account.clone(), ..Lookup::new(filter, shape) };
                let found =
                    reader.cached(&kind_cache, lookup, Reading { listener: members.as_ref(), ..reading }).await?;
                keys.extend(found.objects.iter().map(|object| object.key.clone()));
                list_id += 1;
            }
        }
        Ok(keys)
    }
}

/// For the reads that only lead up to the subjects, such as that of an account: any change means "read again".
struct OnlyResets(Arc<dyn Listener>);

impl Listener for OnlyResets {
    fn notify(&self, _: Notice<'_>) {
        self.0.notify(Notice::Reset("the account or the kind of the subjects changed"));
    }
}
