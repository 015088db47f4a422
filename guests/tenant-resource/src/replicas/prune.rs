//! Letting go of the replicas that are no longer wanted.

use std::collections::BTreeMap;

use kubewright_sdk::WriteId;
use kubewright_sdk::prelude::*;

use super::holder::{Claim, Holder};
use super::survey::Sighting;
use super::{Chain, Survey, takeover};
use crate::api::spec::Scope;
use crate::gather::{self, Desired};
use crate::identity::ObjectId;
use crate::ledger::Awaited;
use crate::pass::Pass;
use crate::report::{Item, Problem, Report, State, explain_failure};
use crate::stamps;

/// How long a replica that another resource wants outlives its owner's interest in it.
const OFFER_PERIOD: Duration = Duration::from_secs(30);

/// What becomes of a replica that is not wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Unwanted {
    /// A created object is deleted; from an adopted one, our fields are withdrawn.
    Remove,
    /// It stays, and is no longer ours.
    Release,
    /// It is released, unless its namespace has left the tenant.
    ReleaseWithinTenant,
}

struct Pruner<'a> {
    pass: &'a Pass<'a>,
    desired: &'a Desired,
    unwanted: Unwanted,
    /// Read only if there is something to delete, so that a settled resource does not wake for its neighbours.
    awaited: Option<Awaited>,
    /// The applies in each namespace, which a delete there follows.
    applies: BTreeMap<Option<String>, Vec<WriteId>>,
}

pub fn prune(
    pass: &Pass,
    survey: &Survey,
    desired: &Desired,
    unwanted: Unwanted,
    plan: &mut Plan,
    report: &mut Report,
) {
    let mut pruner = Pruner { pass, desired, unwanted, awaited: None, applies: BTreeMap::new() };
    for (id, write) in plan.write_ids().zip(&plan.writes) {
        pruner.applies.entry(write.target.key.namespace.clone()).or_default().push(id);
    }
    for (id, Sighting { target, found }) in survey.sightings.iter().filter(|(id, _)| !desired.wanted.contains_key(id)) {
        let listed = survey.listed.get(id);
        let mut item = Item::new(target.clone(), listed);
        match found {
            Ok((holder, claim @ (Claim::Ours { adopted } | Claim::Inherited { adopted }))) => {
                // Capsule v0.12 stamps and lists a source when its namespace is also a target.
                let is_stamped = holder.bears_stamp_of(&pass.owner)
                    || (listed.is_some()
                        && holder.bears_capsules_stamp()
                        && !gather::selects(pass, id, &holder.labels));
                if !is_stamped || holder.deletion_timestamp.is_some() {
                    continue;
                }
                item.observe(Some((&holder.uid, *adopted)));
                let mut chain = Chain::new(pass, plan);
                item.state = pruner.plan_one(id, target, holder, claim, &mut chain).unwrap_or_else(State::Failed);
                item.writes = chain.writes;
                item.last_failure = pass.failed_writes.get(id).map(|failed| explain_failure(failed, false));
            }
            Ok(_) | Err(ReadError::NoSuchKind(_) | ReadError::Invalid(_)) => continue,
            Err(error @ ReadError::Denied(_)) if pass.account.is_none() && pass.resource.metadata.is_deleting() => {
                item.state = State::Abandoned(Problem::new("ReplicasLeft", format!("it is left behind: {error}")));
            }
            Err(error) => item.state = State::Failed(error.clone().into()),
        }
        report.add(item);
    }
}

/// A merge patch after which an object is no longer ours.
pub fn unstamping() -> Value {
    json!({"metadata": {
        "labels": {stamps::OWNER: null, stamps::MANAGED_BY: null},
        "annotations": {
            stamps::OWNER: null, stamps::ORIGIN: null, stamps::ADOPTED: null, stamps::KEEP: null,
            stamps::OFFERED_UNTIL: null,
        },
    }})
}

/// The patch that offers a replica to another resource, and the end of that offer, unless it has run out.
pub fn offer(target: &ObjectRef, offered_until: Option<&str>, now: Timestamp) -> Option<(Write, Timestamp)> {
    let latest = (now + OFFER_PERIOD).whole_seconds();
    let deadline = offered_until.and_then(|text| text.parse().ok()).unwrap_or(latest).min(latest);
    let patch = json!({"metadata": {"annotations": {stamps::OFFERED_UNTIL: deadline}}});
    (now < deadline).then(|| (Write::merge_patch(target, patch), deadline))
}

impl Pruner<'_> {
    fn plan_one(
        &mut self,
        id: &ObjectId,
        target: &ObjectRef,
        holder: &Holder,
        claim: &Claim,
        chain: &mut Chain,
    ) -> Result<State, Problem> {
        let pass = self.pass;
        if self.desired.is_held(id, holder.annotation(stamps::ORIGIN)) {
            return Ok(State::Held);
        }
        if !holder.bears_stamp_of(&pass.owner) && !pass.may_use(&id.kind) {
            let message = "Capsule wrote it, and it is left behind: its kind is not allowed without a service account";
            return Ok(State::Abandoned(Problem::new("ReplicasLeft", message)));
        }
        let has_left = id.key.namespace.as_ref().is_some_and(|namespace| !pass.tenancy.has_member(namespace));
        let keep = match self.unwanted {
            Unwanted::Remove => false,
            Unwanted::Release => true,
            Unwanted::ReleaseWithinTenant => !has_left || pass.resource.spec.scope != Scope::Namespace,
        };
        let adopted = matches!(claim, Claim::Ours { adopted: true } | Claim::Inherited { adopted: true });
        if !keep && !adopted {
            return self.delete_or_offer(id, target, holder, chain);
        }

        let other_owners = takeover::other_owners(pass, target)?;
        // Fields that we forced may be ones that the object cannot do without. Then they stay.
        let is_needed = pass.failed_writes.get(id).is_some_and(|failed| failed.code == 422);
        if !keep && !is_needed {
            if matches!(claim, Claim::Inherited { .. }) {
                chain.then(takeover::inherit_fields(pass, target, holder, true)?);
            }
            chain
                .then(Write::apply(target, json!({})).field_manager(pass.owner.manager(true)).require_uid(&holder.uid));
        }
        let mut release = unstamping();
        if keep {
            release["metadata"]["ownerReferences"] = other_owners;
        }
        chain.then(Write::merge_patch(target, release).require_uid(&holder.uid));
        Ok(State::Removed)
    }

    /// An object that another resource wants is offered, and that one takes it in place. Since the taker has to be
    /// able to write it, merely asking keeps nothing alive past the deadline.
    fn delete_or_offer(
        &mut self,
        id: &ObjectId,
        target: &ObjectRef,
        holder: &Holder,
        chain: &mut Chain,
    ) -> Result<State, Problem> {
        let pass = self.pass;
        let awaited = match &mut self.awaited {
            Some(awaited) => awaited,
            unread => unread.insert(Awaited::read(pass)?),
        };
        if awaited.contains(id)
            && let Some((write, deadline)) = offer(target, holder.annotation(stamps::OFFERED_UNTIL), pass.now)
        {
            chain.then(write);
            chain.plan.requeue_at(deadline);
            return Ok(State::Waiting("it is being handed over to another resource"));
        }
        let applies = self.applies.get(&id.key.namespace).into_iter().flatten().copied();
        chain.then(Write::delete(target).require_uid(&holder.uid).after_end(applies));
        Ok(State::Removed)
    }
}
