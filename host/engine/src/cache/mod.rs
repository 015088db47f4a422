//! Watched cluster state, and who has read what of it.
//!
//! Each kind has a [`KindCache`], with its *watches* and its *views*. A view is one distinct read. When a watch
//! delivers a change, an index finds the views that it may concern, and a view whose projected result changed tells
//! its listeners. Holding a [`Subscription`] keeps a view, and a view keeps its watch.

mod discovery;
mod index;
mod kind_cache;
mod members;
mod quota;
mod signal;
mod store;
mod view;
mod watch_loop;
mod widen;

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use kind_cache::{KindCache, Usage, WatchContents};
use kubewright_model::cluster::{Catalog, Cluster};
use kubewright_model::contract::ReadError;
use kubewright_model::object::{Key, Kind, Labels, Object, ServedKind, secret_hash};
pub use members::Snapshot;
use parking_lot::Mutex;
pub use quota::{Charge, Kept, Quota};
pub use signal::Signal;
use tokio::sync::{Notify, Semaphore};
pub use view::{Lookup, Shape};

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Is told when the result of a read changes. It runs under the cache's lock, so it must not use the cache.
pub trait Listener: Send + Sync {
    fn notify(&self, notice: Notice<'_>);

    /// The result at the moment of subscribing; every notice is about a later change.
    fn begin(&self, _: &Snapshot) {}
}

#[derive(Clone, Copy, Debug)]
pub enum Notice<'a> {
    /// An object entered the result, changed in it, or left it.
    Object { kind: &'a Kind, key: &'a Key, present: bool, state: ObjectState },
    /// The object left the watch that answered for it, and no other is known to cover it. Only a new read can tell
    /// whether it exists, or hear of its return.
    Unwatched { kind: &'a Kind, key: &'a Key },
    /// The read may have another answer altogether, for the reason given.
    Reset(&'static str),
}

/// What one change made of an object, by which a subject knows the changes that it made itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ObjectState(u64);

impl ObjectState {
    /// With no `after`, it is the end of `before`.
    pub fn of(before: Option<&Object>, after: Option<&Object>) -> Self {
        Self(secret_hash((after.or(before).map(|it| (&it.key, &it.uid)), after.map(|it| it.version))))
    }
}

/// Stops the notices when dropped. That takes the cache's lock.
pub struct Subscription(#[expect(dead_code, reason = "held for its Drop")] Box<dyn Any + Send + Sync>);

impl Subscription {
    /// Keeps something for as long as the subscriptions beside it.
    pub fn holding(share: impl Any + Send + Sync) -> Self {
        Self(Box::new(share))
    }

    fn ending_with(unsubscribe: impl FnOnce() + Send + Sync + 'static) -> Self {
        Self::holding(scopeguard::guard((), |()| unsubscribe()))
    }
}

/// Who reads.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// Absent for an untracked read.
    pub listener: Option<&'a Arc<dyn Listener>>,
    /// The labels that the reader is about to apply to the one object that it reads. A watch that would then hold the
    /// object may answer, so "absent" is a guess, and the write must demand absence.
    pub about_to_label: Option<&'a Labels>,
    /// Each watch that this read starts holds a permit.
    pub watch_budget: &'a Arc<Semaphore>,
    /// Bytes that the cache may keep of a list, to make its next answers from.
    pub answer_budget: Option<&'a Arc<Semaphore>>,
    /// Collects what must be held to go on being told, and to keep the watches running.
    pub subscriptions: &'a Mutex<Vec<Subscription>>,
}

pub struct Cache {
    cluster: Arc<dyn Cluster>,
    kinds: Mutex<Kinds>,
    /// Fires with a kind's name when discovery's answer for it changes.
    kind_changed: Arc<Signal>,
    rediscover: Arc<Notify>,
    /// Those that the host fills itself, which need sweeping too.
    in_memory: Mutex<Vec<Weak<KindCache>>>,
}

struct Kinds {
    catalog: Result<Arc<Catalog>, ReadError>,
    kind_caches: HashMap<Kind, Arc<KindCache>>,
}

impl Cache {
    /// Tries discovery once, and keeps it fresh from then on. Watches start with the first read.
    pub async fn start(cluster: Arc<dyn Cluster>) -> Arc<Self> {
        let catalog = Err(ReadError::Unavailable("discovery has not run".into()));
        let kinds = Mutex::new(Kinds { catalog, kind_caches: HashMap::new() });
        let (kind_changed, rediscover, in_memory) = Default::default();
        let cache = Arc::new(Self { cluster, kinds, kind_changed, rediscover, in_memory });
        cache.refresh_catalog().await;
        tokio::spawn(discovery::keep_fresh(Arc::downgrade(&cache), cache.cluster.clone(), cache.rediscover.clone()));
        tokio::spawn(sweep(Arc::downgrade(&cache)));
        cache
    }

    pub fn catalog(&self) -> Result<Arc<Catalog>, ReadError> {
        self.kinds.lock().catalog.clone()
    }

    /// The catalog, with a subscription to what it says of kinds of this name.
    pub fn discover(&self, kind: &str, reading: Reading<'_>) -> Result<Arc<Catalog>, ReadError> {
        if let Some(listener) = reading.listener {
            reading.subscriptions.lock().push(self.kind_changed.subscribe(kind, listener));
        }
        self.catalog()
    }

    /// The cache of a kind. If there is none, the listener is told when that may have changed.
    pub fn kind_cache(&self, kind: &Kind, reading: Reading<'_>) -> Result<Arc<KindCache>, ReadError> {
        self.open_kind_cache(kind).or_else(|_| {
            // Subscribing first and looking again misses no change in between.
            self.discover(&kind.kind, reading)?;
            self.open_kind_cache(kind)
        })
    }

    fn open_kind_cache(&self, kind: &Kind) -> Result<Arc<KindCache>, ReadError> {
        let mut kinds = self.kinds.lock();
        if let Some(kind_cache) = kinds.kind_caches.get(kind) {
            return Ok(kind_cache.clone());
        }
        let upstream = (self.cluster.clone(), self.rediscover.clone());
        let kind_cache = KindCache::new(kinds.catalog.clone()?.resolve(kind)?, Some(upstream));
        kinds.kind_caches.insert(kind.clone(), kind_cache.clone());
        Ok(kind_cache)
    }

    /// A cache that its owner fills with [`KindCache::set`]. Reads fail with `until_open` until [`KindCache::open`].
    pub fn in_memory(&self, kind: Kind, until_open: ReadError) -> Arc<KindCache> {
        let kind_cache = KindCache::in_memory(kind, until_open);
        self.in_memory.lock().push(Arc::downgrade(&kind_cache));
        kind_cache
    }

    /// The object, if a running watch holds it. `None` proves nothing.
    pub fn peek(&self, kind: &Kind, key: &Key) -> Option<Arc<Object>> {
        let kind_cache = self.kinds.lock().kind_caches.get(kind).cloned()?;
        kind_cache.peek(key)
    }

    /// What each kind's watches hold.
    pub fn usage(&self) -> Vec<(Arc<ServedKind>, Usage)> {
        self.kind_caches().iter().map(|kind_cache| (kind_cache.kind().clone(), kind_cache.usage())).collect()
    }

    fn kind_caches(&self) -> Vec<Arc<KindCache>> {
        self.kinds.lock().kind_caches.values().cloned().collect()
    }

    pub fn contents(&self) -> Vec<WatchContents> {
        self.kind_caches().iter().flat_map(|kind_cache| kind_cache.contents()).collect()
    }

    async fn refresh_catalog(&self) {
        let known = self.catalog();
        let catalog = match self.cluster.discover(&known.clone().unwrap_or_default()).await {
            Ok(catalog) => Arc::new(catalog),
            Err(error) if known.is_ok() => return tracing::debug!("discovery failed: {error}"),
            Err(error) => {
                let unavailable = Err(ReadError::Unavailable(format!("cannot discover the cluster's kinds: {error}")));
                return self.kinds.lock().catalog = unavailable;
            }
        };
        let outdated: Vec<_> = {
            let mut kinds = self.kinds.lock();
            kinds.catalog = Ok(catalog.clone());
            kinds
                .kind_caches
                .extract_if(|kind, kind_cache| catalog.resolve(kind).as_ref() != Ok(kind_cache.kind()))
                .collect()
        };
        outdated.iter().for_each(|(_, kind_cache)| kind_cache.close());
        let changed = |kind: &str| !known.as_ref().is_ok_and(|known| known.agrees_on(&catalog, kind));
        self.kind_changed.fire(changed, "the served kinds changed");
    }
}

async fn sweep(cache: Weak<Cache>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(cache) = cache.upgrade() else { return };
        cache.kind_caches().iter().for_each(|kind_cache| kind_cache.sweep());
        cache.in_memory.lock().retain(|it| it.upgrade().inspect(|kind_cache| kind_cache.sweep()).is_some());
    }
}
