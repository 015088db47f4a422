//! Whether a deletion meant "keep the replicas".
//!
//! `--cascade=orphan` adds a finalizer that the garbage collector soon removes, so a host that was down finds an
//! ordinary deletion. But the collector first strips the owner references of the resource's dependants. So each
//! resource has one dependant, its anchor: an empty ControllerRevision, which nothing else in a cluster acts on.

use kubewright_sdk::OwnerReference;
use kubewright_sdk::prelude::*;

use crate::api::kinds::CRD;
use crate::identity::{Owner, digest};

const REVISION: Kind = Kind::new("apps/v1", "ControllerRevision");
/// Label: the owner's digest.
const ANCHOR: &str = "replication.kubewright.dev/anchor";
/// For a global resource. This namespace cannot be deleted.
const GLOBAL_HOME: &str = "default";
const ORPHAN: &str = "orphan";

#[derive(Deserialize)]
struct Anchor {
    metadata: Metadata,
    #[serde(default)]
    data: Data,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Data {
    /// The resource's.
    uid: String,
}

fn home(owner: &Owner) -> &str {
    owner.key.namespace.as_deref().unwrap_or(GLOBAL_HOME)
}

/// By UID, so that the anchor of an earlier resource of this name says nothing about this one.
fn key(owner: &Owner, uid: &str) -> Key {
    Key::namespaced(home(owner), format!("kubewright-anchor-{}", digest(uid, 8)))
}

fn tie(owner: &Owner, uid: &str) -> Value {
    json!([OwnerReference::new(&owner.kind.kind(), &owner.key.name, uid)])
}

/// Creates the anchor if there is none. It is never repaired: that could undo what the collector has just done.
pub fn create(cluster: &Cluster, owner: &Owner, uid: &str) -> Result<Option<Write>, ReadError> {
    let key = key(owner, uid);
    // Asked in this way, all resources share one watch.
    let query = cluster.query(&REVISION).matching(Selector::exists(ANCHOR)).where_field("metadata.name", &key.name);
    if query.list::<Anchor>()?.iter().any(|anchor| anchor.metadata.key() == key) {
        return Ok(None);
    }
    // Otherwise the host would start a watch to see that the name is free, and after many, one on all revisions.
    cluster.query(&REVISION).at(&key).project(["metadata.name"]).live().list_json().ok();
    let labels = json!({ANCHOR: owner.digest, "velero.io/exclude-from-backup": "true"});
    let metadata = json!({"labels": labels, "ownerReferences": tie(owner, uid)});
    let anchor = json!({"metadata": metadata, "revision": 0, "data": Data { uid: uid.into() }});
    Ok(Some(Write::create(REVISION.at(key), anchor)))
}

/// Whether the resource is being deleted with `--cascade=orphan`, or because its CRD is. The server is asked, since
/// another kind's watch may lag behind the resource's.
pub fn says_keep(cluster: &Cluster, owner: &Owner, resource: &Metadata) -> Result<bool, ReadError> {
    if resource.has_finalizer(ORPHAN) {
        return Ok(true);
    }
    let definition = cluster.query(&CRD).named(owner.kind.crd_name()).project(["metadata.deletionTimestamp"]);
    if definition.live().get::<Anchor>()?.is_some_and(|crd| crd.metadata.is_deleting()) {
        return Ok(true);
    }
    // A foreground deletion, or that of the namespace, takes the anchor first. Orphaning never does.
    match cluster.query(&REVISION).at(&key(owner, &resource.uid)).live().get::<Anchor>() {
        Ok(anchor) => Ok(anchor.is_some_and(|anchor| anchor.metadata.owner_references.is_empty())),
        // The host could not have made one, and the status has said so.
        Err(ReadError::Denied(_)) => Ok(false),
        Err(error) => Err(error),
    }
}

/// For a resource that is gone: gives an orphaned anchor its owner back, so that the collector deletes it.
pub fn discard(cluster: &Cluster, owner: &Owner) -> Plan {
    let query = cluster.query(&REVISION).in_namespace(home(owner)).labelled(ANCHOR, &owner.digest);
    // An anchor that stays behind does no harm.
    let anchors: Vec<Anchor> = query.live().list().unwrap_or_default();
    let orphaned = anchors.iter().filter(|anchor| anchor.metadata.owner_references.is_empty());
    let retie = |Anchor { metadata, data }: &Anchor| {
        Write::merge_patch(REVISION.at(metadata.key()), json!({"metadata": {"ownerReferences": tie(owner, &data.uid)}}))
    };
    orphaned.map(retie).collect()
}
