//! One call: decide whether to replicate, wait or clean up, and do it.

use kubewright_sdk::prelude::*;

use crate::api::{Resource, TENANT};
use crate::dependencies;
use crate::gather::{self, Desired};
use crate::identity::Owner;
use crate::ledger::{FINALIZERS, Ledger};
use crate::pass::Pass;
use crate::replicas::{self, Survey, Unwanted};
use crate::report::{Problem, Report, Shape};
use crate::settings::{Membership, Settings};
use crate::tenancy::Tenancy;

const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount");
/// The finalizer of `kubectl delete --cascade=orphan`.
const ORPHAN: &str = "orphan";
const SHORTEST_RESYNC: Duration = Duration::from_secs(1);

pub fn reconcile(request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
    let Some(resource) = Resource::read(cluster, &request.subject)? else { return Ok(Plan::new()) };
    let shape = Shape::installed(cluster, &Owner::new(request.subject.clone()).reference().kind)?;
    let mut pass = Pass::new(request, cluster, resource, shape);
    let no_tenant = find_tenancy(&pass)?.map(|tenancy| pass.tenancy = tenancy).err();
    if pass.resource.metadata.is_deleting() {
        return clean_up(pass);
    }

    let period = pass.spec().resync_period.parse::<Duration>();
    let obstacle = match &period {
        Err(error) => Some(Problem::new("InvalidSpec", format!("resyncPeriod: {error}"))),
        Ok(_) => no_tenant.or(missing_account(&pass)?).or(dependencies::obstacle(&pass)?),
    };
    let mut plan = if obstacle.is_some() || pass.spec().cordoned { pause(&pass, obstacle) } else { replicate(&pass) };
    if let Some(period) = period.ok().filter(|period| *period > Duration::ZERO) {
        plan.requeue_at(pass.now + period.max(SHORTEST_RESYNC));
    }
    Ok(plan)
}

fn find_tenancy(pass: &Pass) -> Result<Result<Tenancy, Problem>> {
    let membership = pass.settings.membership;
    if pass.cluster.served(&TENANT)?.is_none() && (pass.owner.is_global() || membership == Membership::Status) {
        return Ok(Err(Problem::new("NoTenant", "the CRD tenants.capsule.clastix.io is not installed")));
    }
    if let Some(home) = &pass.owner.key.namespace {
        return Tenancy::around(pass.cluster, membership, home);
    }
    match pass.resource.spec.tenant_selector.clone().unwrap_or_default().compile() {
        Ok(selector) => Tenancy::selected(pass.cluster, membership, &selector).map(Ok),
        Err(error) => Ok(Err(Problem::new("InvalidSpec", format!("tenantSelector: {error}")))),
    }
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

/// Leaves the replicas, and the list of them, as they are.
fn pause(pass: &Pass, obstacle: Option<Problem>) -> Plan {
    let mut plan = Plan::new();
    plan.write(Ledger { awaits: [].into(), ..pass.ledger.clone() }.write(pass));
    Report::paused(pass, obstacle, &mut plan);
    plan
}

fn replicate(pass: &Pass) -> Plan {
    let mut report = Report::default();
    let mut desired = gather::gather(pass, &mut report);
    let survey = Survey::take(pass, &desired, &mut report);

    let mut plan = Plan::new();
    let recorded = plan.write(survey.ledger(pass, &desired).write(pass));
    replicas::apply(pass, &survey, &mut desired, recorded, &mut plan, &mut report);
    // Only from v0.13 does `pruningOnDelete` also bear on what a change of the spec leaves behind.
    let keep = pass.shape == Shape::Capsule14 && !pass.spec().pruning_on_delete;
    let unwanted = if keep { Unwanted::ReleaseWithinTenant } else { Unwanted::Remove };
    replicas::prune(pass, &survey, &desired, unwanted, &mut plan, &mut report);
    report.publish(pass, &mut plan);
    plan
}

/// Prunes everything, and then lets the resource go.
fn clean_up(mut pass: Pass) -> Result<Plan> {
    let mut plan = Plan::new();
    let finalizers = &pass.resource.metadata.finalizers;
    let Some(finish) = Write::remove_finalizers(pass.owner.reference(), finalizers, &FINALIZERS) else {
        return Ok(plan);
    };
    // An account goes with its namespace. What bears our stamp is then for the host to remove, as far as it may.
    if missing_account(&pass)?.is_some() {
        pass.account = None;
    }

    let (mut report, nothing) = (Report::default(), Desired::default());
    let survey = Survey::take(&pass, &nothing, &mut report);
    let prunes = pass.spec().pruning_on_delete && !pass.resource.metadata.has_finalizer(ORPHAN);
    let unwanted = if prunes { Unwanted::Remove } else { Unwanted::Release };
    replicas::prune(&pass, &survey, &nothing, unwanted, &mut plan, &mut report);

    let (is_done, writes) = (report.leaves_nothing(), report.writes());
    if is_done && pass.failed_writes.is_empty() {
        report.announce(&mut plan);
    } else {
        report.publish(&pass, &mut plan);
    }
    if is_done {
        plan.write(finish.after(writes));
    }
    Ok(plan)
}
