//! Finding every object that a resource has or wants: by its label, by its status, and by name.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::prelude::*;
use kubewright_sdk::{Query, ServedKind};

use super::holder::{Claim, Holder};
use super::takeover;
use crate::api::status::Entry;
use crate::gather::Desired;
use crate::identity::{GroupKind, ObjectId, Owner};
use crate::ledger::Ledger;
use crate::pass::Pass;
use crate::report::{Problem, Report, Shape};
use crate::stamps;

/// Past this many, one watch on a name across the cluster takes the place of one in each namespace.
const FEW_NAMESPACES: usize = 16;
/// Up to this many are looked up one by one, so that other tenants' objects of the same names neither cost a call
/// anything nor cause one. More would use up a call's limits, and are listed by name across the cluster.
const FEW_OBJECTS: usize = 2000;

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

/// Reads that serve many objects.
#[derive(Default)]
struct Lookups {
    lists_by_name: bool,
    watched_names: BTreeSet<(Kind, String)>,
    by_name: BTreeMap<(Kind, String), Result<BTreeMap<Key, Holder>, ReadError>>,
    owners: BTreeMap<Key, bool>,
    listed_globally: Option<takeover::GlobalClaims>,
}

impl Survey {
    pub fn take(pass: &Pass, desired: &Desired, report: &mut Report) -> Self {
        let mut survey = Self::default();
        // An object is read in the version that it is written in, so that the host pins what was checked.
        let mut targets: BTreeMap<_, _> =
            desired.wanted.iter().map(|(id, wanted)| (id.clone(), wanted.target.clone())).collect();
        let mut kinds: BTreeSet<Kind> = targets.values().map(|target| target.kind.clone()).collect();
        survey.read_status(pass, &mut targets, report);
        survey.add_kinds(pass, &targets, &mut kinds, report);

        let mut holders = BTreeMap::new();
        for kind in &kinds {
            match labelled_for_certain(pass, desired, kind) {
                Ok(found) => holders.extend(found.into_iter().map(|holder| (kind.at(holder.key()), holder))),
                Err(error) if pass.ledger.kinds.contains(&GroupKind::of(kind)) => {
                    survey.miss(pass, GroupKind::of(kind), error, report)
                }
                Err(_) => {}
            }
        }
        for target in holders.keys() {
            targets.entry(ObjectId::of(target)).or_insert_with(|| target.clone());
        }

        let mut lookups = Lookups { lists_by_name: targets.len() > FEW_OBJECTS, ..Lookups::default() };
        for (id, target) in targets.into_iter().filter(|(id, _)| !pass.tenancy.is_terminating(&id.key)) {
            let holder = holders.remove(&target).map(Ok).or_else(|| lookups.holder(pass, &target).transpose());
            if let Some(holder) = holder {
                let found = holder.and_then(|holder| {
                    let claim = lookups.claim(pass, &id, &holder, survey.listed.get(&id))?;
                    Ok((holder, claim))
                });
                survey.sightings.insert(id, Sighting { target, found });
            }
        }
        survey
    }

    /// Fills `listed`, and adds its objects to the targets. An entry whose kind is gone has no object.
    fn read_status(&mut self, pass: &Pass, targets: &mut BTreeMap<ObjectId, ObjectRef>, report: &mut Report) {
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
                Err(error) => report.keep(entry, error.clone().into()),
            }
        }
    }

    /// Adds the other kinds that may have replicas. The allowed ones are searched even if all records were lost.
    fn add_kinds(
        &mut self,
        pass: &Pass,
        targets: &BTreeMap<ObjectId, ObjectRef>,
        kinds: &mut BTreeSet<Kind>,
        report: &mut Report,
    ) {
        let allowed = pass.settings.allowed_kinds.patterns().filter(|pattern| !pattern.is_any());
        let mut further: Vec<_> = allowed
            .flat_map(|pattern| preferred(pass.cluster, pattern.group, pattern.kind).unwrap_or_default())
            .collect();
        for kind in &pass.ledger.kinds {
            match preferred(pass.cluster, Some(&kind.group), &kind.kind) {
                Ok(served) => further.extend(served),
                Err(error) => self.miss(pass, kind.clone(), error, report),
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

    fn miss(&mut self, pass: &Pass, kind: GroupKind, error: ReadError, report: &mut Report) {
        let message = format!("replicas of kind {} cannot be listed, so none is pruned: {error}", kind.kind);
        match error {
            ReadError::NoSuchKind(_) => return,
            // With no account, nobody is left who could be given the right.
            ReadError::Denied(_) if pass.account.is_none() => report.warn(Problem::new("ReplicasLeft", message)),
            _ => report.fail(Problem::new("ReadFailed", message)),
        }
        self.unsearched.insert(kind);
    }

    /// What has to be on record before any write of this pass.
    pub fn ledger(&self, pass: &Pass, desired: &Desired) -> Ledger {
        let mut ledger = Ledger { kinds: self.unsearched.clone(), ..Ledger::default() };
        ledger.kinds.extend(desired.wanted.keys().map(|id| id.kind.clone()));
        for (id, sighting) in &self.sightings {
            if let Ok((_, Claim::Ours { .. } | Claim::Inherited { .. })) | Err(_) = sighting.found {
                ledger.kinds.insert(id.kind.clone());
            }
            let Ok((holder, claim)) = &sighting.found else { continue };
            if *claim == (Claim::Ours { adopted: false }) && pass.shape != Shape::Ours {
                ledger.add_uid(&holder.uid);
            }
            let is_a_replica = holder.bears_capsules_stamp() || holder.stamped_owner().is_some();
            if desired.wanted.contains_key(id) && is_a_replica && !holder.bears_stamp_of(&pass.owner) {
                ledger.awaits.insert(id.digest());
            }
        }
        ledger
    }
}

/// A watch that lags may not show a replica whose create went unanswered. So the server itself is asked before a
/// kind leaves the ledger, or the finalizer goes: nothing would lead to that replica afterwards.
fn labelled_for_certain(pass: &Pass, desired: &Desired, kind: &Kind) -> Result<Vec<Holder>, ReadError> {
    let (watched, group_kind) = (labelled(pass, kind, |query| query)?, GroupKind::of(kind));
    let is_last_look = pass.ledger.kinds.contains(&group_kind)
        && (pass.resource.metadata.is_deleting()
            || (watched.is_empty() && desired.wanted.keys().all(|id| id.kind != group_kind)));
    if is_last_look { labelled(pass, kind, |query| query.live()) } else { Ok(watched) }
}

fn labelled(pass: &Pass, kind: &Kind, refine: fn(Query) -> Query) -> Result<Vec<Holder>, ReadError> {
    let ours = Selector::equals(stamps::OWNER, &pass.owner.digest);
    let list = |query: Query| Holder::list(refine(query).matching(&ours));
    match pass.inspect(kind, list) {
        Err(ReadError::Denied(_)) if pass.account.is_some() => {}
        answer => return answer,
    }
    let mut found = Vec::new();
    for namespace in pass.tenancy.namespaces() {
        match list(pass.cluster.query(kind).as_account(pass.account.clone()).in_namespace(namespace)) {
            // A replica there is in the status, and is reported when it is looked up by name.
            Err(ReadError::Denied(_)) => {}
            answer => found.extend(answer?),
        }
    }
    Ok(found)
}

/// The preferred version in each group that has this kind.
pub fn preferred(cluster: &Cluster, group: Option<&str>, kind: &str) -> Result<Vec<ServedKind>, ReadError> {
    let mut groups = BTreeSet::new();
    let mut served = cluster.discover(group, kind)?;
    served.retain(|served| groups.insert(served.kind.group().to_owned()));
    Ok(served)
}

impl Lookups {
    fn holder(&mut self, pass: &Pass, ObjectRef { kind, key }: &ObjectRef) -> Result<Option<Holder>, ReadError> {
        let is_widespread = pass.tenancy.namespaces().nth(FEW_NAMESPACES).is_some();
        // An account would need an access review for each object.
        let lists_by_name = self.lists_by_name || !pass.settings.host_handles(&GroupKind::of(kind));
        if is_widespread && !lists_by_name && self.watched_names.insert((kind.clone(), key.name.clone())) {
            // This finds nothing, but holds the watch. If it fails, the lookup below starts a narrower one.
            pass.inspect(kind, |query| Holder::list(query.named(&key.name).where_field("metadata.name", ""))).ok();
        }
        if is_widespread && lists_by_name {
            let everywhere = self.by_name.entry((kind.clone(), key.name.clone())).or_insert_with(|| {
                let holders = pass.inspect(kind, |query| Holder::list(query.named(&key.name)))?;
                Ok(holders.into_iter().map(|holder| (holder.key(), holder)).collect())
            });
            match everywhere {
                Ok(holders) => return Ok(holders.remove(key)),
                Err(ReadError::Denied(_)) => {}
                Err(error) => return Err(error.clone()),
            }
        }
        Ok(pass.inspect(kind, |query| Holder::list(query.at(key)))?.pop())
    }

    /// The holder's own claim, checked against the other resources.
    fn claim(
        &mut self,
        pass: &Pass,
        id: &ObjectId,
        holder: &Holder,
        listed: Option<&Entry>,
    ) -> Result<Claim, ReadError> {
        match holder.claim(pass, listed) {
            Claim::Taken(other) if !self.exists(pass, &other)? => Ok(Claim::Foreign),
            claim @ (Claim::Inherited { .. } | Claim::Foreign)
                if !pass.owner.is_global() && holder.bears_capsules_stamp() && !holder.is_offered() =>
            {
                let claims = match &mut self.listed_globally {
                    Some(claims) => claims,
                    unread => unread.insert(takeover::GlobalClaims::read(pass)?),
                };
                Ok(claims.owner_of(id).map_or(claim, Claim::Taken))
            }
            claim => Ok(claim),
        }
    }

    fn exists(&mut self, pass: &Pass, owner: &Owner) -> Result<bool, ReadError> {
        if let Some(exists) = self.owners.get(&owner.key) {
            return Ok(*exists);
        }
        let query = pass.cluster.query(&owner.reference().kind).at(&owner.key).project(["metadata.name"]);
        let exists = match query.get::<Value>() {
            Err(ReadError::Invalid(_) | ReadError::NoSuchKind(_)) => false,
            answer => answer?.is_some(),
        };
        self.owners.insert(owner.key.clone(), exists);
        Ok(exists)
    }
}
