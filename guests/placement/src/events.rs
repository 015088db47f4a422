//! Events on a Placement. Those about decisions are OCM's, in reason, action, wording and reporter.

use itertools::Itertools;
use kubewright_sdk::prelude::*;

use crate::api::{Placement, PlacementMetadata};
use crate::handover::{Action, Change};
use crate::taints::unknown_operators;

const REPORTER: &str = "placement-controller";
const MAX_SCORE_LIST: usize = 1000;

/// What the events of an update tell about the scores.
#[derive(Default)]
pub struct ScoreReport {
    /// Empty if no cluster was scored.
    pub totals: String,
    pub expired: Vec<String>,
}

/// `name:total ` for as many clusters as fit.
pub fn list_totals<'a>(totals: impl Iterator<Item = Result<(&'a str, i64)>>) -> Result<String> {
    let mut list = String::new();
    for each in totals {
        let (name, total) = each?;
        let item = format!("{name}:{total} ");
        if list.len() + item.len() > MAX_SCORE_LIST {
            return Ok(list + "......");
        }
        list += &item;
    }
    Ok(list)
}

pub fn report_changes(plan: &mut Plan, placement: &PlacementMetadata, changes: &[Change], scores: &ScoreReport) {
    for Change { action, decision, write } in changes {
        let mut send = |event: Event| plan.event(event.related(decision).reporter(REPORTER).after(*write));
        let message = |verb: &str| {
            let PlacementMetadata { name, namespace, .. } = placement;
            format!("Decision {} is {verb} with placement {name} in namespace {namespace}", decision.key.name)
        };
        send(match action {
            Action::Create => Event::normal("DecisionCreate", "DecisionCreated", message("created")),
            Action::Delete => Event::normal("DecisionDelete", "DecisionDeleted", message("deleted")),
            Action::Update if scores.expired.is_empty() => {
                Event::normal("DecisionUpdate", "DecisionUpdated", message("updated"))
            }
            Action::Update => {
                let message =
                    format!("{}: AddOnPlacementScores {:.800} expired", message("updated"), scores.expired.join(" "));
                Event::warning("DecisionUpdate", "DecisionUpdated", message)
            }
        });
        if *action == Action::Update && !scores.totals.is_empty() {
            send(Event::normal("ScoreUpdate", "ScoreUpdated", &scores.totals));
        }
    }
}

pub fn warn(plan: &mut Plan, reason: &str, message: String) {
    plan.event(Event::warning(reason, "Schedule", message).reporter(REPORTER));
}

pub fn warn_of_unknown_operators(plan: &mut Plan, placement: &Placement) {
    let operators = unknown_operators(&placement.spec.tolerations).map(|operator| format!("{operator:?}")).join(", ");
    if !operators.is_empty() {
        let message = format!("A toleration with the operator {operators:.500} matches no taint: use Equal or Exists");
        warn(plan, "UnknownTolerationOperator", message);
    }
}
