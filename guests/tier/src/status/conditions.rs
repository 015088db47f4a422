//! A Tier's five conditions. Each takes the first reason that fits.

use kubewright_sdk::ConditionStatus;
use kubewright_sdk::prelude::*;

use crate::nodes::{Outages, Shortage};
use crate::report::Reason::{self, *};
use crate::report::{Findings, name_some};

const STORAGE_HOLDS: [Reason; 2] = [MigrationStalled, WaitingForLonghorn];

const NOT_READY: [Reason; 8] = [
    InvalidPriorityClass,
    InvalidMinAvailable,
    InvalidResizerRef,
    ResizerNotFound,
    InPlaceResizeUnsupported,
    LonghornNotInstalled,
    HoldUnavailable,
    WriteFailed,
];
const SKIPS: [Reason; 8] = [
    Overridden,
    WouldDeleteVolumes,
    AutoscalerOwned,
    OwnWorkload,
    NoShed,
    ForeignBudget,
    TemplatePinsPriority,
    ToleratesForever,
];

pub fn evaluate(findings: &Findings, nodes: Option<(Shortage, Outages)>) -> [Condition; 5] {
    let first = |r#type: &str, reasons: &[Reason], status_if_found: bool, otherwise: &str, message: &str| {
        let Some((reason, objects)) = reasons.iter().find_map(|reason| findings.get_key_value(reason)) else {
            return Condition::new(r#type, !status_if_found, otherwise, message);
        };
        Condition::new(r#type, status_if_found, reason.name(), format!("{}: {}", reason.meaning(), name_some(objects)))
    };
    let blocks = [MigrationStalled, WaitingForLonghorn, BudgetAllowsNoEviction];
    [
        first("Ready", &NOT_READY, false, "Applied", "The policy is applied"),
        degraded(nodes),
        first("DrainBlocked", &blocks, true, "NotBlocked", "Nothing of this Tier blocks a drain"),
        first("WorkloadsSkipped", &SKIPS, true, "NoneSkipped", "No workload is exempt"),
        first("ShrinkRequested", &[Signalled, AlreadyRunning], true, "NotRequested", "No resizer is signalled"),
    ]
}

fn degraded(nodes: Option<(Shortage, Outages)>) -> Condition {
    let Some((shortage, outages)) = nodes else {
        let message = "The Nodes or the ledger cannot be read, so replica counts stay as they are";
        return Condition::new("Degraded", ConditionStatus::Unknown, "NodesUnreadable", message);
    };
    let nodes = outages.describe();
    let (reason, message) = if outages.mass {
        ("MassNodeLoss", format!("More than half of the nodes are out ({nodes})"))
    } else if !outages.lost.is_empty() {
        ("NodeLost", format!("Capacity is reduced ({nodes})"))
    } else if !outages.cordoned.is_empty() {
        ("NodeCordoned", format!("Capacity is reduced ({nodes})"))
    } else if shortage.nodes > 0 {
        ("Recovering", "No node is out any more; replicas return once that has held for restoreDelay".to_owned())
    } else {
        return Condition::new("Degraded", false, "FullCapacity", "No node is lost or cordoned");
    };
    Condition::new("Degraded", true, reason, message)
}

/// The Events that tell of a change of a condition's reason.
pub fn events(before: Option<&Condition>, after: &Condition) -> Vec<Event> {
    let holds = after.status == true.into();
    let is_ready = after.r#type == "Ready";
    // That all is quiet is no news on a new Tier.
    if before.map_or(!holds && !is_ready, |before| before.reason == after.reason) {
        return Vec::new();
    }
    let troubled = holds != is_ready && after.r#type != "ShrinkRequested" && after.reason != "Recovering";
    let event = if troubled { Event::warning } else { Event::normal };
    let mut events = vec![event(&after.reason, "UpdateStatus", &after.message)];
    let is_hold = |condition: &Condition| STORAGE_HOLDS.iter().any(|reason| reason.name() == condition.reason);
    if before.is_some_and(is_hold) && !is_hold(after) {
        events.push(Event::normal("DrainReleased", "Migrate", "No volume of this Tier holds a drain any more"));
    }
    events
}
