//! An API server in memory, empty or laid over a live cluster that it only reads.

mod builtin;
mod fields;
mod journal;
mod kinds;
mod load;
mod overlay;
mod ownership;
mod schema;
mod store;
mod transition;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::StreamExt;
use jiff::Timestamp;
use kubewright_model::cluster::{ApiError, Catalog, Changes, Cluster, Listing, Mutation, Scope};
use kubewright_model::contract::Packed;
use kubewright_model::object::{Account, Filter, Key, Kind, Object, ObjectRef, Path, ServedKind};
use parking_lot::Mutex;
use serde_json::Value;

pub use self::builtin::drop_nulls;
use self::journal::Journal;
use self::kinds::{Kinds, crd_kind};
use self::store::{Store, unreadable};

/// One name in the cluster, at the start and now.
pub struct History {
    pub target: ObjectRef,
    pub before: Option<Arc<Object>>,
    pub after: Option<Arc<Object>>,
}

/// Takes writes as an API server does. It has no authorization, no admission and, but for garbage collection on
/// request, no controllers.
pub struct SimulatedCluster {
    store: Mutex<Store>,
    live: Option<Arc<dyn Cluster>>,
    /// CRDs that came from a module or the live cluster, and not from the user.
    background_crds: Mutex<BTreeSet<Key>>,
    events: Mutex<BTreeMap<Key, Value>>,
    /// The accounts that were taken on trust.
    accounts: Mutex<BTreeSet<Key>>,
}

impl SimulatedCluster {
    pub fn empty(now: Timestamp) -> Self {
        Self::new(kinds::builtin(), None, now)
    }

    /// Makes watches deliver changes. That takes memory for each, and is needed only if others write while an engine runs.
    pub fn with_watches(self) -> Self {
        self.store.lock().journal = Some(Journal::default());
        self
    }

    /// Each salt gives other uids, versions and generations, which shows what a module derives from those.
    pub fn with_salt(self, salt: u32) -> Self {
        self.store.lock().set_salt(salt);
        self
    }

    /// Reads each object from `live` on first use, and sends it nothing but reads, in the user's own name.
    pub async fn over(live: Arc<dyn Cluster>, now: Timestamp) -> Result<Self> {
        let catalog = live.discover(&Catalog::default()).await.context("cannot read the cluster")?;
        Ok(Self::new(catalog, Some(live), now))
    }

    fn new(catalog: Catalog, live: Option<Arc<dyn Cluster>>, now: Timestamp) -> Self {
        let store = Mutex::new(Store::new(Kinds::new(catalog), now));
        Self { store, live, background_crds: Mutex::default(), events: Mutex::default(), accounts: Mutex::default() }
    }

    /// The cluster that it reads from. What is read there directly is no part of the simulation.
    pub fn live(&self) -> Option<&dyn Cluster> {
        self.live.as_deref()
    }

    pub fn resolve(&self, kind: &Kind) -> Result<Arc<ServedKind>> {
        self.store.lock().kinds.catalog.resolve(kind).ok().with_context(|| format!("the cluster has no kind {kind}"))
    }

    /// The one spelling of a name: in the kind's preferred version, and with a namespace only if the kind has them.
    pub fn canonical(&self, ObjectRef { kind, key }: &ObjectRef) -> ObjectRef {
        let store = self.store.lock();
        match store.kinds.catalog.named(&kind.kind).iter().find(|served| served.kind.group() == kind.group()) {
            Some(served) => {
                let namespace = key.namespace.as_deref().filter(|_| served.namespaced);
                ObjectRef { kind: served.kind.clone(), key: Key::new(namespace, &key.name) }
            }
            None => ObjectRef { kind: kind.clone(), key: key.clone() },
        }
    }

    /// The object as it is stored now. The live cluster is not asked.
    pub fn peek(&self, target: &ObjectRef) -> Option<Arc<Object>> {
        self.store.lock().get(&target.kind, &target.key).cloned()
    }

    /// The schema in the kind's CRD.
    pub fn schema(&self, kind: &Kind) -> Option<Arc<Value>> {
        self.store.lock().kinds.schema(kind)
    }

    pub fn now(&self) -> Timestamp {
        self.store.lock().now
    }

    pub fn set_time(&self, now: Timestamp) {
        self.store.lock().now = now;
    }

    /// Counts changes and events from now on.
    pub fn mark_start(&self) {
        self.store.lock().mark_start();
        self.events.lock().clear();
    }

    /// Rises with every change.
    pub fn version(&self) -> u64 {
        self.store.lock().version()
    }

    /// Deletes what deleted owners and namespaces leave behind. Returns whether there was any.
    pub fn collect_garbage(&self) -> Result<bool> {
        Ok(self.store.lock().collect_garbage()?)
    }

    /// Every object that was given, read or written, by kind, namespace and name.
    pub fn histories(&self) -> Vec<History> {
        let store = self.store.lock();
        let background = self.background_crds.lock();
        let shown = store.records().filter(|it| it.target.kind != crd_kind() || !background.contains(&it.target.key));
        shown
            .map(|it| History { target: it.target.clone(), before: it.initial.clone(), after: it.current.clone() })
            .collect()
    }

    /// The Events that were created. They are kept apart from the objects.
    pub fn events(&self) -> Vec<Value> {
        self.events.lock().values().cloned().collect()
    }

    /// The ServiceAccounts that modules acted as. Their rights were not checked.
    pub fn trusted_accounts(&self) -> Vec<Key> {
        self.accounts.lock().iter().cloned().collect()
    }

    fn trust(&self, account: Option<&Account>) {
        self.accounts.lock().extend(account.map(Account::key));
    }

    /// Brings one object in from the live cluster, if there is one and nothing is known of that name yet.
    async fn fetch(&self, served: &ServedKind, key: &Key) -> Result<(), ApiError> {
        let Some(live) = self.live.as_ref().filter(|_| self.store.lock().record(&served.kind, key).is_none()) else {
            return Ok(());
        };
        let object = live.get(served, key, None).await.or_else(none_if_not_served)?;
        self.import(&served.kind, key, object.map(Arc::new));
        Ok(())
    }

    fn import(&self, kind: &Kind, key: &Key, object: Option<Arc<Object>>) {
        let mut store = self.store.lock();
        if *kind == crd_kind() && object.is_some() && store.record(kind, key).is_none() {
            self.background_crds.lock().insert(key.clone());
        }
        store.import(kind, key, object);
    }

    /// Brings in an object and its CRD. A user who may not read CRDs gets a plan without their defaults.
    async fn fetch_for_write(&self, served: &ServedKind, key: &Key) -> Result<(), ApiError> {
        let crds = self.resolve(&crd_kind()).ok().filter(|_| served.kind.group().contains('.'));
        if let Some(crds) = crds.filter(|_| !self.store.lock().kinds.has_crd(&served.kind)) {
            let name = Key::new(None, &served.resource());
            if self.fetch(&crds, &name).await.is_ok() {
                let mut store = self.store.lock();
                if let Some(crd) = store.value(&crds.kind, &name)? {
                    store
                        .kinds
                        .define(&crd)
                        .map_err(|error| ApiError::new(500, "InternalError", format!("{error:#}")))?;
                }
            }
        }
        self.fetch(served, key).await
    }
}

/// The files or a module may bring a kind that the live cluster lacks.
fn none_if_not_served<T>(error: ApiError) -> Result<Option<T>, ApiError> {
    if error.code == 404 { Ok(None) } else { Err(error) }
}

/// A copy in the version that was asked for. Conversion changes only `apiVersion`.
fn copy_as(served: &ServedKind, object: &Object) -> Result<Object, ApiError> {
    Object::parse(&served.kind, &object.full_json()).map_err(unreadable)
}

fn share_as(served: &ServedKind, object: Arc<Object>) -> Result<Arc<Object>, ApiError> {
    let is_as_asked = object.values_at(&Path::new(&["apiVersion"])) == [served.kind.api_version.as_str()];
    if is_as_asked { Ok(object) } else { copy_as(served, &object).map(Arc::new) }
}

#[async_trait]
impl Cluster for SimulatedCluster {
    async fn discover(&self, _known: &Catalog) -> Result<Catalog, ApiError> {
        Ok(self.store.lock().kinds.catalog.clone())
    }

    async fn get(&self, kind: &ServedKind, key: &Key, account: Option<&Account>) -> Result<Option<Object>, ApiError> {
        self.trust(account);
        self.fetch(kind, key).await?;
        self.store.lock().get(&kind.kind, key).map(|object| copy_as(kind, object)).transpose()
    }

    async fn list(&self, scope: &Scope) -> Result<Listing, ApiError> {
        self.trust(scope.account.as_ref());
        // Only discovery asks for bare metadata, to hear of new CRDs, and a plan has none.
        if let Some(live) = self.live.as_ref().filter(|_| !scope.metadata_only) {
            let listing = live.list(&Scope::new(scope.kind.clone(), &scope.filter, None)).await;
            for object in listing.map(Some).or_else(none_if_not_served)?.into_iter().flat_map(|listing| listing.objects)
            {
                self.import(&scope.kind.kind, &object.key.clone(), Some(object));
            }
        }
        let store = self.store.lock();
        let objects = store.list(&scope.kind.kind, &scope.filter);
        if objects.iter().map(|object| object.size()).sum::<usize>() > scope.max_bytes {
            return Err(ApiError::too_large());
        }
        let objects = objects.into_iter().map(|object| share_as(&scope.kind, object)).collect::<Result<_, _>>()?;
        Ok(Listing { objects, version: store.version().to_string() })
    }

    async fn watch(&self, scope: &Scope, after: &str) -> Result<Changes, ApiError> {
        match &self.store.lock().journal {
            Some(journal) => journal.watch(scope, after),
            None => Ok(futures::stream::pending().boxed()),
        }
    }

    async fn write(&self, mutation: &Mutation) -> Result<Option<Object>, ApiError> {
        self.trust(mutation.account.as_ref());
        if let Packed::Create(event) = &mutation.operation
            && mutation.kind.kind == Kind::new("events.k8s.io/v1", "Event")
        {
            self.events
                .lock()
                .insert(mutation.key.clone(), kubewright_model::json::parse(&**event).map_err(unreadable)?);
            return Object::parse(&mutation.kind.kind, event).map(Some).map_err(unreadable);
        }
        self.fetch_for_write(&mutation.kind, &mutation.key).await?;
        let written = self.store.lock().write(mutation)?;
        written.map(|object| copy_as(&mutation.kind, &object)).transpose()
    }

    async fn dry_run(&self, mutation: &Mutation) -> Result<(), ApiError> {
        self.fetch_for_write(&mutation.kind, &mutation.key).await?;
        let store = self.store.lock();
        store.result_of(mutation, store.value(&mutation.kind.kind, &mutation.key)?.as_ref()).map(drop)
    }

    async fn may_read(&self, account: &Account, _kind: &ServedKind, _filter: &Filter) -> Result<bool, ApiError> {
        self.trust(Some(account));
        Ok(true)
    }
}
