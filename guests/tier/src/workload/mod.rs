//! Applies a Tier to one workload, or takes it off again.

mod autoscalers;
mod budget;
mod census;
mod class;
mod drain;
mod formula;
mod object;
mod ordinals;
mod ownership;
mod pods;
mod replicas;
mod template;

use std::collections::BTreeSet;

use kubewright_sdk::prelude::*;
use kubewright_sdk::{Query, WriteId};

pub use self::census::Census;
pub use self::formula::Shedding;
use self::object::Workload;
pub use self::object::WorkloadKind;
use self::ordinals::Ordinals;
pub use self::pods::PodStatus;
use self::pods::Stamp;
use self::replicas::Scaling;
pub use self::template::PodSpec;
use crate::capacity::Demand;
use crate::nodes::{Gauge, NodeNames};
use crate::priority_class::PriorityClass;
use crate::report::{Reason, Report, lasting};
use crate::tier::Tier;
use crate::{Settings, marks, metrics};

/// How often the module repeats a change that someone else keeps undoing. It bounds a fight with a GitOps tool.
const PATIENCE: i32 = 3;

/// A merge patch of the workload, and the Events that tell of it.
#[derive(Default)]
struct Change {
    patch: Value,
    events: Vec<Event>,
}

/// The planning of one workload.
struct Pass<'a> {
    workload: &'a Workload,
    cluster: &'a Cluster,
    gauge: Gauge<'a>,
    /// Whether the workload's Tier is in force. If not, the pass undoes what an earlier one has applied.
    applies: bool,
    plan: Plan,
    /// The write of the label that the workload is found by later. Whatever needs undoing waits for it.
    claim: Option<WriteId>,
    reasons: BTreeSet<Reason>,
    /// Why a feature was left as it is.
    obstacle: Option<String>,
    budgets: budget::Found,
    demand: Option<Demand>,
}

pub fn reconcile(kind: WorkloadKind, request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
    let Some(workload) = Workload::read(kind, &request.subject, cluster)? else { return Ok(Plan::new()) };
    let (asked, applied) = (workload.label(marks::TIER), workload.label(marks::APPLIED_TIER));
    let tier = asked.map(|name| Tier::named(name, cluster)).transpose()?.flatten();

    let gauge = Gauge::new(workload.spec.template.spec.constraints(), request, cluster);
    let applies = tier.as_ref().is_some_and(Tier::is_in_force);
    let (plan, claim, reasons, obstacle, budgets, demand) = Default::default();
    let mut pass =
        Pass { workload: &workload, cluster, gauge, applies, plan, claim, reasons, obstacle, budgets, demand };
    let mut report = Report::default();
    match (asked, &tier) {
        (_, Some(tier)) if applies => {
            let class = pass.attempt(|_| Ok(PriorityClass::of(tier, cluster)?))?.flatten();
            let complete = pass.apply(tier, class.as_ref(), !request.failed_writes.is_empty())?;
            report.generation = complete.then_some(tier.metadata.generation);
            report.awaits_class = class.is_none();
        }
        (_, Some(tier)) if tier.is_handed_over() => {
            // Once the label is gone, whatever is on the workload is the other module's.
            if applied.is_some() {
                pass.leave()?;
            }
        }
        (Some(name), _) => pass.suspend(name, tier.is_some())?,
        (None, _) => pass.leave()?,
    }

    report.released = report.generation.is_none() && pass.is_done();
    let Pass { mut plan, reasons, obstacle, demand, .. } = pass;
    if let Some(cause) = obstacle {
        report.find(Reason::WriteFailed, format!("{} ({cause})", workload.at));
        plan.event(Event::warning(Reason::WriteFailed.name(), "Skip", cause));
    }
    for reason in reasons {
        report.find(reason, &workload.at);
        if reason != Reason::BudgetAllowsNoEviction {
            plan.event(Event::warning(reason.name(), "Skip", reason.meaning()));
        }
    }
    if let Some(name) = asked.or(applied) {
        let mut note = json!(report);
        note["demand"] = json!(demand);
        plan.publish_note(note, [(marks::TIER, name)]);
    }
    // A misspelt Tier is asked for and never applied, so it makes no series.
    if let Some(name) = applied {
        let shed = Scaling::released(&workload, None).baseline.saturating_sub(workload.replicas());
        plan.set_gauge(metrics::SHED_REPLICAS, &[("tier", name)], shed.max(0));
    }
    Ok(plan)
}

impl<'a> Pass<'a> {
    /// False if some of it is left to the next pass.
    fn apply(&mut self, tier: &Tier, class: Option<&PriorityClass>, is_retry: bool) -> Result<bool> {
        let workload = self.workload;
        let replicated = workload.kind.is_replicated();
        let scaling = if replicated { self.attempt(|pass| Scaling::under(tier, pass))? } else { None };
        let scales = scaling.as_ref().is_some_and(|scaling| scaling.target != workload.replicas());
        self.demand = scaling.as_ref().map(|scaling| self.demand_at(scaling));
        // The scale would take the count back, and causes another pass.
        if !scales {
            ownership::release_contested(self)?;
        }
        let mut stamp = class.and_then(|class| class::stamp(&tier.spec.priority_class_name, class, self));
        if workload.label(marks::APPLIED_TIER) != Some(tier.name()) {
            // One patch does for both, unless a refusal of the class would hold up the scale, or has held up the rest.
            let mut claim = stamp.take_if(|_| !scales && !is_retry).unwrap_or_default();
            claim.patch["metadata"]["labels"][marks::APPLIED_TIER] = tier.name().into();
            self.claim = Some(self.change(claim, if scales { Priority::Urgent } else { Priority::Normal }));
        }

        // Only a ReplicaSet heeds deletion cost.
        let ranks = workload.kind.has_replica_sets() && scaling.as_ref().is_some_and(Scaling::is_partial);
        let out = if ranks { NodeNames::lost_or_cordoned(self.cluster)? } else { NodeNames::default() };
        let base = tier.deletion_cost();
        let seconds = tier.toleration_seconds().filter(|_| replicated);
        let (mut rankings, mut complete) = (Vec::new(), true);
        for pod in self.pods()? {
            let goes_first = out.includes(pod.node());
            let cost = Some(base.saturating_sub(goes_first.into()));
            match pod.stamp(workload, Stamp { cost, seconds }, &mut self.reasons) {
                Some(write) if scales && goes_first => rankings.push(self.write(write.priority(Priority::Urgent))),
                // The next pass gives up the count, and cannot start until this one's slowest write has ended.
                Some(_) if scales && !is_retry => complete = false,
                Some(write) => _ = self.write(write.priority(Priority::Background)),
                None => {}
            }
        }

        if let Some(scaling) = scaling {
            scaling.plan(rankings, self)?;
        }
        if replicated {
            self.attempt(|pass| budget::maintain(tier, pass))?;
        }
        if let Some(stamp) = stamp {
            self.change(stamp, Priority::Normal);
        }
        if workload.kind == WorkloadKind::StatefulSet {
            self.attempt(Self::warn_of_stuck_pods)?;
        }
        Ok(complete)
    }

    fn demand_at(&self, scaling: &Scaling) -> Demand {
        let pod = &self.workload.spec.template.spec;
        Demand {
            constraints: self.gauge.id().to_owned(),
            may_gain_tolerations: pod.may_gain_tolerations(),
            requests: pod.requests(),
            baseline: scaling.baseline,
            shedding: scaling.shedding,
            raised_to: scaling.is_raised.then_some(scaling.target),
        }
    }

    fn warn_of_stuck_pods(&mut self) -> Result<()> {
        let lost = NodeNames::lost(self.cluster)?;
        if !lost.is_empty() {
            self.plan.events.extend(Ordinals::of(self.workload, &lost, self.cluster)?.warning());
        }
        Ok(())
    }

    /// The Tier is unknown or being deleted. The class stays, since that must not restart the workload.
    fn suspend(&mut self, name: &str, tier_exists: bool) -> Result<()> {
        self.withdraw(None)?;
        if !tier_exists {
            self.plan.event(Event::warning("UnknownTier", "Skip", format!("There is no Tier {name:?}")));
        }
        if self.is_done()
            && let Some(applied) = self.workload.label(marks::APPLIED_TIER)
        {
            let message = format!("Released from Tier {applied}; the class stays until {} is removed", marks::TIER);
            self.plan.event(Event::normal("Released", "Release", message));
        }
        Ok(())
    }

    /// The workload has lost its label, or belongs to another module now.
    fn leave(&mut self) -> Result<()> {
        let workload = self.workload;
        self.withdraw(workload.number(marks::OVERRIDES))?;
        class::put_back(self);
        // Each write above causes another pass. The label goes in the one that finds nothing left to undo.
        if self.is_done()
            && let Some(applied) = workload.label(marks::APPLIED_TIER)
        {
            ownership::release_all(self)?;
            let last =
                [marks::APPLIED_TIER, marks::OVERRIDES, marks::REVERTS, marks::STAMPED_CLASS, marks::YIELDED_CLASS];
            let write =
                self.plan.write(Write::merge_patch(&workload.at, workload.relabel(last.map(|key| (key, None)))));
            self.plan.event(Event::normal("Released", "Release", format!("Released from Tier {applied}")).after(write));
        }
        Ok(())
    }

    /// Undoes all that can be undone without a rollout.
    fn withdraw(&mut self, overrides: Option<i32>) -> Result<()> {
        if self.workload.kind.is_replicated() {
            Scaling::released(self.workload, overrides).plan(Vec::new(), self)?;
            self.attempt(budget::remove)?;
        }
        if self.plan.writes.iter().all(|write| write.target != self.workload.at) {
            ownership::release_contested(self)?;
        }
        for pod in self.pods()? {
            if let Some(write) = pod.stamp(self.workload, Stamp::default(), &mut self.reasons) {
                self.write(write.priority(Priority::Background));
            }
        }
        Ok(())
    }

    /// Runs one feature's reads. If they are refused, the other features go on.
    fn attempt<T>(&mut self, feature: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        Ok(lasting(feature(self))?.map_err(|cause| _ = self.obstacle.get_or_insert(cause)).ok())
    }

    fn pods(&mut self) -> Result<Vec<pods::Pod>> {
        Ok(self.attempt(|pass| Ok(pods::of(pass)?))?.unwrap_or_default())
    }

    /// Reads objects that the pass may write, in the workload's namespace. What it applies to them needs no second look.
    /// Undoing does, since only a pass that finds nothing left is done.
    fn targets(&self, kind: &Kind) -> Query<'a> {
        let query = self.cluster.query(kind).in_namespace(self.workload.namespace());
        if self.applies { query.ignoring_own_writes() } else { query }
    }

    fn is_done(&self) -> bool {
        self.plan.writes.is_empty() && self.obstacle.is_none()
    }

    fn change(&mut self, Change { patch, events }: Change, priority: Priority) -> WriteId {
        let written = self.write(Write::merge_patch(&self.workload.at, patch).priority(priority));
        self.plan.events.extend(events.into_iter().map(|event| event.after(written)));
        written
    }

    fn write(&mut self, write: Write) -> WriteId {
        self.plan.write(write.after(self.claim))
    }
}
