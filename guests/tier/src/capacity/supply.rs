//! What the nodes have to give.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;

use super::demands::Daemon;
use crate::Settings;
use crate::constraints::Constraints;
use crate::kinds::NODE;
use crate::nodes::{Member, Survey};
use crate::requests::{self, Amounts, RESOURCES, ResourceList};

/// An amount that a Node does not report. It must not be what fails.
pub const UNLIMITED: i64 = i64::MAX;

/// The lists are in the order of the roster's members.
pub struct Supply<'a> {
    survey: &'a Survey,
    settings: &'a Settings,
    pub allocatable: Vec<Amounts>,
    /// What the DaemonSets leave.
    pub room: Vec<Amounts>,
}

#[derive(Deserialize)]
struct Node {
    metadata: Key,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: ResourceList,
}

impl<'a> Supply<'a> {
    pub fn read(daemons: &[Daemon], survey: &'a Survey, settings: &'a Settings, cluster: &Cluster) -> Result<Self> {
        let nodes: Vec<Node> = cluster.query(&NODE).only_keys("status.allocatable", RESOURCES).list()?;
        let amounts = |list| RESOURCES.map(|resource| requests::amount(list, resource).unwrap_or(UNLIMITED));
        let by_name: BTreeMap<_, _> =
            nodes.iter().map(|it| (&*it.metadata.name, amounts(&it.status.allocatable))).collect();
        let of_member = |member: &Member| by_name.get(member.name()).copied().unwrap_or([UNLIMITED; 2]);
        let allocatable: Vec<_> = survey.roster.members.iter().map(of_member).collect();

        let mut room = allocatable.clone();
        for daemon in daemons {
            for node in survey.roster.admitted_by(&daemon.constraints) {
                take_from(&mut room[node], daemon.requests);
            }
        }
        Ok(Self { survey, settings, allocatable, room })
    }

    pub fn name(&self, node: usize) -> &str {
        self.survey.roster.members[node].name()
    }

    pub fn is_reported(&self, node: usize) -> bool {
        self.allocatable[node] != [UNLIMITED; 2]
    }

    /// The nodes that the scheduler would put such a pod on: healthy ones, and any other whose state it tolerates.
    pub fn nodes_for(&self, constraints: &Constraints, may_gain_tolerations: bool) -> Vec<usize> {
        let lenient = may_gain_tolerations.then(|| constraints.clone().tolerating_everything());
        let mut nodes = self.survey.roster.admitted_by(lenient.as_ref().unwrap_or(constraints));
        nodes.retain(|node| {
            let member = &self.survey.roster.members[*node];
            // A node in its grace still counts, as it does for shedding.
            let is_in_grace = member.lost_at(None, self.settings).is_some_and(|lost_at| lost_at > self.survey.now);
            member.node.as_ref().is_some_and(|node| {
                (node.is_ready() || is_in_grace)
                    && !node.is_deleting()
                    && node.withdrawal_taints().all(|taint| constraints.tolerate(&taint))
            })
        });
        nodes
    }
}

/// A pod that does not fit stays pending, and takes nothing.
fn take_from(room: &mut Amounts, requests: Amounts) {
    if fits(requests, *room) {
        for (left, request) in room.iter_mut().zip(requests).filter(|(left, _)| **left != UNLIMITED) {
            *left -= request;
        }
    }
}

pub fn fits(requests: Amounts, room: Amounts) -> bool {
    requests.into_iter().zip(room).all(|(request, room)| request <= room)
}
