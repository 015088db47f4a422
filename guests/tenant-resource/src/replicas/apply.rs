//! Writing the wanted objects.

use kubewright_sdk::prelude::*;
use kubewright_sdk::{FailedWrite, WriteId};

use super::claim::{Case, Claim};
use super::draft::{Applies, Attempt, Chain, Draft};
use super::holder::Holder;
use super::refusal::{explain_escalation, explain_failure};
use super::surplus::{Removal, Surplus};
use super::survey::Survey;
use super::takeover;
use super::verdict::judge_recreation;
use crate::api::status::NO_TENANT;
use crate::gather::{Desired, Origin, Wanted, overlay, remove_marks};
use crate::identity::ObjectId;
use crate::outcome::{Item, State};
use crate::pass::Pass;
use crate::problem::Problem;
use crate::record::Record;
use crate::stamps;

/// The labels by which Capsule's webhook and pruning know its replicas.
const CAPSULES_LABELS: [&str; 3] = [stamps::SECTION, stamps::CREATED_BY, stamps::MANAGED_BY];

/// Plans every wanted object, after `recorded`. The objects move into the plan.
pub fn apply(pass: &Pass, survey: &Survey, desired: &mut Desired, recorded: WriteId, draft: &mut Draft) -> Applies {
    let (mut applies, mut surplus) = (Applies::new(), Surplus::default());
    let mut all = std::mem::take(&mut desired.wanted);
    for (id, wanted) in &mut all {
        let listed = survey.listed.get(id);
        let mut item = Item::new(wanted.target.clone(), listed, State::Applied { adopted: false });
        item.tenant = wanted.tenant.clone().unwrap_or_else(|| NO_TENANT.into());
        item.origin = wanted.origin.in_status(wanted.section);
        item.last_failure = pass.failed_writes.get(id).map(|failed| explain(pass, id, wanted, failed));

        let mut chain = Chain::new(pass, &mut draft.plan, Some(recorded));
        let mut is_on_record = false;
        match survey.sightings.get(id).map(|sighting| (&sighting.target, &sighting.found)) {
            None => {
                item.observe(None);
                chain.then(stamped_apply(pass, wanted, false, None));
            }
            Some((_, Err(error))) => item.state = State::Failed(error.clone().into()),
            Some((target, Ok((holder, claim)))) => {
                item.observe(claim.proven().map(|adopted| (holder.uid.as_str(), adopted)));
                is_on_record = matches!(claim, Claim::Ours { .. });
                let case = Case { id, target, holder, listed, is_wanted: true };
                let planned = update(&case, claim, wanted, desired, &mut surplus, &mut draft.record, &mut chain);
                item.state = planned.unwrap_or_else(State::Failed);
            }
        }
        item.writes = chain.writes;

        let is_applied = matches!(item.state, State::Applied { .. });
        if !is_on_record && matches!(item.state, State::Applied { adopted: false }) {
            draft.record.add_pending(id);
        }
        applies.entry(wanted.round.clone()).or_default().push(Attempt {
            is_copy: wanted.origin.is_copy(),
            write: item.writes.last().copied().filter(|_| is_applied),
            failed_last_time: item.last_failure.is_some(),
        });
        draft.outcome.add(item);
    }
    desired.wanted = all;
    applies
}

fn explain(pass: &Pass, id: &ObjectId, wanted: &Wanted, failed: &FailedWrite) -> Problem {
    // A raw item is in the spec for all to read, so the server may quote it.
    let is_public = matches!(wanted.origin, Origin::Raw(_)) && !wanted.is_merged && !id.kind.is_core("Secret");
    let escalation = explain_escalation(failed, &wanted.object).filter(|_| pass.account.is_none());
    escalation.unwrap_or_else(|| explain_failure(failed, is_public))
}

/// For a wanted object whose name is taken.
fn update(
    case: &Case,
    claim: &Claim,
    wanted: &mut Wanted,
    desired: &Desired,
    surplus: &mut Surplus,
    record: &mut Record,
    chain: &mut Chain,
) -> Result<State, Problem> {
    let (pass, &Case { id, target, holder, .. }) = (chain.pass, case);
    let adopted = match claim {
        Claim::Ours { adopted } | Claim::Inherited { adopted } => *adopted,
        Claim::Stray | Claim::Vacant => false,
        Claim::Foreign if pass.spec().settings.adopt => true,
        Claim::Foreign => {
            let message = "it already exists and is not this resource's; settings.adopt allows writing to it";
            return Err(Problem::new("Conflict", message));
        }
        Claim::Taken(other) => return Err(Problem::new("Conflict", format!("it already belongs to {other}"))),
    };
    if holder.deletion_timestamp.is_some() {
        return Ok(State::Waiting("it is being deleted, and is written again once it is gone"));
    }
    // Writing it now would prune the fields of the item that fails.
    let was_merged =
        holder.annotation(stamps::ORIGIN) == Some(stamps::MERGED) || holder.capsule_managers_of(&pass.owner) > 1;
    let is_a_replica = claim.proven().is_some() || *claim == Claim::Stray;
    if was_merged && is_a_replica && desired.holds_on(id).any(|hold| hold.unreported.is_none()) {
        return Ok(State::Kept("several items fill it, and it is left as it is while an item fails"));
    }
    if is_a_replica && desired.may_regain_part(id, wanted, holder.annotation(stamps::PARTS)) {
        let since = pass.record.delay_start(id, pass.now);
        // Also once the delay has run out, so that it does not start again if the write fails.
        record.add_vanished(id, since);
        if pass.now < since + pass.settings.prune_delay {
            chain.plan.requeue_at(since + pass.settings.prune_delay);
            return Ok(State::Waiting("one of its sources has vanished, and it is left as it is for pruneDelay"));
        }
    }
    if wants_recreating(pass, wanted)
        && pass.failed_writes.get(id).is_some_and(|failed| is_immutable(failed))
        && let Some(warrant) = judge_recreation(pass, case, claim)?
    {
        warrant.execute(Vec::new(), chain);
        return Ok(State::Waiting("it is being recreated"));
    }

    let Removal { patch: mut leftovers, spared } =
        if adopted { Removal { patch: json!({}), spared: None } } else { surplus.removal(pass, wanted, holder)? };
    remove_old_marks(pass, wanted, holder, &mut leftovers);
    let handover = match claim {
        Claim::Inherited { .. } | Claim::Vacant => Some(takeover::inherit_fields(pass, target, holder, adopted)?),
        Claim::Foreign | Claim::Stray if holder.capsule_managers_of(&pass.owner) > 0 => {
            Some(takeover::inherit_fields(pass, target, holder, adopted)?)
        }
        Claim::Ours { .. } if holder.has_manager(&pass.owner.manager(adopted)) => None,
        Claim::Ours { .. } | Claim::Stray => takeover::disown_restorer(pass, target, adopted)?,
        Claim::Foreign | Claim::Taken(_) => None,
    };
    let apply = stamped_apply(pass, wanted, adopted, spared).require_uid(&holder.uid);
    let removal = (leftovers != json!({})).then(|| Write::merge_patch(target, leftovers));
    for write in handover.into_iter().chain([apply]).chain(removal) {
        chain.then(write);
    }
    Ok(State::Applied { adopted })
}

/// Adds to a merge patch the marks that another manager holds, and that no longer apply.
fn remove_old_marks(pass: &Pass, wanted: &Wanted, holder: &Holder, patch: &mut Value) {
    let mut labels = vec![stamps::RELEASED];
    if !pass.owner.kind.is_capsules() && holder.bears_capsules_stamp() {
        labels.extend(CAPSULES_LABELS);
        labels.extend(wanted.object["metadata"]["labels"].get(stamps::TENANT).is_none().then_some(stamps::TENANT));
        // On a Namespace that label says whose it is.
        labels.retain(|key| *key != stamps::TENANT || holder.namespace.is_some());
    }
    for key in labels.into_iter().filter(|key| holder.label(key).is_some()) {
        overlay(patch, json!({"metadata": {"labels": {key: null}}}));
    }
    if holder.is_offered() {
        overlay(patch, json!({"metadata": {"annotations": {stamps::OFFERED_UNTIL: null}}}));
    }
}

/// What we created is ours to repair, so only an adopted object can have a conflict of fields.
fn stamped_apply(pass: &Pass, wanted: &mut Wanted, adopted: bool, spared: Option<String>) -> Write {
    let mut object = wanted.object.take();
    remove_marks(&mut object, |key, _| {
        (key.starts_with(stamps::PREFIX) && ![stamps::RECREATE, stamps::PRUNE].contains(&key))
            || CAPSULES_LABELS.contains(&key)
    });
    // The garbage collector would delete someone else's object along with that owner.
    if adopted && let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("ownerReferences");
    }
    let (mut labels, mut annotations) = (Vec::new(), Vec::new());
    let mut label = |key, value: &str| labels.push((key, Value::from(value)));
    let mut annotate = |key, value: &str| annotations.push((key, Value::from(value)));
    label(stamps::OWNER, &pass.owner.digest);
    annotate(stamps::OWNER, &pass.owner.to_string());
    annotate(stamps::ORIGIN, if wanted.is_merged { stamps::MERGED } else { wanted.origin.stamp() });
    if wanted.is_merged {
        annotate(stamps::PARTS, &json!(wanted.parts).to_string());
    }
    if !pass.spec().pruning_on_delete {
        annotate(stamps::KEEP, "true");
    }
    if adopted {
        annotate(stamps::ADOPTED, "true");
    }
    if let Some(spared) = spared {
        annotate(stamps::SPARED, &spared);
    }
    if !pass.owner.kind.is_capsules() {
        annotate(stamps::FOR_TENANT, wanted.tenant.as_deref().unwrap_or(NO_TENANT));
    } else {
        label(stamps::MANAGED_BY, stamps::REPLICATIONS);
    }
    if pass.owner.kind.is_capsules() && !adopted {
        label(stamps::CREATED_BY, stamps::REPLICATIONS);
        label(stamps::SECTION, &wanted.section.to_string());
        if let Some(tenant) = &wanted.tenant {
            label(stamps::TENANT, tenant);
            annotate(stamps::TENANT, tenant);
        }
    }
    for (field, marks) in [("labels", labels), ("annotations", annotations)] {
        let map = &mut object["metadata"][field];
        marks.into_iter().for_each(|(key, value)| map[key] = value);
    }
    let write = Write::apply(&wanted.target, object).field_manager(pass.owner.manager(adopted));
    if adopted && !pass.spec().settings.force { write } else { write.force() }
}

fn wants_recreating(pass: &Pass, wanted: &Wanted) -> bool {
    pass.resource.metadata.annotation(stamps::RECREATE) == Some("true")
        || wanted.object["metadata"]["annotations"][stamps::RECREATE] == "true"
}

fn is_immutable(failed: &FailedWrite) -> bool {
    failed.code == 422 && ["immutable", "cannot change roleRef"].iter().any(|sign| failed.message.contains(sign))
}
