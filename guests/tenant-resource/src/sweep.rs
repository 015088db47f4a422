//! Reports strays that no resource would ever look for. It writes nothing: their resource may have been deleted in a
//! way that meant to keep them, or be yet to come from a backup.

use std::collections::BTreeSet;

use kubewright_sdk::NoteOf;
use kubewright_sdk::prelude::*;

use crate::identity::GroupKind;
use crate::peers::Peer;
use crate::replicas::{Holder, preferred};
use crate::settings::Settings;
use crate::stamps;

pub const SWEEP: &str = "strays";
const MAX_EVENTS: usize = 100;

pub fn sweep(settings: &Settings, cluster: &Cluster) -> Result<Plan> {
    let peers = Peer::list(cluster, |query| query)?;
    let kinds = kinds_to_search(settings, cluster, &peers);
    let mut plan = Plan::new();
    for kind in &kinds {
        let searchers = peers
            .iter()
            .filter(|peer| peer.is_behind || peer.ledger.kinds.contains(kind))
            .map(|peer| &peer.owner.digest);
        // A failed read wakes us when it would work, and must not hold back the other kinds.
        plan.events.extend(strays(cluster, kind, searchers.collect()).unwrap_or_default());
    }
    plan.events.truncate(MAX_EVENTS);
    plan.publish_note(json!(kinds), Labels::new());
    Ok(plan)
}

/// The kinds that the settings name, and those of every ledger that this process has seen.
fn kinds_to_search(settings: &Settings, cluster: &Cluster, peers: &[Peer]) -> BTreeSet<GroupKind> {
    let earlier: Vec<NoteOf<Vec<GroupKind>>> = cluster.notes(SWEEP).list().unwrap_or_default();
    let mut kinds: BTreeSet<_> = earlier.into_iter().filter_map(|earlier| earlier.note).flatten().collect();
    kinds.extend(peers.iter().flat_map(|peer| peer.ledger.kinds.iter().cloned()));
    let named = settings.allowed_kinds.patterns().chain(settings.global_kinds.patterns()).filter(|it| !it.is_any());
    let named = named.flat_map(|pattern| preferred(cluster, pattern.group, pattern.kind).unwrap_or_default());
    kinds.extend(named.map(|served| GroupKind::of(&served.kind)));
    kinds.retain(|kind| {
        settings.host_handles(kind)
            && !cluster.discover(Some(&kind.group), &kind.kind).is_ok_and(|served| served.is_empty())
    });
    kinds
}

/// An Event for each replica of a kind whose owner is not among the `searchers`.
fn strays(cluster: &Cluster, kind: &GroupKind, searchers: Vec<&String>) -> Result<Vec<Event>, ReadError> {
    let Some(served) = preferred(cluster, Some(&kind.group), &kind.kind)?.pop() else { return Ok(Vec::new()) };
    let mut query = cluster.query(&served.kind).matching(Selector::exists(stamps::OWNER));
    // Otherwise each set of searchers would start its own watch.
    query.clone().hold_watch()?;
    if !searchers.is_empty() {
        query = query.matching(Selector::none_of(stamps::OWNER, searchers));
    }
    let report = |holder: Holder| {
        let owner = holder.stamped_owner().filter(|_| holder.is_worth_reporting())?;
        let message = format!("it is marked as a replica of {owner}, which is gone or no longer looks for it");
        Some(Event::warning("StrayReplica", "Keep", message).regarding(served.kind.at(holder.key())))
    };
    Ok(Holder::list(query)?.into_iter().filter(|it| it.annotation(stamps::KEEP).is_none()).filter_map(report).collect())
}
