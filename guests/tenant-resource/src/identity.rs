//! What makes two objects, or two resources, the same. Versions and positions in the spec play no part.

use std::cmp::Ordering;
use std::fmt;

use data_encoding::HEXLOWER;
use kubewright_sdk::prelude::*;
use sha2::{Digest, Sha256};

use crate::api::kinds::ResourceKind;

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

#[derive(Clone, Debug, PartialEq, Eq)]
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

/// The order that would be derived. A pass compares IDs a hundred times for each replica, and WASI's `memcmp` goes
/// byte by byte.
impl Ord for ObjectId {
    fn cmp(&self, other: &Self) -> Ordering {
        let namespaces = || match (&self.key.namespace, &other.key.namespace) {
            (Some(ours), Some(theirs)) => compare(ours, theirs),
            (ours, theirs) => ours.cmp(theirs),
        };
        compare(&self.kind.kind, &other.kind.kind)
            .then_with(|| compare(&self.kind.group, &other.kind.group))
            .then_with(namespaces)
            .then_with(|| compare(&self.key.name, &other.key.name))
    }
}

impl PartialOrd for ObjectId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

fn compare(left: &str, right: &str) -> Ordering {
    let (mut left, mut right) = (left.as_bytes(), right.as_bytes());
    while let (Some((ours, our_rest)), Some((theirs, their_rest))) =
        (left.split_first_chunk(), right.split_first_chunk())
        && u32::from_ne_bytes(*ours) == u32::from_ne_bytes(*theirs)
    {
        (left, right) = (our_rest, their_rest);
    }
    left.iter().cmp(right)
}

/// How the field manager of a created replica starts.
pub const REPLICA_MANAGER: &str = "kubewright-replica-";

/// A resource, by name: one that is deleted and made again, or restored from a backup, finds its replicas.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub kind: ResourceKind,
    pub key: Key,
    /// Fits a label value, which a name may not, and is too long for a tenant to find a name with the same.
    pub digest: String,
}

impl Owner {
    pub fn new(kind: ResourceKind, key: Key) -> Self {
        // A Replication may have the name of the TenantResource that it is to replace.
        let name = if kind.is_capsules() { key.to_string() } else { format!("{} {key}", kind.name()) };
        Self { kind, key, digest: digest(&name, 16) }
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, key) = text.split_once(' ')?;
        let kind = ResourceKind::ALL.into_iter().find(|known| known.name() == kind)?;
        let key = key.split_once('/').map_or_else(|| Key::cluster(key), |(home, name)| Key::namespaced(home, name));
        (kind.is_global() == key.namespace.is_none()).then(|| Self::new(kind, key))
    }

    pub fn is_global(&self) -> bool {
        self.kind.is_global()
    }

    pub fn reference(&self) -> ObjectRef {
        self.kind.kind().at(&self.key)
    }

    /// Its field manager. The name tells created from adopted objects, even if someone strips their stamps.
    pub fn manager(&self, adopted: bool) -> String {
        [if adopted { "kubewright-adopted-" } else { REPLICA_MANAGER }, &self.digest].concat()
    }

    /// How Capsule v0.14 starts the names of the managers of a resource of this name: 64-bit FNV-1a, in base 36.
    pub fn capsule_manager_prefix(&self) -> String {
        let text = format!("{}\0{}", self.key.namespace.as_deref().unwrap_or("Cluster"), self.key.name);
        let hash = kubewright_sdk::name::fnv1a(text.as_bytes());
        let places = std::iter::successors(Some(hash), |rest| Some(rest / 36).filter(|rest| *rest > 0));
        let digits: Vec<_> = places.filter_map(|rest| char::from_digit((rest % 36) as u32, 36)).collect();
        digits.into_iter().rev().chain(['/']).collect()
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name(), self.key)
    }
}

pub fn digest(text: &str, bytes: usize) -> String {
    HEXLOWER.encode(&Sha256::digest(text)[..bytes])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_in_the_order_of_their_fields() {
        let random = &mut fastrand::Rng::with_seed(1);
        let mut text = || *random.choice(&["", "a", "abcd", "abcda", "abcdb", "abdc", "abcdabcd", "abcé"]).unwrap();
        let mut id = || ObjectId {
            kind: GroupKind { kind: text().into(), group: text().into() },
            key: Key { namespace: Some(text()).filter(|it| *it != "a").map(Into::into), name: text().into() },
        };
        let ids: Vec<_> = (0..300).map(|_| id()).collect();
        for (left, right) in ids.iter().flat_map(|left| ids.iter().map(move |right| (left, right))) {
            assert_eq!(left.cmp(right), (&left.kind, &left.key).cmp(&(&right.kind, &right.key)));
        }
    }
}
