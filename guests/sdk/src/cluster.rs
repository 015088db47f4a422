//! Reading the cluster.

use std::any::type_name;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::{Account, Key, Kind, ObjectRef, Path, Resource, Selector, projection_of};

/// Why a read has no answer. None of these means "absent", so none is a reason to prune.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// Grants or RBAC forbid it, or the named account is missing.
    #[error("{0}")]
    Denied(String),
    /// The server does not serve this kind in this version.
    #[error("{0}")]
    NoSuchKind(String),
    /// The watch has not synced, or the server failed.
    #[error("{0}")]
    Unavailable(String),
    /// The read itself is malformed.
    #[error("{0}")]
    Invalid(String),
    /// An object does not fit the type that was asked for.
    #[error("{0}")]
    Mismatch(String),
}

/// Where an answer comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Consistency {
    /// From the cache; a change wakes this subject.
    #[default]
    Tracked,
    /// From the cache; a change wakes this subject, unless one of this call's writes made it.
    IgnoringOwnWrites,
    /// From the cache; a change wakes nobody.
    Untracked,
    /// From the API server, now; a change wakes nobody.
    Live,
}

/// A kind in one version, as the server serves it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServedKind {
    /// The group, version and kind.
    pub kind: Kind,
    /// The resource's name in URLs and RBAC: `deployments`.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// `status`, `scale`, `resize`, …
    pub subresources: Vec<String>,
}

/// What a [`Read`] looks at.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// Objects of a kind.
    Objects(Kind),
    /// The notes of the reconciler of this name.
    Notes(String),
}

/// A read, as the host gets it. Tests see it in `FakeCluster::fail_reads`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Read {
    /// What it looks at.
    pub source: Source,
    /// See [`Query::in_namespace`].
    pub namespace: Option<String>,
    /// See [`Query::in_namespaces`].
    pub namespaces: Option<Vec<String>>,
    /// See [`Query::named`].
    pub name: Option<String>,
    /// See [`Query::matching`].
    pub selector: Selector,
    /// See [`Query::where_field`].
    pub fields: Vec<(Path, String)>,
    /// The fields to keep; `None` keeps all but `metadata.managedFields`.
    pub projection: Option<Vec<Path>>,
    /// Where the answer comes from.
    pub consistency: Consistency,
    /// See [`Query::as_account`].
    pub account: Option<Account>,
}

/// What answers a [`Cluster`]: the host's imports, or a fake in tests.
pub(crate) trait Backend {
    /// The JSON of one object.
    fn get(&self, read: &Read) -> Result<Option<Vec<u8>>, ReadError>;
    /// A JSON array of objects, ordered by namespace and name.
    fn list(&self, read: &Read) -> Result<Vec<u8>, ReadError>;
    /// A JSON object, from each value in that array to its count.
    fn count_values(&self, read: &Read, among: Option<&[String]>) -> Result<Vec<u8>, ReadError>;
    /// See [`Cluster::discover`].
    fn discover(&self, group: Option<&str>, kind: &str) -> Result<Vec<ServedKind>, ReadError>;
    /// See [`Cluster::host_namespace`].
    fn host_namespace(&self) -> Option<String>;
    /// See [`Cluster::host_workload`].
    fn host_workload(&self) -> Option<ObjectRef>;
    /// See [`Cluster::webhook_registered`].
    fn webhook_registered(&self) -> bool;
    /// See [`Cluster::take_turn`].
    fn take_turn(&self);
}

/// The cluster, as one call sees it. Reads are the subscriptions: the subject runs again when a result changes.
#[derive(Clone)]
pub struct Cluster {
    backend: Rc<dyn Backend>,
}

impl Cluster {
    pub(crate) fn new(backend: Rc<dyn Backend>) -> Self {
        Self { backend }
    }

    /// One object of a [`Resource`], if it exists.
    pub fn object<T: Resource + DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, ReadError> {
        self.objects::<T>().at(key).get()
    }

    /// Starts a read of the objects of a [`Resource`].
    pub fn objects<T: Resource>(&self) -> Query<'_, Of<T>> {
        self.read(Source::Objects(T::KIND))
    }

    /// The fields that `T` has of one object, if the object exists.
    pub fn get<T: DeserializeOwned>(&self, kind: &Kind, key: &Key) -> Result<Option<T>, ReadError> {
        self.query(kind).at(key).get()
    }

    /// The fields that `T` has of every object of a kind.
    pub fn list<T: DeserializeOwned>(&self, kind: &Kind) -> Result<Vec<T>, ReadError> {
        self.query(kind).list()
    }

    /// Starts a read of objects.
    pub fn query(&self, kind: &Kind) -> Query<'_> {
        self.read(Source::Objects(kind.clone()))
    }

    /// Starts a read of the notes of one of this module's reconcilers, each a [`NoteOf`](crate::NoteOf).
    /// They are [`ReadError::Unavailable`] until every subject of that reconciler has run.
    pub fn notes(&self, reconciler: &str) -> Query<'_> {
        self.read(Source::Notes(reconciler.to_owned()))
    }

    fn read<R>(&self, source: Source) -> Query<'_, R> {
        let read = Read {
            source,
            namespace: None,
            namespaces: None,
            name: None,
            selector: Selector::everything(),
            fields: Vec::new(),
            projection: None,
            consistency: Consistency::Tracked,
            account: None,
        };
        Query { backend: &*self.backend, read, narrowed: Vec::new(), optional: false, result: PhantomData }
    }

    /// Every served kind of that name, in `group` (`""` is the core group) or in any, preferred versions first.
    pub fn discover(&self, group: Option<&str>, kind: &str) -> Result<Vec<ServedKind>, ReadError> {
        self.backend.discover(group, kind)
    }

    /// How the server serves this kind in this very version, if it does.
    pub fn served(&self, kind: &Kind) -> Result<Option<ServedKind>, ReadError> {
        Ok(self.discover(Some(kind.group()), &kind.kind)?.into_iter().find(|served| served.kind == *kind))
    }

    /// The namespace that the host runs in, if it has one.
    pub fn host_namespace(&self) -> Option<String> {
        self.backend.host_namespace()
    }

    /// The workload that the host itself runs as, if it knows one.
    pub fn host_workload(&self) -> Option<ObjectRef> {
        self.backend.host_workload()
    }

    /// Whether this module's admission rules are registered with the API server.
    pub fn webhook_registered(&self) -> bool {
        self.backend.webhook_registered()
    }

    /// Waits until no other subject of this reconciler has the turn, then holds it until this call's writes have
    /// ended. Reads after it see all that earlier turns wrote.
    pub fn take_turn(&self) {
        self.backend.take_turn();
    }
}

/// A read, narrowed by its methods and then run by [`get`](Self::get) or [`list`](Self::list).
///
/// It fetches the fields of the type that it is run for (see [`projection_of`]); `serde_json::Value` gets them all.
///
/// ```
/// # use kubewright_sdk::{prelude::*, testing::FakeCluster};
/// # const POD: Kind = Kind::new("v1", "Pod");
/// #[derive(Deserialize)]
/// struct Pod { metadata: Key }
///
/// let mut fake = FakeCluster::new();
/// for (name, node) in [("web", "a"), ("db", "b")] {
///     let metadata = json!({"namespace": "shop", "name": name});
///     fake.add(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}}));
/// }
/// let pods: Vec<Pod> = fake.cluster().query(&POD).in_namespace("shop").where_field("spec.nodeName", "a").list()?;
/// assert_eq!(pods.len(), 1);
/// assert_eq!(pods[0].metadata.name, "web");
/// # Ok::<(), kubewright_sdk::Error>(())
/// ```
#[must_use = "a query does nothing until `get` or `list` runs it"]
pub struct Query<'a, R = AnyType> {
    backend: &'a dyn Backend,
    read: Read,
    narrowed: Vec<(Path, Vec<Path>)>,
    optional: bool,
    result: PhantomData<R>,
}

/// Marks a [`Query`] whose type is chosen when it is run.
pub struct AnyType;

/// Marks a [`Query`] for the resource `T`.
pub struct Of<T>(PhantomData<T>);

impl<R> Clone for Query<'_, R> {
    fn clone(&self) -> Self {
        Self { read: self.read.clone(), narrowed: self.narrowed.clone(), ..*self }
    }
}

impl Query<'_> {
    /// The object that [`named`](Self::named) and [`in_namespace`](Self::in_namespace) pick, if it exists and passes
    /// the other filters.
    pub fn get<T: DeserializeOwned>(self) -> Result<Option<T>, ReadError> {
        self.get_as(projection_of::<T>)
    }

    /// The objects, ordered by namespace and name.
    pub fn list<T: DeserializeOwned>(self) -> Result<Vec<T>, ReadError> {
        self.list_as(projection_of::<T>)
    }
}

impl<T: Resource + DeserializeOwned> Query<'_, Of<T>> {
    /// The one object that the query picks, if it exists.
    pub fn get(self) -> Result<Option<T>, ReadError> {
        self.get_as(T::projection)
    }

    /// The objects, ordered by namespace and name.
    pub fn list(self) -> Result<Vec<T>, ReadError> {
        self.list_as(T::projection)
    }
}

impl<R> Query<'_, R> {
    /// Only this namespace. Ignored for a cluster-scoped kind.
    pub fn in_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.read.namespace = Some(namespace.into());
        self
    }

    /// Only these namespaces. Ignored for a cluster-scoped kind. The host's watch is as wide as without it.
    pub fn in_namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.read.namespaces = Some(namespaces.into_iter().map(Into::into).collect());
        self
    }

    /// Only objects of this name.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.read.name = Some(name.into());
        self
    }

    /// Only the object at this key.
    pub fn at(mut self, key: &Key) -> Self {
        self.read.namespace.clone_from(&key.namespace);
        self.named(&key.name)
    }

    /// Only objects that match. Calls add up.
    pub fn matching(mut self, selector: impl Into<Selector>) -> Self {
        self.read.selector = self.read.selector.and(selector);
        self
    }

    /// Only objects with this label.
    pub fn labelled(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.matching(Selector::equals(key, value))
    }

    /// Only objects with this string, number or boolean at a path. It is indexed in the host. Calls add up.
    pub fn where_field(mut self, path: impl Into<Path>, value: impl Into<String>) -> Self {
        self.read.fields.push((path.into(), value.into()));
        self
    }

    /// Only objects with an owner of this UID.
    pub fn owned_by(self, uid: impl Into<String>) -> Self {
        self.where_field("metadata.ownerReferences.uid", uid)
    }

    /// Fetches these fields, in place of those that the type has.
    pub fn project(mut self, paths: impl IntoIterator<Item = impl Into<Path>>) -> Self {
        self.read.projection = Some(paths.into_iter().map(Into::into).collect());
        self
    }

    /// Of one of the type's fields, such as `metadata.labels`, fetches only these keys.
    pub fn only_keys(mut self, field: impl Into<Path>, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let field = field.into();
        let kept = keys.into_iter().map(|key| field.child(key)).collect();
        self.narrowed.push((field, kept));
        self
    }

    /// Leaves out one of the type's fields, which therefore needs a default.
    pub fn without(self, field: impl Into<Path>) -> Self {
        self.only_keys(field, [""; 0])
    }

    /// Takes a kind that the server does not serve as having no objects: for a CRD that need not be installed.
    pub fn if_served(mut self) -> Self {
        self.optional = true;
        self
    }

    /// The changes that this call's own writes make to the result do not run the subject again. That saves a call,
    /// if the plan would be the same after them.
    pub fn ignoring_own_writes(mut self) -> Self {
        self.read.consistency = Consistency::IgnoringOwnWrites;
        self
    }

    /// A change to the result wakes nobody.
    pub fn untracked(mut self) -> Self {
        self.read.consistency = Consistency::Untracked;
        self
    }

    /// Asks the API server, now. A change to the result wakes nobody.
    pub fn live(mut self) -> Self {
        self.read.consistency = Consistency::Live;
        self
    }

    /// Answers only if this account exists and may read that. `None` reads as the host.
    pub fn as_account(mut self, account: impl Into<Option<Account>>) -> Self {
        self.read.account = account.into();
        self
    }

    /// Starts the watch that `list` would need, and reads nothing. Narrower reads then share that watch in place of
    /// starting their own.
    pub fn hold_watch(self) -> Result<(), ReadError> {
        // No object has an empty name, so this is what the import `hold-watch` asks.
        self.where_field("metadata.name", "").project(["metadata.name"]).list_json().map(drop)
    }

    fn get_as<T: DeserializeOwned>(mut self, of_type: fn() -> Option<Vec<Path>>) -> Result<Option<T>, ReadError> {
        self.settle_projection(of_type);
        self.or_unserved(self.backend.get(&self.read), None)?.map(|json| self.decode(&json)).transpose()
    }

    fn list_as<T: DeserializeOwned>(mut self, of_type: fn() -> Option<Vec<Path>>) -> Result<Vec<T>, ReadError> {
        self.settle_projection(of_type);
        self.decode(&self.fetch_list()?)
    }

    /// The objects as one JSON array, to be parsed by borrowing. No type gives the fields here, so
    /// [`project`](Self::project) first.
    pub fn list_json(mut self) -> Result<Vec<u8>, ReadError> {
        self.settle_projection(|| None);
        self.fetch_list()
    }

    /// How often each string, number and boolean occurs at a path, over all the objects. The host keeps these counts
    /// from call to call, so they cost far less than a list.
    ///
    /// ```
    /// # use kubewright_sdk::{prelude::*, testing::FakeCluster};
    /// # const POD: Kind = Kind::new("v1", "Pod");
    /// let mut fake = FakeCluster::new();
    /// for (name, node) in [("web", "a"), ("db", "b"), ("cache", "a")] {
    ///     let metadata = json!({"namespace": "shop", "name": name});
    ///     fake.add(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}}));
    /// }
    /// let pods_by_node = fake.cluster().query(&POD).count_values("spec.nodeName")?;
    /// assert_eq!(pods_by_node, [("a".into(), 2), ("b".into(), 1)].into());
    /// # Ok::<(), kubewright_sdk::Error>(())
    /// ```
    pub fn count_values(self, path: impl Into<Path>) -> Result<BTreeMap<String, u64>, ReadError> {
        self.decode(&self.clone().count_values_json(path, None)?)
    }

    /// The same as one JSON object, to be parsed by borrowing. With `among`, it has only those values and the most
    /// frequent of the others.
    pub fn count_values_json(mut self, path: impl Into<Path>, among: Option<&[String]>) -> Result<Vec<u8>, ReadError> {
        self.read.projection = Some(vec![path.into()]);
        self.or_unserved(self.backend.count_values(&self.read, among), b"{}".to_vec())
    }

    fn fetch_list(&self) -> Result<Vec<u8>, ReadError> {
        self.or_unserved(self.backend.list(&self.read), b"[]".to_vec())
    }

    fn or_unserved<T>(&self, answer: Result<T, ReadError>, empty: T) -> Result<T, ReadError> {
        match answer {
            Err(ReadError::NoSuchKind(_)) if self.optional => Ok(empty),
            answer => answer,
        }
    }

    fn settle_projection(&mut self, of_type: fn() -> Option<Vec<Path>>) {
        self.read.projection = self.read.projection.take().or_else(of_type);
        let Some(paths) = &mut self.read.projection else { return };
        for (field, _) in &self.narrowed {
            paths.retain(|path| !path.0.starts_with(&field.0));
        }
        paths.extend(self.narrowed.drain(..).flat_map(|(_, kept)| kept));
    }

    fn decode<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T, ReadError> {
        // Checking the whole text at once is far quicker than checking each string in it.
        let decoded = str::from_utf8(json).map_err(serde::de::Error::custom).and_then(serde_json::from_str);
        decoded.map_err(|error| self.mismatch(type_name::<T>(), &error))
    }

    fn mismatch(&self, wanted: &str, error: &serde_json::Error) -> ReadError {
        ReadError::Mismatch(match &self.read.source {
            // Serde's messages quote the value, and this one may end up in an Event.
            Source::Objects(kind) if kind.kind == "Secret" => format!("a Secret does not fit {wanted}"),
            Source::Objects(kind) => format!("a {} does not fit {wanted}: {error}", kind.kind),
            Source::Notes(reconciler) => format!("a note of {reconciler} does not fit {wanted}: {error}"),
        })
    }
}
