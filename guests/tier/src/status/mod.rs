//! Looks after one Tier: its finalizer, its PriorityClass and its status.

mod conditions;
mod summary;

use kubewright_sdk::prelude::*;

use self::summary::Summary;
use crate::Settings;
use crate::capacity::Assessment;
use crate::kinds::TIER;
use crate::marks::FINALIZER;
use crate::priority_class::{self, Provision};
use crate::report::{Reason, lasting};
use crate::tier::{Status, Tier};

pub const RECONCILER: &str = "tiers";

/// The fields of a Tier that this reconciler writes.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    metadata: Finalizers,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Finalizers {
    finalizers: Vec<String>,
}

pub fn reconcile(request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
    let mut plan = Plan::new();
    let Some(tier) = Tier::named(&request.subject.name, cluster)? else { return Ok(plan) };
    let written: Option<Written> = cluster.query(&TIER).at(&request.subject).ignoring_own_writes().get()?;
    let Some(written) = written else { return Ok(plan) };
    if tier.is_in_force() {
        maintain(&tier, written, request, cluster, &mut plan)?;
    } else if written.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER) {
        release(&tier, written, request, cluster, &mut plan)?;
    }
    Ok(plan)
}

fn maintain(
    tier: &Tier,
    written: Written,
    request: &Request<Settings>,
    cluster: &Cluster,
    plan: &mut Plan,
) -> Result<()> {
    plan.writes.extend(Write::add_finalizer(TIER.at(&request.subject), &written.metadata.finalizers, FINALIZER));
    let class = lasting(priority_class::ensure(tier, cluster, plan))?;
    let Some(mut summary) = Summary::of(tier, cluster)?.filter(|summary| !summary.incomplete) else { return Ok(()) };

    let failed: Vec<_> = request.failed_writes.iter().filter(|write| write.subresource.is_none()).collect();
    for write in &failed {
        summary.fail(&write.target.kind.kind, &write.target.key, &write.reason);
    }
    if let Err(value) = tier.min_available() {
        summary.find(Reason::InvalidMinAvailable, format!("it is {:.64}", json!(value).to_string()));
    }
    match class {
        Ok(Provision::Exists) => summary.outdated |= summary.awaits_class,
        Ok(Provision::Creating) => summary.outdated |= failed.is_empty(),
        Ok(Provision::Invalid(cause)) => summary.find(Reason::InvalidPriorityClass, cause),
        Err(cause) => summary.fail("PriorityClass", &Key::cluster(&tier.spec.priority_class_name), &cause),
    }

    // `observedGeneration` moves only once the generation has reached every workload, so that people can wait for it.
    let before = written.status.unwrap_or_default();
    if summary.outdated && before.observed_generation != Some(tier.metadata.generation) {
        return Ok(());
    }
    write_status(tier, &summary, before, request, cluster, plan)
}

/// The Tier is being deleted, or was handed to another module.
fn release(
    tier: &Tier,
    written: Written,
    request: &Request<Settings>,
    cluster: &Cluster,
    plan: &mut Plan,
) -> Result<()> {
    let Some(summary) = Summary::of(tier, cluster)? else { return Ok(()) };
    if summary.held || summary.incomplete {
        if summary.findings.contains_key(&Reason::WriteFailed) && !tier.is_handed_over() {
            write_status(tier, &summary, written.status.unwrap_or_default(), request, cluster, plan)?;
        }
        return Ok(());
    }
    let at = TIER.at(&request.subject);
    // A status that nobody updates would mislead. This removes only what no other module has written since.
    let cleared = (!tier.is_deleting()).then(|| plan.write(Write::status(&at, json!({}))));
    let unfinalize = Write::remove_finalizers(at, &written.metadata.finalizers, &[FINALIZER]);
    plan.writes.extend(unfinalize.map(|write| write.after_end(cleared)));
    Ok(())
}

fn write_status(
    tier: &Tier,
    summary: &Summary,
    before: Status,
    request: &Request<Settings>,
    cluster: &Cluster,
    plan: &mut Plan,
) -> Result<()> {
    let Some(capacity) = Assessment::read(tier, cluster)? else { return Ok(()) };
    let generation = tier.metadata.generation;
    let previous = before.conditions.unwrap_or_default();
    let mut conditions = Conditions::default();
    let mut events = Vec::new();
    for condition in conditions::evaluate(&summary.findings, capacity) {
        let old = previous.get(&condition.r#type);
        events.extend(conditions::events(old, &condition));
        conditions.0.extend(old.cloned());
        conditions.set(condition.observed(generation), request.now);
    }
    let status = Status {
        applied_workload_count: Some(summary.workloads),
        conditions: Some(conditions),
        observed_generation: Some(generation),
    };
    let written = plan.write(Write::status(TIER.at(&request.subject), json!(status)));
    plan.events.extend(events.into_iter().map(|event| event.after(written)));
    Ok(())
}
