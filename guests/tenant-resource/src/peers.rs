//! The other resources: what they wait for, and what they list.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::Query;
use kubewright_sdk::prelude::*;

use crate::api::kinds::ResourceKind;
use crate::api::status::Entry;
use crate::capsule;
use crate::identity::{ObjectId, Owner};
use crate::ledger::{EVERYTHING, LEDGER, Ledger};
use crate::pass::Pass;

/// A resource, as others see it.
pub struct Peer {
    pub owner: Owner,
    pub ledger: Ledger,
    /// It has not run since its spec changed, so its ledger says little.
    pub is_behind: bool,
    is_deleting: bool,
}

impl Peer {
    pub fn list(cluster: &Cluster, narrow: impl Fn(Query) -> Query) -> Result<Vec<Self>, ReadError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Fields,
        }

        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Fields {
            name: String,
            namespace: Option<String>,
            generation: i64,
            deletion_timestamp: Option<Timestamp>,
            annotations: Labels,
        }

        let mut peers = Vec::new();
        for kind in ResourceKind::ALL {
            let query = cluster.query(&kind.kind()).only_keys("metadata.annotations", [LEDGER]).if_served();
            for Object { metadata } in narrow(query).list()? {
                let ledger = Ledger::read(&metadata.annotations);
                peers.push(Self {
                    is_behind: ledger.generation != metadata.generation,
                    is_deleting: metadata.deletion_timestamp.is_some(),
                    owner: Owner::new(kind, Key { namespace: metadata.namespace, name: metadata.name }),
                    ledger,
                });
            }
        }
        Ok(peers)
    }
}

/// What other resources are waiting for.
pub struct Awaited(BTreeSet<String>);

impl Awaited {
    pub fn read(pass: &Pass) -> Result<Self, ReadError> {
        let has_capsule = capsule::sign(pass.cluster)?.is_some();
        let could_take = |Peer { owner, is_deleting, .. }: &Peer| {
            *owner != pass.owner
                && !is_deleting
                && !(has_capsule && owner.kind.is_capsules())
                && owner.key.namespace.as_ref().is_none_or(|home| pass.tenancy.has_member(home))
        };
        // Other tenants' resources then neither cost a call anything nor cause one.
        let peers = Peer::list(pass.cluster, |query| match pass.owner.is_global() {
            true => query,
            false => query.in_namespaces(pass.tenancy.namespaces()),
        })?;
        let mut awaited = BTreeSet::new();
        for peer in peers.into_iter().filter(could_take) {
            // An item that moves between two resources changes both at once, and the taker may run second.
            if peer.is_behind {
                awaited.insert(EVERYTHING.to_owned());
            }
            awaited.extend(peer.ledger.awaits);
        }
        Ok(Self(awaited))
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        !self.0.is_empty() && (self.0.contains(EVERYTHING) || self.0.contains(&id.digest()))
    }
}

/// What Capsule wrote for the resources that this one must yield to. Only their status says so.
#[derive(Default)]
pub struct Rivals {
    listed: BTreeMap<(String, Key), Owner>,
    by_manager_prefix: BTreeMap<String, Owner>,
}

impl Rivals {
    pub fn read(pass: &Pass) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Key,
            status: Option<Listing>,
        }

        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Listing {
            processed_items: Vec<Entry>,
        }

        let kinds: &[ResourceKind] = match pass.owner.kind {
            ResourceKind::GlobalTenantResource => &[],
            ResourceKind::TenantResource => &[ResourceKind::GlobalTenantResource],
            _ => &[ResourceKind::TenantResource, ResourceKind::GlobalTenantResource],
        };
        let mut rivals = Self::default();
        for kind in kinds {
            for Object { metadata, status } in pass.cluster.query(&kind.kind()).if_served().list()? {
                let owner = Owner::new(*kind, metadata);
                for entry in status.unwrap_or_default().processed_items.into_iter().filter(Entry::claims_object) {
                    // Capsule lists a cluster-scoped object under the namespace that it was written for.
                    rivals.listed.insert((entry.kind.clone(), Key::cluster(&entry.name)), owner.clone());
                    rivals.listed.insert((entry.kind, Key::namespaced(entry.namespace, entry.name)), owner.clone());
                }
                rivals.by_manager_prefix.insert(owner.capsule_manager_prefix(), owner);
            }
        }
        Ok(rivals)
    }

    pub fn listing(&self, id: &ObjectId) -> Option<&Owner> {
        self.listed.get(&(id.kind.kind.clone(), id.key.clone()))
    }

    pub fn with_manager(&self, manager: &str) -> Option<&Owner> {
        self.by_manager_prefix.get(manager.split_inclusive('/').next()?)
    }
}
