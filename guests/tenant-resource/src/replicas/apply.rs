//! Writing the wanted objects.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;
use kubewright_sdk::{FailedWrite, WriteId};
use serde::de::IgnoredAny;

use super::holder::{Claim, Holder};
use super::{Chain, Survey, takeover};
use crate::gather::{Desired, Origin, Wanted, remove_marks};
use crate::identity::ObjectId;
use crate::pass::Pass;
use crate::report::{Item, Problem, Report, State, explain_failure};
use crate::stamps;

/// Plans every wanted object, after `recorded`. The objects move into the plan.
pub fn apply(
    pass: &Pass,
    survey: &Survey,
    desired: &mut Desired,
    recorded: WriteId,
    plan: &mut Plan,
    report: &mut Report,
) {
    for (id, wanted) in &mut desired.wanted {
        let mut item = Item::new(wanted.target.clone(), survey.listed.get(id));
        item.tenant = wanted.tenant.clone().unwrap_or_else(|| "None".into());
        item.origin = wanted.origin.in_status(wanted.section);

        let mut chain = Chain::new(pass, plan);
        chain.writes.push(recorded);
        let found = survey.sightings.get(id).map(|sighting| sighting.found.as_ref()).transpose();
        let planned = found
            .map_err(|error| error.clone().into())
            .and_then(|found| plan_one(id, wanted, found, &mut item, &mut chain));
        item.state = planned.unwrap_or_else(State::Failed);
        item.writes = chain.writes.split_off(1);

        // A raw item is in the spec for all to read, so the server may quote it.
        let is_public = matches!(wanted.origin, Origin::Raw(_)) && !id.kind.is_core("Secret");
        item.last_failure = pass.failed_writes.get(id).map(|failed| explain_failure(failed, is_public));
        report.add(item);
    }
}

fn plan_one(
    id: &ObjectId,
    wanted: &mut Wanted,
    found: Option<&(Holder, Claim)>,
    item: &mut Item,
    chain: &mut Chain,
) -> Result<State, Problem> {
    let (pass, target) = (chain.pass, wanted.target.clone());
    item.observe(found.and_then(|(holder, claim)| match claim {
        Claim::Ours { adopted } | Claim::Inherited { adopted } => Some((holder.uid.as_str(), *adopted)),
        _ => None,
    }));
    let Some((holder, claim)) = found else {
        chain.then(stamped_apply(pass, wanted, false));
        return Ok(State::Applied { adopted: false });
    };
    let adopted = match claim {
        Claim::Ours { adopted } | Claim::Inherited { adopted } => *adopted,
        Claim::Offered => false,
        Claim::Foreign if pass.spec().settings.adopt => true,
        Claim::Foreign => {
            return Err(Problem::new(
                "Conflict",
                "it already exists and is not this resource's; settings.adopt allows writing to it",
            ));
        }
        Claim::Taken(other) => return Err(Problem::new("Conflict", format!("it already belongs to {other}"))),
    };
    if holder.deletion_timestamp.is_some() {
        return Ok(State::Waiting("it is being deleted, and is written again once it is gone"));
    }
    if !adopted
        && wants_recreating(pass, wanted)
        && pass.failed_writes.get(id).is_some_and(|failed| is_immutable(failed))
    {
        chain.then(Write::delete(&target).require_uid(&holder.uid));
        return Ok(State::Waiting("it is being recreated"));
    }

    let mut leftovers = if adopted { json!({}) } else { foreign_keys(pass, id, wanted, holder)? };
    if holder.is_offered() {
        leftovers["metadata"]["annotations"][stamps::OFFERED_UNTIL] = Value::Null;
    }
    if matches!(claim, Claim::Inherited { .. } | Claim::Offered) {
        chain.then(takeover::inherit_fields(pass, &target, holder, adopted)?);
    }
    chain.then(stamped_apply(pass, wanted, adopted).require_uid(&holder.uid));
    if leftovers != json!({}) {
        chain.then(Write::merge_patch(&target, leftovers));
    }
    Ok(State::Applied { adopted })
}

/// What we created is ours to repair, so only an adopted object can have a conflict of fields.
fn stamped_apply(pass: &Pass, wanted: &mut Wanted, adopted: bool) -> Write {
    let mut object = wanted.object.take();
    remove_marks(&mut object, |key, _| {
        (key.starts_with(stamps::PREFIX) && key != stamps::RECREATE)
            || [stamps::SECTION, stamps::CREATED_BY].contains(&key)
    });
    // The garbage collector would delete the object along with such an owner, or at once if there is none.
    if adopted && let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("ownerReferences");
    }
    let mut stamp = |field: &str, key: &str, value: &str| object["metadata"][field][key] = value.into();
    stamp("labels", stamps::OWNER, &pass.owner.digest);
    stamp("labels", stamps::MANAGED_BY, stamps::REPLICATIONS);
    stamp("annotations", stamps::OWNER, &pass.owner.to_string());
    stamp("annotations", stamps::ORIGIN, wanted.origin.stamp());
    if !pass.spec().pruning_on_delete {
        stamp("annotations", stamps::KEEP, "true");
    }
    if adopted {
        stamp("annotations", stamps::ADOPTED, "true");
    } else {
        stamp("labels", stamps::CREATED_BY, stamps::REPLICATIONS);
        stamp("labels", stamps::SECTION, &wanted.section.to_string());
        if let Some(tenant) = &wanted.tenant {
            stamp("labels", stamps::TENANT, tenant);
            stamp("annotations", stamps::TENANT, tenant);
        }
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

/// A merge patch that removes the keys that others added to a ConfigMap or Secret, which an apply leaves alone.
/// One that is wanted with no data at all is there for someone else to fill, as with a CA bundle.
fn foreign_keys(pass: &Pass, id: &ObjectId, wanted: &Wanted, holder: &Holder) -> Result<Value, ReadError> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Keys {
        data: BTreeMap<String, IgnoredAny>,
        binary_data: BTreeMap<String, IgnoredAny>,
    }

    let mut patch = json!({});
    let maps = ["data", "stringData", "binaryData"].map(|field| wanted.object[field].as_object());
    let has_data = maps.iter().flatten().any(|map| !map.is_empty());
    let holds_keys = id.kind.is_core("ConfigMap") || id.kind.is_core("Secret");
    if holds_keys && has_data && holder.has_manager_besides(&pass.owner.manager(false)) {
        let live: Keys = pass.inspect(&wanted.target.kind, |query| query.at(&id.key).get())?.unwrap_or_default();
        for (field, keys) in [("data", live.data), ("binaryData", live.binary_data)] {
            for key in keys.into_keys().filter(|key| !maps.iter().flatten().any(|map| map.contains_key(key))) {
                patch[field][key] = Value::Null;
            }
        }
    }
    Ok(patch)
}
