//! What a resource records on itself before it writes any replica: its finalizer, and one annotation.
//!
//! Status cannot serve here. It follows the writes, so a crash can lose it, and Capsule's CRDs drop what they do
//! not know.

use std::collections::BTreeSet;

use kubewright_sdk::prelude::*;

use crate::api::{GLOBAL_TENANT_RESOURCE, TENANT_RESOURCE};
use crate::identity::{GroupKind, ObjectId, Owner};
use crate::pass::Pass;

/// Capsule's, up to v0.12 and after. We add the first, and honour both.
pub const FINALIZERS: [&str; 2] = ["capsule.clastix.io/resources", "controller.projectcapsule.dev/finalize"];
const LEDGER: &str = "replication.kubewright.dev/ledger";
/// Asks for a pass, and is removed by it.
const REQUESTED_AT: &str = "reconcile.projectcapsule.dev/requestedAt";
/// Past this many, a resource says that it awaits everything.
const MAX_AWAITED: usize = 1000;
const EVERYTHING: &str = "*";
const MAX_UIDS: usize = 2000;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    /// The generation that this was written for.
    pub generation: i64,
    /// Every kind that may have a replica, so that one dropped from the spec is still searched.
    pub kinds: BTreeSet<GroupKind>,
    /// Digests of the objects that it wants and another resource holds, which that one then offers to it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub awaits: BTreeSet<String>,
    /// The start of each created replica's UID, where the status has no place for it. Only that tells a replica
    /// whose every field was replaced from someone's new object of the same name.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub uids: BTreeSet<String>,
}

impl Ledger {
    pub fn read(annotations: &Labels) -> Self {
        annotations.get(LEDGER).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn add_uid(&mut self, uid: &str) {
        if self.uids.len() < MAX_UIDS {
            self.uids.insert(start_of(uid).into());
        }
    }

    pub fn has_uid(&self, uid: &str) -> bool {
        self.uids.contains(start_of(uid))
    }

    pub fn write(mut self, pass: &Pass) -> Write {
        if self.awaits.len() > MAX_AWAITED {
            self.awaits = [EVERYTHING.to_owned()].into();
        }
        let metadata = &pass.resource.metadata;
        let ledger = json!(Self { generation: metadata.generation, ..self }).to_string();
        let mut finalizers = metadata.finalizers.clone();
        if !FINALIZERS.iter().any(|finalizer| metadata.has_finalizer(finalizer)) {
            finalizers.push(FINALIZERS[0].into());
        }
        let patch =
            json!({"metadata": {"finalizers": finalizers, "annotations": {LEDGER: ledger, REQUESTED_AT: null}}});
        Write::merge_patch(pass.owner.reference(), patch)
    }

    /// Replaces the annotation alone, from outside the resource's own pass.
    pub fn amend(&self, owner: &Owner) -> Write {
        Write::merge_patch(owner.reference(), json!({"metadata": {"annotations": {LEDGER: json!(self).to_string()}}}))
    }
}

fn start_of(uid: &str) -> &str {
    uid.get(..8).unwrap_or(uid)
}

/// A resource, as others see it.
#[derive(Deserialize)]
pub struct Peer {
    metadata: PeerMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PeerMetadata {
    name: String,
    namespace: Option<String>,
    generation: i64,
    deletion_timestamp: Option<Timestamp>,
    annotations: Labels,
}

impl Peer {
    pub fn all(cluster: &Cluster) -> Result<Vec<Self>, ReadError> {
        let mut peers = Vec::new();
        for kind in [TENANT_RESOURCE, GLOBAL_TENANT_RESOURCE] {
            peers.extend(cluster.query(&kind).only_keys("metadata.annotations", [LEDGER]).if_served().list::<Self>()?);
        }
        Ok(peers)
    }

    pub fn live(cluster: &Cluster, owner: &Owner) -> Result<Option<Self>, ReadError> {
        cluster.query(&owner.reference().kind).at(&owner.key).only_keys("metadata.annotations", [LEDGER]).live().get()
    }

    pub fn owner(&self) -> Owner {
        Owner::new(Key { namespace: self.metadata.namespace.clone(), name: self.metadata.name.clone() })
    }

    pub fn ledger(&self) -> Ledger {
        Ledger::read(&self.metadata.annotations)
    }
}

/// What other resources are waiting for.
pub struct Awaited(BTreeSet<String>);

impl Awaited {
    pub fn by<'a>(peers: impl IntoIterator<Item = &'a Peer>) -> Self {
        let mut awaited = BTreeSet::new();
        for peer in peers.into_iter().filter(|peer| peer.metadata.deletion_timestamp.is_none()) {
            let ledger = peer.ledger();
            // An item that moves between two resources changes both at once, and the taker may run second.
            if ledger.generation != peer.metadata.generation {
                awaited.insert(EVERYTHING.to_owned());
            }
            awaited.extend(ledger.awaits);
        }
        Self(awaited)
    }

    pub fn read(pass: &Pass) -> Result<Self, ReadError> {
        let is_neighbour = |Peer { metadata: peer }: &&Peer| {
            let is_self = peer.name == pass.owner.key.name && peer.namespace == pass.owner.key.namespace;
            !is_self && peer.namespace.as_ref().is_none_or(|home| pass.tenancy.has_member(home))
        };
        Ok(Self::by(Peer::all(pass.cluster)?.iter().filter(is_neighbour)))
    }

    pub fn contains(&self, id: &ObjectId) -> bool {
        !self.0.is_empty() && (self.0.contains(EVERYTHING) || self.0.contains(&id.digest()))
    }
}
