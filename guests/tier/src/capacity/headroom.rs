//! Whether a Tier fits now, and would after losing its largest node. It may miss a failure, and must never invent one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::ConditionStatus;
use kubewright_sdk::prelude::*;

use super::demands::{Demands, Replicated};
use super::packing::{Flow, most_pods};
use super::supply::{Supply, UNLIMITED, fits};
use crate::Settings;
use crate::constraints::Constraints;
use crate::nodes::Survey;
use crate::requests::{Amounts, RESOURCES};

const HEADROOM: &str = "Headroom";
/// Each is a whole evaluation, and a Tier may have as many pools as workloads.
const MOST_LOSSES_TRIED: usize = 32;

pub fn unreadable(cause: &str) -> Condition {
    Condition::new(HEADROOM, ConditionStatus::Unknown, "Unreadable", format!("It cannot be worked out: {cause}"))
}

pub fn evaluate(demands: &Demands, survey: &Survey, settings: &Settings, cluster: &Cluster) -> Result<Condition> {
    let supply = Supply::read(&demands.daemons, survey, settings, cluster)?;
    let model = Model::new(demands, survey, &supply);
    let own_nodes = model.own_nodes();
    let has_amounts = (0..supply.room.len()).any(|node| supply.is_reported(node));
    if !has_amounts || own_nodes.iter().any(|node| !supply.is_reported(*node)) {
        let message = "Nodes report no allocatable CPU or memory";
        return Ok(Condition::new(HEADROOM, ConditionStatus::Unknown, "NoAllocatable", message));
    }

    let now = model.scenario(None);
    if let Some(shortfall) = oversized_daemon(demands, &supply).or_else(|| now.shortfall()) {
        return Ok(Condition::new(HEADROOM, false, "DoesNotFit", format!("On the healthy nodes, {shortfall}")));
    }
    for node in model.largest_nodes() {
        if let Some(shortfall) = model.scenario(Some(node)).shortfall() {
            let message = format!("Without {}, and after shedding for it, {shortfall}", supply.name(node));
            return Ok(Condition::new(HEADROOM, false, "NoSpareNode", message));
        }
    }
    let message = if own_nodes.is_empty() {
        "This Tier has no replicas to place".to_owned()
    } else {
        format!("It fits without its largest node too. Now {}", now.balance(&own_nodes, &[0, 1]))
    };
    Ok(Condition::new(HEADROOM, true, "SurvivesNodeLoss", message))
}

fn oversized_daemon(demands: &Demands, supply: &Supply) -> Option<String> {
    let oversized = demands.daemons.iter().filter(|daemon| daemon.is_own).find(|daemon| {
        let nodes = supply.nodes_for(&daemon.constraints, false);
        !nodes.is_empty() && nodes.iter().all(|node| !fits(daemon.requests, supply.allocatable[*node]))
    })?;
    Some(format!("a pod of {} asks for {}, which none has", oversized.name, describe(oversized.requests)))
}

/// The workloads, in groups that may use the same nodes.
struct Model<'a> {
    survey: &'a Survey,
    supply: &'a Supply<'a>,
    /// For each group, its constraints and its nodes.
    constraints: Vec<&'a Constraints>,
    nodes: Vec<Vec<usize>>,
    /// Each with its group.
    workloads: Vec<(&'a Replicated, usize)>,
}

/// The model with the nodes and the replica counts of one moment.
struct Scenario<'a> {
    room: &'a [Amounts],
    nodes: Vec<Vec<usize>>,
    /// Each with its group and its replicas.
    workloads: Vec<(&'a Replicated, usize, i32)>,
}

impl<'a> Model<'a> {
    fn new(demands: &'a Demands, survey: &'a Survey, supply: &'a Supply<'a>) -> Self {
        let mut model = Self { survey, supply, constraints: Vec::new(), nodes: Vec::new(), workloads: Vec::new() };
        let mut groups = BTreeMap::new();
        for workload in demands.replicated.iter().filter(|workload| workload.demand.baseline > 0) {
            let (id, may_gain_tolerations) = (&workload.demand.constraints, workload.demand.may_gain_tolerations);
            let group = *groups.entry((id, may_gain_tolerations)).or_insert_with(|| {
                model.constraints.push(&demands.constraints[id]);
                model.nodes.push(supply.nodes_for(&demands.constraints[id], may_gain_tolerations));
                model.nodes.len() - 1
            });
            model.workloads.push((workload, group));
        }
        model
    }

    fn own_groups(&self) -> impl Iterator<Item = &Vec<usize>> {
        let own = self.workloads.iter().filter(|(workload, _)| workload.is_own);
        own.map(|(_, group)| *group).collect::<BTreeSet<_>>().into_iter().map(|group| &self.nodes[group])
    }

    fn own_nodes(&self) -> BTreeSet<usize> {
        self.own_groups().flatten().copied().collect()
    }

    /// The largest node of each of the Tier's workloads, by CPU and by memory.
    fn largest_nodes(&self) -> Vec<usize> {
        let size = |node: &usize, first: usize| {
            let amounts = self.supply.allocatable[*node];
            Reverse((amounts[first], amounts[1 - first]))
        };
        let largest =
            |nodes: &'_ Vec<usize>| [0, 1].map(|first| nodes.iter().copied().min_by_key(|it| size(it, first)));
        let mut nodes = Vec::from_iter(self.own_groups().flat_map(largest).flatten().collect::<BTreeSet<_>>());
        nodes.sort_by_key(|node| size(node, 0));
        nodes.truncate(MOST_LOSSES_TRIED);
        nodes
    }

    fn scenario(&self, lost: Option<usize>) -> Scenario<'a> {
        let nodes = self.nodes.iter().map(|nodes| nodes.iter().copied().filter(|node| Some(*node) != lost).collect());
        let nodes: Vec<Vec<usize>> = nodes.collect();
        // For each group, its shortage if the loss adds to it.
        let worsened = self.constraints.iter().map(|constraints| {
            let sheds = lost.is_some_and(|node| self.survey.counts[*constraints].tally.would_shed_for(node));
            sheds.then(|| self.survey.shortage(constraints).after_a_loss())
        });
        let worsened: Vec<_> = worsened.collect();
        let shortages: Vec<_> = self.constraints.iter().map(|it| self.survey.shortage(it)).collect();

        let workloads = self.workloads.iter().map(|&(workload, group)| {
            let Replicated { demand, capacity, .. } = workload;
            let target = |shortage| demand.shedding.target(*capacity, demand.baseline, shortage);
            let mut replicas = match worsened[group] {
                Some(shortage) => target(shortage),
                None if capacity.empties(shortages[group]) => target(shortages[group]),
                None => demand.raised_to.unwrap_or(target(shortages[group])),
            };
            // Another Tier's pods that can never be placed take nothing from this one.
            if !workload.is_own {
                replicas = most_pods(demand.requests, &nodes[group], &self.supply.room, replicas);
            }
            (workload, group, replicas)
        });
        Scenario { room: &self.supply.room, workloads: workloads.collect(), nodes }
    }
}

impl Scenario<'_> {
    /// Why the Tier's pods cannot all be placed, if that is certain.
    fn shortfall(&self) -> Option<String> {
        (0..RESOURCES.len()).find_map(|resource| self.overbooking(resource)).or_else(|| self.misfit())
    }

    fn overbooking(&self, resource: usize) -> Option<String> {
        let mut amounts = BTreeMap::new();
        for (workload, group, replicas) in &self.workloads {
            *amounts.entry((workload.is_own, *group)).or_default() += asked(workload, *replicas, resource);
        }
        let free =
            self.room.iter().map(|room| if room[resource] == UNLIMITED { i128::MAX } else { room[resource].into() });
        let mut flow = Flow::new(&self.nodes, free.collect());
        // The other Tiers come first, and what they cannot place is their own shortfall.
        for ((is_own, group), amount) in amounts {
            match flow.place(group, amount) {
                Err(full) if is_own && !full.is_empty() => return Some(self.balance(&full, &[resource])),
                _ => {}
            }
        }
        None
    }

    /// Finds a workload whose pods are too large, or leave too much over on each node.
    fn misfit(&self) -> Option<String> {
        self.workloads.iter().filter(|(workload, ..)| workload.is_own).find_map(|(workload, group, replicas)| {
            let (requests, nodes) = (workload.demand.requests, &self.nodes[*group]);
            let held = most_pods(requests, nodes, self.room, *replicas);
            (held < *replicas).then(|| {
                let supply = if nodes.is_empty() { "no node admits them".to_owned() } else { format!("{held} fit") };
                let pods = format!("{replicas} {}", if *replicas == 1 { "pod" } else { "pods" });
                format!("{} asks for {pods} with {}, and {supply}", workload.at, describe(requests))
            })
        })
    }

    /// What is asked of these nodes by pods that can go nowhere else, and what they have.
    fn balance(&self, nodes: &BTreeSet<usize>, resources: &[usize]) -> String {
        let is_confined: Vec<_> = self.nodes.iter().map(|own| own.iter().all(|node| nodes.contains(node))).collect();
        let confined = || self.workloads.iter().filter(|(_, group, _)| is_confined[*group]);
        let (mut wanted, mut there) = (Vec::new(), Vec::new());
        for &resource in resources {
            let room = || nodes.iter().map(|node| self.room[*node][resource]);
            if room().all(|room| room != UNLIMITED) {
                let sum = confined().map(|(workload, _, replicas)| asked(workload, *replicas, resource)).sum();
                wanted.push(quantity(sum, resource));
                there.push(quantity(room().map(i128::from).sum(), resource));
            }
        }
        let (wanted, there) = (wanted.join(" and "), there.join(" and "));
        let askers = "this Tier and those of equal or higher priority";
        format!("{askers} ask for {wanted}, and their nodes have {there} beside DaemonSets")
    }
}

fn asked(workload: &Replicated, replicas: i32, resource: usize) -> i128 {
    i128::from(workload.demand.requests[resource]) * i128::from(replicas)
}

fn describe(requests: Amounts) -> String {
    let asked = (0..RESOURCES.len()).filter(|resource| requests[*resource] > 0);
    let asked: Vec<_> = asked.map(|resource| quantity(requests[resource].into(), resource)).collect();
    if asked.is_empty() { "no requests".to_owned() } else { asked.join(" and ") }
}

/// Memory is rounded to the MiB, since a Node's is some odd number of KiB.
fn quantity(thousandths: i128, resource: usize) -> String {
    const MEBIBYTE: i128 = 1000 << 20;
    match (RESOURCES[resource], (thousandths + MEBIBYTE / 2) / MEBIBYTE) {
        ("cpu", _) => format!("{} CPU", thousandths as f64 / 1000.0),
        (_, mebibytes) if mebibytes % 1024 == 0 => format!("{}Gi of memory", mebibytes / 1024),
        (_, mebibytes) => format!("{mebibytes}Mi of memory"),
    }
}
