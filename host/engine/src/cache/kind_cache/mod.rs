//! Everything cached of one kind.

mod state;

use std::sync::Arc;
use std::time::Duration;

use kubewright_model::cluster::{Change, Cluster, Listing, Scope};
use kubewright_model::contract::ReadError;
use kubewright_model::object::{Filter, Key, Kind, Object, ServedKind};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::state::{State, Status, Wait};
pub use self::state::{Watch, WatchId};
use super::index::{IndexKey, ObjectIndex};
use super::view::{Lookup, ViewId};
use super::watch_loop::WatchLoop;
use super::{Reading, Snapshot, Subscription, widen};

/// How long a read waits for its watch's first list.
const SYNC_TIMEOUT: Duration = Duration::from_secs(60);

pub struct KindCache {
    kind: Arc<ServedKind>,
    /// Absent if the host fills it itself.
    upstream: Option<(Arc<dyn Cluster>, Arc<Notify>)>,
    state: Mutex<State>,
    status_changed: Notify,
    /// Held by the one read that is building an index.
    indexing: tokio::sync::Mutex<()>,
}

/// What the watches of one kind hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub watches: usize,
    pub objects: usize,
    /// Each slows every change of the kind.
    pub indexes: usize,
    pub bytes: usize,
    /// The longest time for which one of the watches has been broken.
    pub staleness: Duration,
}

/// What one watch holds, for comparing with the server.
pub struct WatchContents {
    pub scope: Scope,
    /// The resource version of each object. `None` until the first list has come.
    pub versions: Option<Vec<u64>>,
}

impl KindCache {
    pub(super) fn new(kind: Arc<ServedKind>, upstream: Option<(Arc<dyn Cluster>, Arc<Notify>)>) -> Arc<Self> {
        let (state, (status_changed, indexing)) = (Mutex::new(State::new(kind.clone())), Default::default());
        Arc::new(Self { kind, upstream, state, status_changed, indexing })
    }

    pub(super) fn in_memory(kind: Kind, until_open: ReadError) -> Arc<Self> {
        let kind = Arc::new(ServedKind { plural: kind.kind.clone(), kind, namespaced: true, subresources: Vec::new() });
        let kind_cache = Self::new(kind, None);
        kind_cache.state.lock().watches.entry(0).or_default().status = Status::Failed(until_open);
        kind_cache
    }

    pub fn open(&self) {
        self.change(|state| state.set_status(0, Status::Synced));
    }

    pub fn is_open(&self) -> bool {
        self.state.lock().watches.values().any(|watch| watch.is_synced())
    }

    pub fn set(&self, key: &Key, object: Option<Object>) {
        self.state.lock().update(0, |store| store.replace(key, object.map(Arc::new)));
    }

    pub fn kind(&self) -> &Arc<ServedKind> {
        &self.kind
    }

    /// Answers a read, starting a watch if none covers it and waiting for that to sync. The subscription is made
    /// under the same lock as the answer, failures included, so no change falls between them.
    pub async fn read(self: &Arc<Self>, lookup: &Lookup, reading: Reading<'_>) -> Result<Snapshot, ReadError> {
        let (kind_cache, (view, subscriber)) = (self.clone(), self.state.lock().subscribe(lookup));
        let unsubscribe = move || kind_cache.state.lock().unsubscribe(view, subscriber);
        reading.subscriptions.lock().push(Subscription::ending_with(unsubscribe));
        let deadline = Instant::now() + SYNC_TIMEOUT;
        loop {
            let status_changed = self.status_changed.notified();
            let wait = {
                let mut state = self.state.lock();
                let watch = self.bind(&mut state, view, lookup, reading);
                let Some(wait) = state.wait_before_answer(view).filter(|_| Instant::now() < deadline) else {
                    let snapshot = state.answer(watch, (view, subscriber), &lookup.filter, reading)?;
                    reading.listener.inspect(|listener| listener.begin(&snapshot));
                    return Ok(snapshot);
                };
                wait
            };
            match wait {
                Wait::ForSync => drop(tokio::time::timeout_at(deadline, status_changed).await),
                Wait::ForIndex(watch, index_key) => self.build_index(watch, index_key).await,
            }
        }
    }

    /// It scans every object, so events and other reads go on meanwhile.
    async fn build_index(&self, id: WatchId, index_key: IndexKey) {
        let _alone = self.indexing.lock().await;
        let objects = self.with_watch(id, |watch| watch.store.begin_index(&index_key)).flatten();
        let Some(index) = objects.map(|objects| ObjectIndex::of(&index_key, objects.iter())) else { return };
        self.with_watch(id, |watch| watch.store.finish_index(index_key, index));
    }

    fn bind(
        self: &Arc<Self>,
        state: &mut State,
        view: ViewId,
        lookup: &Lookup,
        reading: Reading<'_>,
    ) -> Result<WatchId, ReadError> {
        if let Some(watch) = state.bind_to_running(view, lookup, reading.about_to_label) {
            return Ok(watch);
        }
        let upstream = self.upstream.clone().filter(|_| !state.closed);
        let (cluster, rediscover) =
            upstream.ok_or_else(|| ReadError::Unavailable(format!("{} is changing", self.kind.kind)))?;
        let permit = reading.watch_budget.clone().try_acquire_owned().map_err(|_| {
            ReadError::Denied(format!("the module has reached its limit of watches, reading {}", self.kind.resource()))
        })?;

        let may_widen = !state.refused_widening.contains_key(&lookup.account);
        let peers = state.watches.values().filter(|watch| watch.account == lookup.account && may_widen);
        let filter =
            widen::scope_for(&self.kind, &lookup.filter, &peers.map(|watch| &watch.filter).collect::<Vec<_>>());
        let (id, scope) = (state.next_id(), Scope::new(self.kind.clone(), &filter, lookup.account.clone()));
        tracing::debug!("watching {}: {filter:?}", self.kind.resource());
        let watch_loop = WatchLoop { kind_cache: Arc::downgrade(self), watch: id, scope, cluster, rediscover };
        let watch = state.watches.entry(id).or_default();
        watch.ceiling = (filter != lookup.filter.watchable()).then(|| widen::ceiling(&self.kind));
        (watch.filter, watch.account) = (filter, lookup.account.clone());
        watch.task = Some((AbortOnDropHandle::new(tokio::spawn(watch_loop.run())), permit));
        state.attach(view, id, false);
        Ok(id)
    }

    /// Whether the host's own account was refused a watch on this kind, and has none that covers the filter.
    pub fn is_refused_to_host(&self, filter: &Filter) -> bool {
        let state = self.state.lock();
        let own = || state.watches.values().filter(|watch| watch.account.is_none());
        own().any(|watch| matches!(watch.status, Status::Failed(ReadError::Denied(_))))
            && !own().any(|watch| watch.is_synced() && watch.filter.covers(filter))
    }

    /// The newest version that any watch holds.
    pub fn peek(&self, key: &Key) -> Option<Arc<Object>> {
        self.state.lock().copies(key).max_by_key(|it| it.version).cloned()
    }

    /// Takes in what a write or a direct read showed, ahead of the watches: `before` became `after`.
    pub fn absorb(&self, before: Option<&Object>, after: Option<&Arc<Object>>) {
        let Some(key) = before.or(after.map(|after| &**after)).map(|object| &object.key) else { return };
        let mut state = self.state.lock();
        let after = after.map(|after| state.shared(after));
        let after = after.as_ref();
        let concerned = state.watches.iter().filter(|(_, watch)| watch.filter.matches_key(key));
        let selects = |watch: &Watch| after.is_some_and(|after| watch.filter.matches(after));
        for (id, selected) in concerned.map(|(id, watch)| (*id, selects(watch))).collect::<Vec<_>>() {
            state.update(id, |store| match after {
                Some(after) => store.absorb(after, selected),
                None => store.absorb_deletion(before?),
            });
            if !selected {
                state.unborrow(id, key);
            }
        }
    }

    pub(super) fn with_watch<T>(&self, id: WatchId, action: impl FnOnce(&mut Watch) -> T) -> Option<T> {
        self.state.lock().watches.get_mut(&id).map(action)
    }

    pub(super) fn overflow(&self, id: WatchId) {
        self.change(|state| state.overflow(id));
    }

    pub(super) fn finish_list(&self, id: WatchId, mut listing: Listing) {
        self.change(|state| {
            listing.objects.iter_mut().for_each(|object| *object = state.shared(object));
            state.update(id, |store| store.finish_list(listing));
            state.set_status(id, Status::Synced);
        });
    }

    pub(super) fn observe(&self, id: WatchId, mut change: Change) {
        let mut state = self.state.lock();
        if let Change::Put(object) = &mut change {
            *object = state.shared(object);
        }
        state.update(id, |store| store.observe(change));
    }

    /// A watch that has synced goes on answering through an outage, but not through a `lasting` refusal.
    pub(super) fn fail(&self, id: WatchId, error: ReadError, lasting: bool) {
        self.change(|state| {
            let Some(watch) = state.watches.get_mut(&id) else { return };
            watch.broken_since.get_or_insert_with(Instant::now);
            if watch.is_synced() && !lasting {
                return;
            }
            if watch.ceiling.is_some() && matches!(error, ReadError::Denied(_)) {
                let account = watch.account.clone();
                state.refused_widening.insert(account, Instant::now());
                state.remove_watch(id);
            } else {
                state.set_status(id, Status::Failed(error));
            }
        });
    }

    /// The kind is no longer served as it was.
    pub(super) fn close(&self) {
        self.change(|state| {
            state.closed = true;
            state.watches.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| state.remove_watch(id));
        });
    }

    pub(super) fn sweep(&self) {
        self.state.lock().sweep();
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        for watch in self.state.lock().watches.values() {
            let (objects, bytes) = watch.store.objects_and_bytes();
            usage.watches += 1;
            usage.objects += objects;
            usage.bytes += bytes;
            usage.indexes += watch.store.index_count();
            usage.staleness = usage.staleness.max(watch.broken_since.map(|since| since.elapsed()).unwrap_or_default());
        }
        usage
    }

    /// Leaves out the watches that have failed, since they answer no read.
    pub(super) fn contents(&self) -> Vec<WatchContents> {
        let state = self.state.lock();
        let working = state.watches.values().filter(|watch| matches!(watch.status, Status::Syncing | Status::Synced));
        let contents = working.map(|watch| WatchContents {
            scope: Scope::new(self.kind.clone(), &watch.filter, watch.account.clone()),
            versions: watch.is_synced().then(|| watch.store.versions()),
        });
        contents.collect()
    }

    fn change(&self, action: impl FnOnce(&mut State)) {
        action(&mut self.state.lock());
        self.status_changed.notify_waiters();
    }
}
