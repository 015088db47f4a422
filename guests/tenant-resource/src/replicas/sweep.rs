//! Strays: replicas that no resource would ever look for.
//!
//! A finalizer cannot rule them out. A create that went unanswered may land after its resource has gone, or has
//! dropped that kind from its ledger; the API server may delete an object just as a finalizer is added to it; and
//! people remove finalizers.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::NoteOf;
use kubewright_sdk::prelude::*;

use super::prune::{offer, unstamping};
use super::survey::preferred;
use crate::api::NAMESPACE;
use crate::identity::{GroupKind, ObjectId, Owner};
use crate::ledger::{Awaited, Ledger, Peer};
use crate::settings::Settings;
use crate::stamps;

pub const SWEEP: &str = "strays";
/// A resource that only the server has shown may come and go without its watch ever telling.
const RECHECK: Duration = Duration::from_secs(30);
/// Longer than admission can take, which comes between a field manager's time and the time of creation.
const LONGEST_CREATE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Object {
    metadata: Marks,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Marks {
    name: String,
    namespace: Option<String>,
    uid: String,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    labels: Labels,
    annotations: Labels,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
    time: Option<Timestamp>,
}

struct Stray {
    target: ObjectRef,
    uid: String,
    adopted: bool,
    kept: bool,
    offered_until: Option<String>,
}

pub fn sweep(request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
    let peers = Peer::all(cluster)?;
    let ledgers: Vec<_> = peers.iter().map(|peer| (peer.owner().digest, peer.ledger())).collect();
    let kinds = kinds_to_search(&request.settings, cluster, ledgers.iter().map(|(_, ledger)| ledger));

    let mut strays: BTreeMap<Key, Vec<Stray>> = BTreeMap::new();
    for kind in &kinds {
        let searchers = ledgers.iter().filter(|(_, ledger)| ledger.kinds.contains(kind));
        // A failed read wakes us when it would work, and must not hold back the other kinds.
        for (owner, stray) in find(cluster, kind, searchers.map(|(digest, _)| digest).collect()).unwrap_or_default() {
            strays.entry(owner.key).or_default().push(stray);
        }
    }

    let (mut plan, awaited) = (Plan::new(), Awaited::by(peers.iter().filter(|_| !strays.is_empty())));
    for (key, strays) in strays {
        let owner = Owner::new(key);
        match Peer::live(cluster, &owner) {
            Ok(None) => strays.iter().for_each(|stray| stray.let_go(&owner, &awaited, request, &mut plan)),
            Ok(Some(peer)) => {
                let mut ledger = peer.ledger();
                ledger.kinds.extend(strays.iter().map(|stray| GroupKind::of(&stray.target.kind)));
                plan.write(ledger.amend(&owner));
                plan.requeue_at(request.now + RECHECK);
            }
            // Failure is not absence, and neither is a CRD that has been removed.
            Err(_) => {}
        }
    }
    plan.publish_note(json!(kinds), Labels::new());
    Ok(plan)
}

/// The kinds that the settings name, and those of every ledger that this process has seen.
fn kinds_to_search<'a>(
    settings: &Settings,
    cluster: &Cluster,
    ledgers: impl Iterator<Item = &'a Ledger>,
) -> BTreeSet<GroupKind> {
    let earlier: Vec<NoteOf<Vec<GroupKind>>> = cluster.notes(SWEEP).list().unwrap_or_default();
    let mut kinds: BTreeSet<_> = earlier.into_iter().filter_map(|earlier| earlier.note).flatten().collect();
    kinds.extend(ledgers.flat_map(|ledger| ledger.kinds.iter().cloned()));
    let named = settings.allowed_kinds.patterns().chain(settings.global_kinds.patterns()).filter(|it| !it.is_any());
    let named = named.flat_map(|pattern| preferred(cluster, pattern.group, pattern.kind).unwrap_or_default());
    kinds.extend(named.map(|served| GroupKind::of(&served.kind)));
    // Whoever may edit a Namespace could forge every mark on it.
    kinds.retain(|kind| {
        settings.host_handles(kind)
            && !kind.is_core("Namespace")
            && !cluster.discover(Some(&kind.group), &kind.kind).is_ok_and(|served| served.is_empty())
    });
    kinds
}

/// The replicas of a kind whose owners are not among the `searchers`.
fn find(cluster: &Cluster, kind: &GroupKind, searchers: Vec<&String>) -> Result<Vec<(Owner, Stray)>, ReadError> {
    let Some(served) = preferred(cluster, Some(&kind.group), &kind.kind)?.pop() else { return Ok(Vec::new()) };
    let mut query = (cluster.query(&served.kind).matching(Selector::exists(stamps::OWNER)))
        .only_keys("metadata.labels", [stamps::OWNER])
        .only_keys("metadata.annotations", [stamps::OWNER, stamps::KEEP, stamps::OFFERED_UNTIL]);
    // This finds nothing, but holds one watch on all replicas. Otherwise each set of searchers would start its own.
    query.clone().where_field("metadata.name", "").list::<Object>()?;
    if !searchers.is_empty() {
        query = query.matching(Selector::none_of(stamps::OWNER, searchers));
    }
    let mut found = Vec::new();
    for Object { metadata } in query.list()? {
        let Some(stray) = metadata.stray(&served.kind) else { continue };
        if !is_terminating(cluster, metadata.namespace.as_deref())? {
            found.push(stray);
        }
    }
    Ok(found)
}

fn is_terminating(cluster: &Cluster, namespace: Option<&str>) -> Result<bool, ReadError> {
    let Some(name) = namespace else { return Ok(false) };
    let namespace: Option<Object> =
        cluster.query(&NAMESPACE).named(name).project(["metadata.deletionTimestamp"]).get()?;
    Ok(namespace.is_some_and(|namespace| namespace.metadata.deletion_timestamp.is_some()))
}

impl Marks {
    /// Only if we wrote this very object. A copy has the stamps without the field manager, and an object restored
    /// from a backup, whose resource may be yet to come, is younger than its field manager.
    fn stray(&self, kind: &Kind) -> Option<(Owner, Stray)> {
        let owner = Owner::parse(self.annotations.get(stamps::OWNER)?)?;
        let offered_until = self.annotations.get(stamps::OFFERED_UNTIL).cloned();
        let own = [true, false].into_iter().find_map(|adopted| {
            let manager = owner.manager(adopted);
            Some((adopted, self.managed_fields.iter().find(|entry| entry.manager == manager)?))
        });
        // The taker of an offer replaces that manager first, and may then fail to apply.
        let offerer = || self.managed_fields.iter().find(|entry| entry.manager == super::PATCH_MANAGER);
        let (adopted, entry) = own.or_else(|| offered_until.as_ref().and(Some((false, offerer()?))))?;
        let is_restored =
            entry.time.zip(self.creation_timestamp).is_some_and(|(written, made)| written + LONGEST_CREATE < made);
        let is_stray = self.labels.get(stamps::OWNER) == Some(&owner.digest)
            && (self.namespace.is_some() || owner.is_global())
            && self.deletion_timestamp.is_none()
            && !is_restored;
        let target = kind.at(Key { namespace: self.namespace.clone(), name: self.name.clone() });
        let kept = self.annotations.contains_key(stamps::KEEP);
        is_stray.then(|| (owner, Stray { target, uid: self.uid.clone(), adopted, kept, offered_until }))
    }
}

impl Stray {
    /// Does what the deletion of its resource would have done.
    fn let_go(&self, owner: &Owner, awaited: &Awaited, request: &Request<Settings>, plan: &mut Plan) {
        let target = &self.target;
        // Fields that we forced may be ones that the object cannot do without. Then they stay.
        let is_needed = request.failed_writes.iter().any(|failed| failed.target == *target && failed.code == 422);
        let (write, outcome) = if self.kept || (self.adopted && is_needed) {
            (Write::merge_patch(target, unstamping()).field_manager(super::PATCH_MANAGER), "released")
        } else if self.adopted {
            (Write::apply(target, json!({})).field_manager(owner.manager(true)), "released")
        } else if awaited.contains(&ObjectId::of(target))
            && let Some((write, deadline)) = offer(target, self.offered_until.as_deref(), request.now)
        {
            plan.write(write.field_manager(super::PATCH_MANAGER).require_uid(&self.uid));
            return plan.requeue_at(deadline);
        } else {
            (Write::delete(target), "deleted")
        };
        let write = plan.write(write.require_uid(&self.uid));
        let message = format!("{outcome}, because {owner} no longer exists");
        plan.event(Event::normal("StrayReplica", "Prune", message).regarding(target).after(write));
    }
}
