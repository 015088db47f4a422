//! Object metadata. Neither type has `resourceVersion`: it changes with everything, and the host pins it by itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Key, Kind, Timestamp};

/// Labels or annotations.
pub type Labels = BTreeMap<String, String>;

/// The metadata that controllers commonly need. A change to any of it wakes the reader, so for long lists prefer
/// [`Key`], [`Identity`] or a struct of your own.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Metadata {
    /// The object's name.
    pub name: String,
    /// Absent for a cluster-scoped object.
    pub namespace: Option<String>,
    /// Tells this object from earlier ones of the same name.
    pub uid: String,
    /// Counts changes to the spec; 0 for kinds that do not count them.
    pub generation: i64,
    /// When it was created.
    pub creation_timestamp: Option<Timestamp>,
    /// Set once it is being deleted.
    pub deletion_timestamp: Option<Timestamp>,
    /// Its labels.
    pub labels: Labels,
    /// Its annotations.
    pub annotations: Labels,
    /// What holds back its deletion.
    pub finalizers: Vec<String>,
    /// Its owners.
    pub owner_references: Vec<OwnerReference>,
}

impl Metadata {
    /// Its namespace and name.
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Whether it is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    /// Whether it has this finalizer.
    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// The owner that manages it.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

/// The metadata that never changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// Absent for a cluster-scoped object.
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// Tells this object from earlier ones of the same name.
    pub uid: String,
}

impl Identity {
    /// Its namespace and name.
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

/// An entry of `metadata.ownerReferences`. The garbage collector deletes an object whose owners are all gone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    /// The owner's group and version.
    pub api_version: String,
    /// The owner's kind.
    pub kind: String,
    /// The owner's name. It is cluster-scoped, or in the dependant's namespace.
    pub name: String,
    /// The owner's UID.
    pub uid: String,
    /// Whether this owner manages the object. At most one does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub controller: bool,
    /// Whether a foreground deletion of the owner waits for this object.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub block_owner_deletion: bool,
}

impl OwnerReference {
    /// A plain owner.
    pub fn new(kind: &Kind, name: impl Into<String>, uid: impl Into<String>) -> Self {
        let (api_version, kind) = (kind.api_version.to_string(), kind.kind.to_string());
        Self { api_version, kind, name: name.into(), uid: uid.into(), ..Self::default() }
    }

    /// The owner that manages the object, with `blockOwnerDeletion`.
    pub fn controller(kind: &Kind, name: impl Into<String>, uid: impl Into<String>) -> Self {
        Self { controller: true, block_owner_deletion: true, ..Self::new(kind, name, uid) }
    }

    /// Whether the owner is of this group and kind, in any version.
    pub fn is(&self, kind: &Kind) -> bool {
        self.kind == kind.kind && self.api_version.split_once('/').map_or("", |(group, _)| group) == kind.group()
    }
}
