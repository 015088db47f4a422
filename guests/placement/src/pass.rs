//! One pass over one Placement, from its reads to its plan.

use kubewright_sdk::check_label_value;
use kubewright_sdk::prelude::*;

use crate::add_on_scores::AddOnScores;
use crate::api::{DISABLE_ANNOTATION, PLACEMENT, Placement};
use crate::candidate::Candidate;
use crate::cel::Limit;
use crate::current::{self, Current};
use crate::events::{self, ScoreReport};
use crate::groups::{self, Grouping};
use crate::handover::{self, Action, Change};
use crate::keeping::keep;
use crate::listing::{Line, Lister};
use crate::memo::Memo;
use crate::misconfiguration::Misconfiguration;
use crate::policy::Policy;
use crate::predicates::{CelReport, Predicate, Search};
use crate::prioritizers::Scores;
use crate::selection::select;
use crate::sets::Sets;
use crate::status::{self, Funnel, Reporter, Summary};

/// Nothing tells a Placement that Balance has changed, so it looks as often as OCM's resync does.
const REBALANCE_PERIOD: Duration = Duration::from_secs(600);

pub fn run(request: &Request<NoSettings>, cluster: &Cluster) -> Result<Plan> {
    let query = cluster.query(&PLACEMENT).at(&request.subject).only_keys("metadata.annotations", [DISABLE_ANNOTATION]);
    let Some(placement) = query.ignoring_own_writes().get::<Placement>()?.filter(is_scheduled) else {
        return Ok(Plan::new());
    };
    let sets = Sets::read(cluster, &placement)?;
    let mut plan = Plan::new();
    let summary = if check_label_value(&placement.metadata.name).is_ok() {
        let own = current::read(cluster, &placement.metadata)?;
        let pass = Pass { cluster, placement: &placement, sets: &sets, current: &Current::new(&own), now: request.now };
        let Some(summary) = pass.decide(&mut plan)? else { return Ok(plan) };
        if !plan.writes.is_empty() && !is_conclusive(request, &placement, &summary) {
            current::follow(cluster, &placement.metadata)?;
        }
        summary
    } else {
        let problem =
            Misconfiguration::new("the name is longer than 63 characters, so no decision can bear it as a label");
        Summary { problem: Some(problem), ..Summary::default() }
    };
    events::warn_of_unknown_operators(&mut plan, &placement);
    Reporter { request, cluster, placement: &placement, sets: &sets }.write(&mut plan, summary)?;
    Ok(plan)
}

fn is_scheduled(Placement { metadata, .. }: &Placement) -> bool {
    metadata.deletion_timestamp.is_none()
        && metadata.annotations.get(DISABLE_ANNOTATION).is_none_or(|value| value != "true")
}

/// Whether a pass over the new decisions would find nothing to do. A ranking and its scores depend on the decisions,
/// and after a refused write it takes a further pass to report success.
fn is_conclusive(request: &Request<NoSettings>, placement: &Placement, summary: &Summary) -> bool {
    let takes_all = summary.funnel.as_ref().is_some_and(|funnel| funnel.tolerated == summary.selected);
    takes_all && summary.problem.is_none() && !placement.spec.asks_for_scores() && request.failed_writes.is_empty()
}

struct Pass<'a> {
    cluster: &'a Cluster,
    placement: &'a Placement,
    sets: &'a Sets,
    current: &'a Current<'a>,
    now: Timestamp,
}

impl Pass<'_> {
    /// `None` if CEL needs further passes. Publishing the memo starts the next.
    fn decide(&self, plan: &mut Plan) -> Result<Option<Summary>> {
        let Pass { cluster, placement, sets, .. } = *self;
        let policy = sets.problem.clone().map_or_else(|| Policy::compile(&placement.spec), Err);
        let grouping = Grouping::compile(&placement.spec.decision_strategy.group_strategy);
        let problem = grouping.as_ref().err().or(policy.as_ref().err()).cloned();
        let grouping = grouping.as_ref().ok();
        let Some(policy) = policy.ok().filter(|_| problem.is_none() || self.current.count() == 0) else {
            return Ok(Some(Summary { problem, ..self.stand_still(plan, grouping)? }));
        };

        let add_ons = AddOnScores::new(cluster);
        let mut fields = policy.fields();
        fields.extend(grouping.into_iter().flat_map(Grouping::fields));
        let has_cel = policy.predicates.iter().any(Predicate::has_cel);
        let mut memo = if has_cel { Memo::read(cluster, &placement.metadata) } else { Memo::default() };
        let (candidates, cel) =
            Search { cluster, sets, scores: &add_ons, fields }.run(&policy.predicates, &mut memo)?;
        let is_worth_waiting = memo.publish(plan);

        let exceeded = cel.exceeded();
        let summary = match exceeded.filter(|limit| limit.is_ours()) {
            Some(Limit::FleetWork) if is_worth_waiting => return Ok(None),
            Some(limit) => Summary { cut_short: Some(limit), ..self.stand_still(plan, grouping)? },
            None => self.schedule(plan, &policy, grouping, &add_ons, candidates, cel)?,
        };
        if let Some(limit) = exceeded {
            events::warn(plan, "CELCostExceeded", status::describe_limit(limit));
        }
        Ok(Some(Summary { problem, ..summary }))
    }

    /// For a pass that has no selection.
    fn stand_still(&self, plan: &mut Plan, grouping: Option<&Grouping>) -> Result<Summary> {
        if self.current.count() > 0 {
            return keep(plan, self.cluster, self.placement, self.sets, self.current.decisions);
        }
        let (summary, changes) = self.bind(plan, grouping, &[])?;
        events::report_changes(plan, &self.placement.metadata, &changes, &ScoreReport::default());
        Ok(summary)
    }

    /// Goes on from the clusters that met the predicates.
    fn schedule(
        &self,
        plan: &mut Plan,
        policy: &Policy,
        grouping: Option<&Grouping>,
        add_ons: &AddOnScores,
        mut candidates: Vec<Candidate>,
        cel: CelReport,
    ) -> Result<Summary> {
        let Pass { cluster, placement, current, now, .. } = *self;
        let matched = candidates.len();
        let toleration_ends = policy.tolerations.filter(&mut candidates, current, now);
        let mut scores = Scores::new(&policy.weights, cluster, &candidates, current);
        scores.add_add_ons(add_ons, now)?;
        let selection = select(cluster, policy, &candidates, &scores, current)?;
        let listing = Lister { placement, policy, candidates: &candidates, scores: &scores, current }
            .list(&selection, cluster, now)?;
        let (summary, changes) = self.bind(plan, grouping, &listing.lines)?;

        let updates = changes.iter().any(|change| change.action == Action::Update);
        let totals = candidates.iter().enumerate().take_while(|_| updates).map(|(index, candidate)| {
            Ok((candidate.name(), scores.total(index)? + policy.weights.spread * selection.spread.score(index)))
        });
        let report = ScoreReport { totals: events::list_totals(totals)?, expired: scores.expired.clone() };
        events::report_changes(plan, &placement.metadata, &changes, &report);
        let had_choice = (1..candidates.len()).contains(&selection.chosen.len());
        let rebalance = (had_choice && policy.weights.balance != 0).then(|| now + REBALANCE_PERIOD);
        for time in [toleration_ends, scores.next_expiry, listing.held_until, rebalance].into_iter().flatten() {
            plan.requeue_at(time);
        }
        // The status write that should have followed the first scores may have failed.
        let is_unrecorded = placement.status.last_score_update_time.is_none();
        Ok(Summary {
            funnel: Some(Funnel { matched, tolerated: candidates.len(), cel }),
            published_scores: listing.publishes_scores && (updates || is_unrecorded) && summary.selected > 0,
            ..summary
        })
    }

    /// Writes the decisions. Without a valid grouping there can be none.
    fn bind(&self, plan: &mut Plan, grouping: Option<&Grouping>, lines: &[Line]) -> Result<(Summary, Vec<Change>)> {
        let metadata = &self.placement.metadata;
        let pages = grouping.map(|grouping| grouping.pages(&metadata.name, lines)).unwrap_or_default();
        let changes = handover::plan(plan, self.cluster, metadata, self.current.decisions, &pages)?;
        Ok((Summary { selected: lines.len(), groups: groups::status_of_pages(&pages), ..Summary::default() }, changes))
    }
}
