//! Where objects come from and where writes go. Live, shadow and offline runs differ only in this.

mod catalog;
mod error;

use std::sync::Arc;

use async_trait::async_trait;
pub use catalog::Catalog;
pub use error::ApiError;
use futures::stream::BoxStream;

use crate::contract::{Operation, Packed};
use crate::object::{Account, Filter, Key, Object, ServedKind};

/// The Kubernetes API, as far as the engine uses it. Each request has a deadline and is tried once.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// The served kinds. `known` is the last answer, which stands for any part that cannot be read now.
    async fn discover(&self, known: &Catalog) -> Result<Catalog, ApiError>;

    async fn get(&self, kind: &ServedKind, key: &Key, account: Option<&Account>) -> Result<Option<Object>, ApiError>;

    async fn list(&self, scope: &Scope) -> Result<Listing, ApiError>;

    /// The changes after a version. The host takes in the results of its own writes by itself, so a cluster that
    /// nobody else changes may return a stream that never yields.
    async fn watch(&self, scope: &Scope, after: &str) -> Result<Changes, ApiError>;

    /// Returns when the versions given so far may have lost their meaning, as after etcd is restored from a backup.
    /// Every watch must then list again.
    async fn history_lost(&self) {
        std::future::pending().await
    }

    /// The object after the write, or `None` if it is now gone.
    async fn write(&self, mutation: &Mutation) -> Result<Option<Object>, ApiError>;

    /// Whether the server would take the write with every field in it. Nothing is stored.
    async fn dry_run(&self, mutation: &Mutation) -> Result<(), ApiError>;

    /// Whether an account may read a scope: `get` if it picks one object, else `list`.
    async fn may_read(&self, account: &Account, kind: &ServedKind, filter: &Filter) -> Result<bool, ApiError>;
}

/// What a list or a watch covers.
#[derive(Clone, Debug)]
pub struct Scope {
    pub kind: Arc<ServedKind>,
    /// Has no `fields`.
    pub filter: Filter,
    /// Whom to ask as, if not the host.
    pub account: Option<Account>,
    /// The server may leave out everything but metadata.
    pub metadata_only: bool,
    /// A list of more bytes than this is given up with [`ApiError::too_large`].
    pub max_bytes: usize,
}

impl Scope {
    pub fn new(kind: Arc<ServedKind>, filter: &Filter, account: Option<Account>) -> Self {
        Self { kind, filter: filter.watchable(), account, metadata_only: false, max_bytes: usize::MAX }
    }
}

pub struct Listing {
    pub objects: Vec<Arc<Object>>,
    /// Where a watch goes on from.
    pub version: String,
}

pub type Changes = BoxStream<'static, Result<Change, ApiError>>;

pub enum Change {
    Put(Arc<Object>),
    /// It was deleted or it left the selector, at the object's version.
    Remove(Arc<Object>),
    /// Nothing happened up to this version.
    Bookmark(u64),
}

impl Change {
    pub fn version(&self) -> u64 {
        match self {
            Self::Put(object) | Self::Remove(object) => object.version,
            Self::Bookmark(version) => *version,
        }
    }
}

/// One write request.
#[derive(Clone, Debug)]
pub struct Mutation {
    pub kind: Arc<ServedKind>,
    pub key: Key,
    pub subresource: Option<String>,
    /// The body of an apply or a create is complete, with kind, name and namespace.
    pub operation: Packed,
    pub precondition: Precondition,
    pub field_manager: String,
    pub force: bool,
    pub account: Option<Account>,
}

impl Mutation {
    /// An unguarded write in the host's own name.
    pub fn new(kind: Arc<ServedKind>, key: Key, operation: Operation) -> Self {
        let (operation, precondition, field_manager) = (operation.pack(), Precondition::None, "kubewright".to_owned());
        Self { kind, key, subresource: None, operation, precondition, field_manager, force: false, account: None }
    }
}

/// What the target must be for a write to land. A breach gives 409, or 404 if it is gone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Precondition {
    None,
    Absent,
    Version { uid: String, version: u64 },
}

impl Precondition {
    /// Demands that the target is still as it was seen.
    pub fn as_seen(object: Option<&Object>) -> Self {
        object.map_or(Self::Absent, |object| Self::Version { uid: object.uid.clone(), version: object.version })
    }
}
