//! What a Tier's workloads ask of the nodes, and what goes before them.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::prelude::*;

use crate::constraints::Constraints;
use crate::kinds::DAEMON_SET;
use crate::marks;
use crate::priority_class::PriorityClass;
use crate::requests::Amounts;
use crate::tier::{Capacity, Tier};
use crate::workload::{Census, PodSpec, Shedding};

/// A workload's part of its note. It has the baseline and not the target, so that it stays as it is in an outage, and
/// is never out of step with the nodes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Demand {
    /// The id of its constraints.
    pub constraints: String,
    pub may_gain_tolerations: bool,
    /// Of each pod.
    pub requests: Amounts,
    pub baseline: i32,
    pub shedding: Shedding,
    /// Its target, while that is above the formula's.
    pub raised_to: Option<i32>,
}

pub struct Replicated {
    pub at: ObjectRef,
    /// Whether it is of the Tier in question.
    pub is_own: bool,
    pub capacity: Capacity,
    pub demand: Demand,
}

pub struct Daemon {
    pub name: String,
    pub is_own: bool,
    pub constraints: Constraints,
    pub requests: Amounts,
}

pub struct Demands {
    /// Of the Tier, and of those with equal or higher priority.
    pub replicated: Vec<Replicated>,
    /// In any Tier or none.
    pub daemons: Vec<Daemon>,
    /// Those of `replicated`, by id.
    pub constraints: BTreeMap<String, Constraints>,
}

#[derive(Deserialize)]
struct Noted {
    metadata: Key,
    #[serde(default)]
    note: Note,
}

#[derive(Default, Deserialize)]
struct Note {
    demand: Option<Demand>,
}

impl Demands {
    pub fn of(tier: &Tier, census: &Census, cluster: &Cluster) -> Result<Self> {
        let own_priority = priority_of(tier, cluster)?;
        let (mut replicated, mut constraints) = (Vec::new(), BTreeMap::new());
        for other in Tier::all(cluster)?.iter().filter(|other| census.has(other.name())) {
            if priority_of(other, cluster)? < own_priority {
                continue;
            }
            constraints.extend(census.constraints_of(other.name()).into_iter().map(|it| (it.id(), it)));
            let (is_own, capacity) = (other.name() == tier.name(), other.capacity());
            for kind in &census.kinds {
                for Noted { metadata, note } in
                    cluster.notes(kind.resource()).labelled(marks::TIER, other.name()).list()?
                {
                    // A workload whose constraints have just changed will report again.
                    let Some(demand) = note.demand.filter(|it| constraints.contains_key(&it.constraints)) else {
                        continue;
                    };
                    replicated.push(Replicated { at: kind.kind().at(metadata), is_own, capacity, demand });
                }
            }
        }
        Ok(Self { replicated, daemons: daemons(tier, cluster)?, constraints })
    }

    pub fn constraints(&self) -> BTreeSet<&Constraints> {
        self.constraints.values().chain(self.daemons.iter().map(|daemon| &daemon.constraints)).collect()
    }
}

/// A class that exists keeps its own value.
fn priority_of(tier: &Tier, cluster: &Cluster) -> Result<i64> {
    let existing = PriorityClass::of(tier, cluster)?.map(|class| class.value.into());
    Ok(existing.or(tier.spec.priority_value).unwrap_or(0))
}

fn daemons(tier: &Tier, cluster: &Cluster) -> Result<Vec<Daemon>> {
    #[derive(Deserialize)]
    struct DaemonSet {
        metadata: Metadata,
        #[serde(default)]
        spec: Spec,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Spec {
        template: Template,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Template {
        spec: PodSpec,
    }

    let query = cluster.query(&DAEMON_SET).only_keys("metadata.labels", [marks::TIER]);
    let sets: Vec<DaemonSet> = query.only_keys("metadata.annotations", [""; 0]).list()?;
    let daemon = |DaemonSet { metadata, spec }| Daemon {
        name: DAEMON_SET.at(metadata.key()).to_string(),
        is_own: metadata.label(marks::TIER) == Some(tier.name()),
        constraints: spec.template.spec.constraints(),
        requests: spec.template.spec.requests(),
    };
    Ok(sets.into_iter().filter(|set| !set.metadata.is_deleting()).map(daemon).collect())
}
