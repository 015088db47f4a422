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

pub use self::state::WatchId;
use self::state::{State, Status, Watch};
use super::index::{IndexKey, ObjectIndex};
use super::view::{Lookup, ViewId};
use super::watch_loop::WatchLoop;
use super::{Quota, Reading, Snapshot, Subscription, widen};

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

struct Guard {
    kind_cache: Arc<KindCache>,
    view: ViewId,
    subscriber: u64,
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.kind_cache.state.lock().unsubscribe(self.view, self.subscriber);
    }
}

impl KindCache {
    pub(super) fn watching(kind: Arc<ServedKind>, cluster: Arc<dyn Cluster>, rediscover: Arc<Notify>) -> Arc<Self> {
        Self::new(kind, Some((cluster, rediscover)))
    }

    fn new(kind: Arc<ServedKind>, upstream: Option<(Arc<dyn Cluster>, Arc<Notify>)>) -> Arc<Self> {
        let (state, (status_changed, indexing)) = (Mutex::new(State::new(kind.clone())), Default::default());
        Arc::new(Self { kind, upstream, state, status_changed, indexing })
    }

    pub(super) fn in_memory(kind: Kind, until_open: ReadError) -> Arc<Self> {
        let kind = Arc::new(ServedKind { plural: kind.kind.clone(), kind, namespaced: true, subresources: Vec::new() });
        let kind_cache = Self::new(kind, None);
        kind_cache.state.lock().watches.insert(0, Watch::new(Filter::default(), None, Status::Failed(until_open)));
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
        let (view, subscriber) = self.state.lock().subscribe(lookup);
        reading.subscriptions.lock().push(Subscription(Box::new(Guard { kind_cache: self.clone(), view, subscriber })));
        let deadline = Instant::now() + SYNC_TIMEOUT;
        let mut by_field = Some(IndexKey::of(&lookup.filter).0).filter(|it| matches!(it, IndexKey::Field(_)));
        loop {
            let status_changed = self.status_changed.notified();
            let unindexed = {
                let mut state = self.state.lock();
                let watch = self.bind(&mut state, view, lookup, reading);
                let synced = watch.as_ref().ok().and_then(|id| state.watches.get(id)).filter(|it| it.is_synced());
                match (by_field.take_if(|key| synced.is_some_and(|it| !it.store.has_index(key))), watch) {
                    (Some(index_key), Ok(watch)) => Some((watch, index_key)),
                    (_, watch) => {
                        let answer =
                            watch.map_or_else(|it| Some(Err(it)), |it| state.answer(it, view, &lookup.filter, reading));
                        if let Some(answer) = answer.or_else(|| (Instant::now() >= deadline).then(|| self.timed_out()))
                        {
                            state.listen(view, subscriber, reading.listener);
                            if let (Ok(snapshot), Some(listener)) = (&answer, reading.listener) {
                                listener.begin(snapshot);
                            }
                            drop(state);
                            return answer.map(Snapshot::caught_up);
                        }
                        None
                    }
                }
            };
            match unindexed {
                Some((watch, index_key)) => self.build_index(watch, index_key).await,
                None => drop(tokio::time::timeout_at(deadline, status_changed).await),
            }
        }
    }

    fn timed_out(&self) -> Result<Snapshot, ReadError> {
        Err(ReadError::Unavailable(format!("the watch on {} has not synced", self.kind.resource())))
    }

    /// It scans every object, so events and other reads go on meanwhile.
    async fn build_index(&self, id: WatchId, index_key: IndexKey) {
        let _alone = self.indexing.lock().await;
        let objects = self.state.lock().watches.get_mut(&id).and_then(|watch| watch.store.begin_index(&index_key));
        let Some(index) = objects.map(|objects| ObjectIndex::of(&index_key, objects.iter())) else { return };
        self.state.lock().watches.entry(id).and_modify(|watch| watch.store.finish_index(index_key, index));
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
        let mut watch = Watch::new(filter, lookup.account.clone(), Status::Syncing);
        watch.widened = watch.filter != lookup.filter.watchable();
        if watch.widened {
            watch.ceiling = widen::ceiling(&self.kind);
        }
        watch.task = Some((AbortOnDropHandle::new(tokio::spawn(watch_loop.run())), permit));
        state.watches.insert(id, watch);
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

    /// See [`Watch::allowance`].
    pub(super) fn allowance(&self, id: WatchId) -> Option<(Quota, usize)> {
        self.state.lock().watches.get(&id)?.allowance()
    }

    pub(super) fn max_bytes(&self, id: WatchId) -> Option<usize> {
        self.state.lock().watches.get(&id).map(Watch::max_bytes)
    }

    pub(super) fn overflow(&self, id: WatchId) {
        self.change(|state| state.overflow(id));
    }

    pub(super) fn begin_list(&self, id: WatchId) {
        self.state.lock().watches.entry(id).and_modify(|watch| watch.store.begin_list());
    }

    pub(super) fn finish_list(&self, id: WatchId, mut listing: Listing) {
        self.change(|state| {
            listing.objects.iter_mut().for_each(|object| *object = state.shared(object));
            state.update(id, |store| store.finish_list(listing));
            state.set_status(id, Status::Synced);
        });
    }

    pub(super) fn connected(&self, id: WatchId) {
        self.state.lock().watches.entry(id).and_modify(|watch| watch.broken_since = None);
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
            if watch.widened && matches!(error, ReadError::Denied(_)) {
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
