//! What makes two objects, or two resources, the same. Versions and positions in the spec play no part.

use std::fmt;

use data_encoding::HEXLOWER;
use kubewright_sdk::prelude::*;
use sha2::{Digest, Sha256};

use crate::api::{GLOBAL_TENANT_RESOURCE, TENANT_RESOURCE};

/// Written as `Secret` or `Deployment.apps`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct GroupKind {
    pub kind: String,
    pub group: String,
}

impl GroupKind {
    pub fn of(kind: &Kind) -> Self {
        Self { kind: kind.kind.to_string(), group: kind.group().to_owned() }
    }

    pub fn is_core(&self, kind: &str) -> bool {
        self.group.is_empty() && self.kind == kind
    }
}

impl From<String> for GroupKind {
    fn from(text: String) -> Self {
        let (kind, group) = text.split_once('.').unwrap_or((&text, ""));
        Self { kind: kind.into(), group: group.into() }
    }
}

impl From<GroupKind> for String {
    fn from(GroupKind { kind, group }: GroupKind) -> Self {
        if group.is_empty() { kind } else { format!("{kind}.{group}") }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    pub kind: GroupKind,
    pub key: Key,
}

impl ObjectId {
    pub fn of(object: &ObjectRef) -> Self {
        Self { kind: GroupKind::of(&object.kind), key: object.key.clone() }
    }

    pub fn digest(&self) -> String {
        digest(&format!("{}/{}/{}", self.kind.group, self.kind.kind, self.key), 6)
    }
}

/// A resource, by name: one that is deleted and made again, or restored from a backup, finds its replicas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    pub key: Key,
    /// Fits a label value, which a name may not, and is too long for a tenant to find a name with the same.
    pub digest: String,
}

impl Owner {
    pub fn new(key: Key) -> Self {
        Self { digest: digest(&key.to_string(), 16), key }
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (_, key) = text.split_once(' ')?;
        Some(Self::new(
            key.split_once('/').map_or_else(|| Key::cluster(key), |(home, name)| Key::namespaced(home, name)),
        ))
    }

    pub fn is_global(&self) -> bool {
        self.key.namespace.is_none()
    }

    pub fn reference(&self) -> ObjectRef {
        if self.is_global() { GLOBAL_TENANT_RESOURCE } else { TENANT_RESOURCE }.at(&self.key)
    }

    /// Its field manager. The name tells created from adopted objects, even if someone strips their stamps.
    pub fn manager(&self, adopted: bool) -> String {
        format!("kubewright-{}-{}", if adopted { "adopted" } else { "replica" }, self.digest)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference().fmt(f)
    }
}

fn digest(text: &str, bytes: usize) -> String {
    HEXLOWER.encode(&Sha256::digest(text)[..bytes])
}
