//! Finding every object that a resource has or wants: by its label, by its status, and by name.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::ServedKind;
use kubewright_sdk::prelude::*;

use super::claim::{Case, Claim, Claims};
use super::holder::Holder;
use super::search::{Lookups, labelled, preferred};
use crate::api::status::Entry;
use crate::gather::Desired;
use crate::identity::{GroupKind, ObjectId};
use crate::ledger::Ledger;
use crate::outcome::Outcome;
use crate::pass::Pass;
use crate::problem::Problem;
use crate::record::Record;

/// What was found of an object. One that is known to be absent has no sighting.
pub struct Sighting {
    pub target: ObjectRef,
    pub found: Result<(Holder, Claim), ReadError>,
}

#[derive(Default)]
pub struct Survey {
    pub sightings: BTreeMap<ObjectId, Sighting>,
    /// The entries of the status that claim an object.
    pub listed: BTreeMap<ObjectId, Entry>,
    /// Recorded kinds whose replicas could not be listed.
    unsearched: BTreeSet<GroupKind>,
}

type Listings<'a> = Vec<(&'a Kind, Result<Vec<Holder>, ReadError>)>;

impl Survey {
    pub fn take(pass: &Pass, desired: &Desired, outcome: &mut Outcome) -> Self {
        let mut survey = Self::default();
        // An object is read in the version that it is written in, so that the host pins what was checked.
        let mut targets: BTreeMap<_, _> =
            desired.wanted.iter().map(|(id, wanted)| (id.clone(), wanted.target.clone())).collect();
        let mut kinds: BTreeSet<Kind> = targets.values().map(|target| target.kind.clone()).collect();
        survey.read_status(pass, &mut targets, outcome);
        survey.add_kinds(pass, &targets, &mut kinds, outcome);

        let mut holders = BTreeMap::new();
        for (kind, listing) in list_for_certain(pass, desired, &kinds) {
            match listing {
                Ok(found) => holders.extend(found.into_iter().map(|holder| (kind.at(holder.key()), holder))),
                Err(error) if pass.ledger.kinds.contains(&GroupKind::of(kind)) => {
                    survey.miss(pass, GroupKind::of(kind), error, outcome)
                }
                Err(_) => {}
            }
        }
        for target in holders.keys() {
            targets.entry(ObjectId::of(target)).or_insert_with(|| target.clone());
        }

        let (mut lookups, mut claims) = (Lookups::new(targets.len()), Claims::default());
        for (id, target) in targets.into_iter().filter(|(id, _)| !pass.tenancy.is_terminating(&id.key)) {
            let holder = holders.remove(&target).map(Ok).or_else(|| lookups.holder(pass, &target).transpose());
            if let Some(holder) = holder {
                let found = holder.and_then(|holder| {
                    let (listed, is_wanted) = (survey.listed.get(&id), desired.wanted.contains_key(&id));
                    let case = Case { id: &id, target: &target, holder: &holder, listed, is_wanted };
                    let claim = claims.of(pass, &case)?;
                    Ok((holder, claim))
                });
                survey.sightings.insert(id, Sighting { target, found });
            }
        }
        survey
    }

    /// Fills `listed`, and adds its objects to the targets. An entry whose kind is gone has no object.
    fn read_status(&mut self, pass: &Pass, targets: &mut BTreeMap<ObjectId, ObjectRef>, outcome: &mut Outcome) {
        let mut served = BTreeMap::new();
        for entry in pass.resource.status.processed_items.iter().filter(|entry| entry.claims_object()) {
            let kinds = served.entry((entry.known_group(), &entry.kind));
            match kinds.or_insert_with(|| preferred(pass.cluster, entry.known_group(), &entry.kind)) {
                Ok(kinds) => {
                    for ServedKind { kind, namespaced, .. } in kinds.iter() {
                        let namespace = namespaced.then(|| entry.namespace.clone());
                        let target = kind.at(Key { namespace, name: entry.name.clone() });
                        self.listed.insert(ObjectId::of(&target), entry.clone());
                        targets.entry(ObjectId::of(&target)).or_insert(target);
                    }
                }
                Err(error) => {
                    outcome.unchecked.push(entry.clone());
                    outcome.fail(error.clone().into());
                }
            }
        }
    }

    /// Adds the other kinds that may have replicas. The allowed ones are searched even if all records were lost.
    fn add_kinds(
        &mut self,
        pass: &Pass,
        targets: &BTreeMap<ObjectId, ObjectRef>,
        kinds: &mut BTreeSet<Kind>,
        outcome: &mut Outcome,
    ) {
        let allowed = pass.settings.allowed_kinds.patterns().filter(|pattern| !pattern.is_any());
        let mut further: Vec<_> = allowed
            .flat_map(|pattern| preferred(pass.cluster, pattern.group, pattern.kind).unwrap_or_default())
            .collect();
        for kind in &pass.ledger.kinds {
            match preferred(pass.cluster, Some(&kind.group), &kind.kind) {
                Ok(served) => further.extend(served),
                Err(error) => self.miss(pass, kind.clone(), error, outcome),
            }
        }
        let mut known: BTreeSet<_> = kinds.iter().map(GroupKind::of).collect();
        let listed = self.listed.keys().map(|id| &targets[id].kind);
        for kind in further.iter().map(|served| &served.kind).chain(listed) {
            if known.insert(GroupKind::of(kind)) {
                kinds.insert(kind.clone());
            }
        }
    }

    fn miss(&mut self, pass: &Pass, kind: GroupKind, error: ReadError, outcome: &mut Outcome) {
        let message = format!("replicas of kind {} cannot be listed, so none is pruned: {error}", kind.kind);
        match error {
            ReadError::NoSuchKind(_) => return,
            // With no account, nobody is left who could be given the right.
            ReadError::Denied(_) if pass.account.is_none() => outcome.warn(Problem::new("ReplicasLeft", message)),
            _ => outcome.fail(Problem::new("ReadFailed", message)),
        }
        self.unsearched.insert(kind);
    }

    /// Whether it found the wanted objects and no other, and all are ours already.
    pub fn is_just_as_wanted(&self, desired: &Desired) -> bool {
        self.sightings.keys().eq(desired.wanted.keys())
            && self.sightings.values().all(|sighting| matches!(sighting.found, Ok((_, Claim::Ours { .. }))))
    }

    /// What has to be in the ledger before any write of this pass.
    pub fn ledger(&self, pass: &Pass, desired: &Desired) -> Ledger {
        let mut ledger = Ledger { kinds: self.unsearched.clone(), ..Ledger::default() };
        ledger.kinds.extend(desired.wanted.keys().map(|id| id.kind.clone()));
        for (id, sighting) in &self.sightings {
            let may_be_ours = |(holder, claim): &(Holder, Claim)| {
                claim.proven().is_some() || (holder.is_worth_reporting() && holder.bears_stamp_of(&pass.owner))
            };
            if sighting.found.as_ref().map_or(true, may_be_ours) {
                ledger.kinds.insert(id.kind.clone());
            }
            let Ok((holder, _)) = &sighting.found else { continue };
            let is_a_replica = holder.bears_capsules_stamp() || holder.stamped_owner().is_some();
            if desired.wanted.contains_key(id) && is_a_replica && !holder.bears_stamp_of(&pass.owner) {
                ledger.awaits.insert(id.digest());
            }
        }
        ledger
    }

    /// The replicas that are known to be ours. None leaves the record while some could not be looked at.
    pub fn record(&self, pass: &Pass) -> Record {
        let has_failed = |sighting: &Sighting| matches!(sighting.found, Err(ref error) if !matches!(error, ReadError::NoSuchKind(_) | ReadError::Invalid(_)));
        let has_gaps = !self.unsearched.is_empty() || self.sightings.values().any(has_failed);
        let mut record = if has_gaps { pass.record.carried_over() } else { Record::afresh() };
        for sighting in self.sightings.values() {
            if let Ok((holder, Claim::Ours { adopted: false })) = &sighting.found {
                record.add_uid(&holder.uid);
            }
        }
        record
    }
}

/// A watch that lags may not show a replica whose create went unanswered. So the server itself is asked before such a
/// create leaves the record, a kind leaves the ledger, or the finalizer goes: nothing would prune that replica later.
fn list_for_certain<'a>(pass: &Pass, desired: &Desired, kinds: &'a BTreeSet<Kind>) -> Listings<'a> {
    let mut listings: Listings = kinds.iter().map(|kind| (kind, labelled(pass, kind, Holder::list))).collect();
    let is_a_create_lost = pass.record.has_pending_besides(desired.wanted.keys());
    for (kind, listing) in &mut listings {
        let (Ok(watched), group_kind) = (&listing, GroupKind::of(kind)) else { continue };
        let is_dropped = || watched.is_empty() && desired.wanted.keys().all(|id| id.kind != group_kind);
        if pass.ledger.kinds.contains(&group_kind)
            && (is_a_create_lost || pass.resource.metadata.is_deleting() || is_dropped())
        {
            *listing = labelled(pass, kind, |query| Holder::list(query.live()));
        }
    }
    listings
}
