//! Objects that a subject owns.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Cluster, Key, Kind, Labels, ObjectRef, Operation, OwnerReference, Plan, ReadError, Resource, Write, WriteId,
};

/// The objects of one kind that an owner should have. It applies those that are wanted, with a controller reference
/// to the owner, and deletes the owner's others. The garbage collector deletes them all with the owner.
///
/// ```
/// # use kubewright_sdk::{prelude::*, testing::FakeCluster};
/// # const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
/// # const SHOP: Kind = Kind::new("example.com/v1", "Shop");
/// # let mut fake = FakeCluster::new();
/// # let shop = SHOP.at(Key::namespaced("default", "corner"));
/// let mut stock = |names: &[&str]| -> Result<usize> {
///     let mut children = Children::new(&CONFIG_MAP, &shop, "the-shops-uid");
///     for name in names {
///         children.want(shop.key.sibling(*name), json!({"data": {"price": "1"}}));
///     }
///     let mut plan = Plan::new();
///     children.plan(&mut plan, &fake.cluster())?;
///     fake.apply(&plan);
///     Ok(fake.list(&CONFIG_MAP).len())
/// };
/// assert_eq!(stock(&["tea", "milk"])?, 2);
/// assert_eq!(stock(&["tea"])?, 1);
/// # Ok::<(), kubewright_sdk::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "children do nothing until they are planned"]
pub struct Children {
    kind: Kind,
    owner: OwnerReference,
    namespace: Option<String>,
    labels: Labels,
    wanted: Vec<(Key, Operation)>,
}

#[derive(Deserialize)]
struct Child {
    metadata: ChildMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChildMetadata {
    namespace: Option<String>,
    name: String,
    owner_references: Vec<OwnerReference>,
}

impl Children {
    /// No children yet of this kind, for the owner with this UID. A namespaced owner's must be in its namespace.
    pub fn new(kind: &Kind, owner: &ObjectRef, uid: &str) -> Self {
        Self {
            kind: kind.clone(),
            owner: OwnerReference { controller: true, ..OwnerReference::new(&owner.kind, &owner.key.name, uid) },
            namespace: owner.key.namespace.clone(),
            labels: Labels::new(),
            wanted: Vec::new(),
        }
    }

    /// The same for a [`Resource`].
    pub fn of<T: Resource>(owner: &ObjectRef, uid: &str) -> Self {
        Self::new(&T::KIND, owner, uid)
    }

    /// Makes a foreground deletion of the owner wait for the children. Where the API server enforces the permissions
    /// of owner references, as OpenShift's does, that takes `Patch` on the owner's `PLURAL/finalizers`.
    pub fn blocking_owner_deletion(mut self) -> Self {
        self.owner.block_owner_deletion = true;
        self
    }

    /// Puts a label on every child, and looks only at objects that have it. The host then need not watch all
    /// objects of the kind, and a permission can be narrowed to the label.
    pub fn labelled(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds a child. `object` is the body of a server-side apply.
    pub fn want(&mut self, key: Key, object: Value) {
        self.wanted.push((key, Operation::Apply(self.marked(object))));
    }

    /// Adds a child that is created if it is absent and never changed, such as a Secret with a generated password.
    pub fn want_once(&mut self, key: Key, object: Value) {
        self.wanted.push((key, Operation::Create(self.marked(object))));
    }

    fn marked(&self, mut object: Value) -> Value {
        let metadata = &mut object["metadata"];
        metadata["ownerReferences"] = json!([self.owner]);
        for (key, value) in &self.labels {
            metadata["labels"][key] = json!(value);
        }
        object
    }

    /// Adds a forced apply for each wanted child, and a delete for each other that waits until all of those have
    /// succeeded. It returns the applies. An object that has a wanted name and no controller is adopted; the API
    /// server refuses one that has another controller.
    pub fn plan(self, plan: &mut Plan, cluster: &Cluster) -> Result<Vec<WriteId>, ReadError> {
        let mut query =
            cluster.query(&self.kind).matching(&self.labels).owned_by(&self.owner.uid).ignoring_own_writes();
        if let Some(namespace) = self.namespace {
            query = query.in_namespace(namespace);
        }
        let mut surplus: BTreeSet<Key> = (query.list::<Child>()?.into_iter())
            .map(|child| child.metadata)
            .filter(|child| child.owner_references.iter().any(|owner| owner.controller && owner.uid == self.owner.uid))
            .map(|child| Key { namespace: child.namespace, name: child.name })
            .collect();
        let mut applies = Vec::new();
        for (key, operation) in self.wanted {
            surplus.remove(&key);
            let force = matches!(operation, Operation::Apply(_));
            applies.push(plan.write(Write { force, ..Write::new(self.kind.at(key), operation) }));
        }
        for key in surplus {
            plan.write(Write::delete(self.kind.at(key)).after(applies.iter().copied()));
        }
        Ok(applies)
    }
}
