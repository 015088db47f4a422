//! One call: decide whether to replicate, wait or clean up, and do it.

use kubewright_sdk::WriteId;
use kubewright_sdk::prelude::*;

use crate::api::kinds::ResourceKind;
use crate::api::resource::Resource;
use crate::gather::{self, Desired};
use crate::identity::Owner;
use crate::ledger::{LEDGER, Ledger};
use crate::outcome::Outcome;
use crate::pass::Pass;
use crate::problem::Problem;
use crate::record::{Coverage, RECORD, Record};
use crate::replicas::{self, Applies, Draft, Occasion, Survey};
use crate::settings::Settings;
use crate::tenancy::Tenancy;
use crate::{anchor, capsule, dependencies, report};

const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount");
/// Asks for a pass, and is removed by it.
const REQUESTED_AT: &str = "reconcile.projectcapsule.dev/requestedAt";
const SHORTEST_RESYNC: Duration = Duration::from_secs(1);

pub fn reconcile(kind: ResourceKind, request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
    let owner = Owner::new(kind, request.subject.clone());
    let resource = match Resource::read(cluster, kind, &owner.key) {
        Ok(Some(resource)) => resource,
        Ok(None) => return Ok(anchor::discard(cluster, &owner)),
        Err(ReadError::NoSuchKind(_)) => return Ok(Plan::new()),
        Err(error) => return Err(error.into()),
    };
    if kind.is_capsules() && capsule::sign(cluster).context("cannot tell whether Capsule is installed")?.is_some() {
        return Ok(Plan::new());
    }
    let mut pass = Pass::new(request, cluster, owner, resource)?;
    let tenancy = match &pass.owner.key.namespace {
        Some(home) => Tenancy::around(cluster, pass.settings.membership, home)?,
        None => Tenancy::selected(cluster, pass.settings.membership, &pass.resource.spec)?,
    };
    let no_tenant = tenancy.map(|tenancy| pass.tenancy = tenancy).err();
    if pass.resource.metadata.is_deleting() {
        Resource::follow(cluster, kind, &request.subject)?;
        return clean_up(pass);
    }

    let period = pass.spec().resync_period.parse::<Duration>();
    let obstacle = match &period {
        Err(error) => Some(Problem::new("InvalidSpec", format!("resyncPeriod: {error}"))),
        Ok(_) => no_tenant.or(missing_account(&pass)?).or(dependencies::obstacle(&pass)?),
    };
    let (mut plan, is_conclusive) =
        if obstacle.is_some() || pass.spec().cordoned { (pause(&pass, obstacle), false) } else { replicate(&pass) };
    if !is_conclusive {
        Resource::follow(cluster, kind, &request.subject)?;
    }
    if let Some(period) = period.ok().filter(|period| *period > Duration::ZERO) {
        plan.requeue_at(pass.now + period.max(SHORTEST_RESYNC));
    }
    Ok(plan)
}

/// The first is the one that we add. Capsule has one up to v0.12 and one after.
pub fn finalizers(kind: ResourceKind) -> &'static [&'static str] {
    if kind.is_capsules() {
        &["capsule.clastix.io/resources", "controller.projectcapsule.dev/finalize"]
    } else {
        &["replication.kubewright.dev/replicas"]
    }
}

fn has_finalizer(pass: &Pass) -> bool {
    finalizers(pass.owner.kind).iter().any(|finalizer| pass.resource.metadata.has_finalizer(finalizer))
}

/// Removing the finalizer says "keep the replicas", so it is not put back.
fn is_finalizer_removed(pass: &Pass) -> bool {
    !has_finalizer(pass) && pass.record.has_finalized(&pass.resource.metadata.uid)
}

fn missing_account(pass: &Pass) -> Result<Option<Problem>> {
    #[derive(Deserialize)]
    struct Present {
        #[serde(rename = "metadata")]
        _key: Key,
    }

    let Some(account) = &pass.account else { return Ok(None) };
    let key = Key::namespaced(&account.namespace, &account.name);
    match pass.cluster.get::<Present>(&SERVICE_ACCOUNT, &key) {
        Ok(Some(_)) => Ok(None),
        Ok(None) | Err(ReadError::Invalid(_)) => {
            Ok(Some(Problem::new("NoServiceAccount", format!("service account {key} does not exist"))))
        }
        Err(error) => Err(error.into()),
    }
}

/// The server goes through with a delete that began before the finalizer came. So that is a write of its own: the
/// record, which follows it and comes before every replica, then finds the resource gone.
fn add_finalizer(pass: &Pass, after: Option<WriteId>, plan: &mut Plan) -> Option<WriteId> {
    if has_finalizer(pass) || is_finalizer_removed(pass) {
        return None;
    }
    let (held, ours) = (&pass.resource.metadata.finalizers, finalizers(pass.owner.kind)[0]);
    let patch = Write::add_finalizer(pass.owner.reference(), held, ours)?;
    Some(plan.write(patch.after_end(after)))
}

/// What a resource records on itself before it writes any replica.
fn bookkeeping(pass: &Pass, ledger: Ledger, record: Record) -> Write {
    let metadata = &pass.resource.metadata;
    let annotations = json!({
        LEDGER: ledger.into_annotation(metadata.generation),
        RECORD: record.into_annotation(&metadata.uid),
        REQUESTED_AT: null,
    });
    Write::merge_patch(pass.owner.reference(), json!({"metadata": {"annotations": annotations}}))
}

/// The replicas do not depend on the anchor, so they go on without one.
fn plan_anchor(pass: &Pass, plan: &mut Plan) -> Result<Option<WriteId>, Problem> {
    match anchor::create(pass.cluster, &pass.owner, &pass.resource.metadata.uid) {
        Ok(write) => Ok(write.map(|write| plan.write(write))),
        Err(error) => {
            let message = format!("--cascade=orphan may not keep the replicas, for want of an anchor: {error}");
            Err(Problem::new("NoAnchor", message))
        }
    }
}

/// Leaves the replicas, and the list of them, as they are.
fn pause(pass: &Pass, obstacle: Option<Problem>) -> Plan {
    let mut plan = Plan::new();
    let anchored = plan_anchor(pass, &mut plan).unwrap_or_default();
    let ledger = Ledger { awaits: [].into(), ..pass.ledger.clone() };
    let finalized = add_finalizer(pass, anchored, &mut plan);
    plan.write(bookkeeping(pass, ledger, pass.record.carried_over()).after_end(anchored).after(finalized));
    report::paused(pass, obstacle, &mut plan);
    plan
}

/// Also tells whether a pass that read the new record and status would plan the same.
fn replicate(pass: &Pass) -> (Plan, bool) {
    let mut outcome = Outcome::default();
    outcome.failures.extend(pass.tenancy.doubts.iter().cloned());
    outcome.warnings.extend(pass.tenancy.impostors.iter().cloned());
    if is_finalizer_removed(pass) {
        let name = finalizers(pass.owner.kind)[0];
        let message = format!("the finalizer {name} was removed, so deleting this resource keeps its replicas");
        outcome.warn(Problem::new("FinalizerRemoved", message));
    }
    let mut desired = gather::gather(pass, &mut outcome);
    let survey = Survey::take(pass, &desired, &mut outcome);

    let mut draft = Draft { plan: Plan::new(), record: survey.record(pass), outcome };
    let anchored = plan_anchor(pass, &mut draft.plan).map_err(|problem| draft.outcome.warn(problem));
    let anchored = anchored.unwrap_or_default();
    let finalized = add_finalizer(pass, anchored, &mut draft.plan);
    // The record goes first, but is known only once all else is planned.
    let recorded = draft.plan.write(Write::merge_patch(pass.owner.reference(), json!({})));
    let applies = replicas::apply(pass, &survey, &mut desired, recorded, &mut draft);
    replicas::prune(pass, &survey, &desired, applies, Occasion::Unwanted, &mut draft);

    let Draft { mut plan, record, outcome } = draft;
    let ledger = survey.ledger(pass, &desired);
    let is_conclusive = pass.failed_writes.is_empty()
        && survey.is_just_as_wanted(&desired)
        && outcome.is_all_in_place()
        && ledger.kinds == pass.ledger.kinds
        && record.coverage == Coverage::Whole;
    plan.writes[recorded.0 as usize] = bookkeeping(pass, ledger, record).after_end(anchored).after(finalized);
    report::publish(pass, &outcome, &mut plan);
    (plan, is_conclusive)
}

/// Prunes or releases everything, and then lets the resource go.
fn clean_up(mut pass: Pass) -> Result<Plan> {
    let metadata = &pass.resource.metadata;
    let ours = finalizers(pass.owner.kind);
    let Some(finish) = Write::remove_finalizers(pass.owner.reference(), &metadata.finalizers, ours) else {
        return Ok(Plan::new());
    };
    let keep = !pass.spec().pruning_on_delete || anchor::says_keep(pass.cluster, &pass.owner, metadata)?;
    // An account goes with its namespace. What bears our stamp is then for the host to remove, as far as it may.
    if missing_account(&pass)?.is_some() {
        pass.account = None;
    }

    let (mut draft, nothing) = (Draft::default(), Desired::default());
    let survey = Survey::take(&pass, &nothing, &mut draft.outcome);
    replicas::prune(&pass, &survey, &nothing, Applies::default(), Occasion::ResourceDeleted { keep }, &mut draft);

    let Draft { mut plan, outcome, .. } = draft;
    let is_done = outcome.leaves_nothing();
    if is_done && pass.failed_writes.is_empty() {
        report::announce(&outcome, &mut plan);
    } else {
        report::publish(&pass, &outcome, &mut plan);
    }
    if is_done {
        plan.write(finish.after(outcome.writes()));
    }
    Ok(plan)
}
