//! Weights and scores. The arithmetic follows OCM's to the last rounding, since ties decide what is selected.

use std::cell::OnceCell;

use itertools::Itertools;
use kubewright_sdk::Path;
use kubewright_sdk::prelude::*;

use crate::add_on_scores::AddOnScores;
use crate::api::{
    AddOnCoordinate, Approximate, ClusterStatus, CoordinateType, PrioritizerConfiguration, PrioritizerPolicy,
};
use crate::balance;
use crate::candidate::Candidate;
use crate::current::Current;
use crate::misconfiguration::Misconfiguration;

pub const MAX_SCORE: i64 = 100;

#[derive(Default)]
pub struct Weights<'a> {
    pub steady: i64,
    pub balance: i64,
    pub spread: i64,
    cpu: i64,
    memory: i64,
    add_ons: Vec<(&'a AddOnCoordinate, i64)>,
}

impl<'a> Weights<'a> {
    pub fn compile(policy: &'a PrioritizerPolicy) -> Result<Self, Misconfiguration> {
        let mut weights = match policy.mode.as_str() {
            "Additive" | "" => Weights { steady: 1, balance: 1, ..Weights::default() },
            "Exact" => Weights::default(),
            other => {
                return Err(Misconfiguration::new(format!(
                    "prioritizerPolicy.mode is {other:?}, not Additive or Exact"
                )));
            }
        };
        // Backwards, because of a repeated built-in only the last entry counts, even as a mistake.
        let mut seen = Vec::new();
        for (index, PrioritizerConfiguration { score_coordinate, weight }) in
            policy.configurations.iter().enumerate().rev()
        {
            let invalid =
                |detail: &str| Misconfiguration::new(format!("prioritizerPolicy.configurations[{index}]: {detail}"));
            let coordinate = score_coordinate.as_ref().ok_or_else(|| invalid("scoreCoordinate is missing"))?;
            let (weight, identity) = (i64::from(*weight), (coordinate.r#type, coordinate.built_in.as_str()));
            match (identity, &coordinate.add_on) {
                ((CoordinateType::AddOn, _), Some(add_on)) => {
                    weights.add_ons.extend((weight != 0).then_some((add_on, weight)));
                    continue;
                }
                _ if seen.contains(&identity) => {}
                ((CoordinateType::BuiltIn, "Steady"), _) => weights.steady = weight,
                ((CoordinateType::BuiltIn, "Balance"), _) => weights.balance = weight,
                ((CoordinateType::BuiltIn, "Spread"), _) => weights.spread = weight,
                ((CoordinateType::BuiltIn, "ResourceAllocatableCPU"), _) => weights.cpu = weight,
                ((CoordinateType::BuiltIn, "ResourceAllocatableMemory"), _) => weights.memory = weight,
                _ if weight == 0 => {}
                ((CoordinateType::BuiltIn, name), _) => {
                    return Err(invalid(&format!("{name:?} is not a built-in prioritizer")));
                }
                ((CoordinateType::AddOn, _), None) => return Err(invalid("type AddOn needs addOn")),
            }
            seen.push(identity);
        }
        Ok(weights)
    }

    pub fn fields(&self) -> impl Iterator<Item = Path> {
        let used = [("cpu", self.cpu), ("memory", self.memory)].into_iter().filter(|(_, weight)| *weight != 0);
        used.flat_map(|(resource, _)| ["allocatable", "capacity"].map(|map| ["status", map, resource].into()))
    }
}

/// The scores of the clusters that passed the predicates and taints, by their place in that list.
pub struct Scores<'a> {
    pub weights: &'a Weights<'a>,
    /// The weighted sum of what does not depend on any decision: resources and add-ons.
    pub intrinsic: Vec<i64>,
    /// The AddOnPlacementScores that have expired, as `namespace/name`.
    pub expired: Vec<String>,
    /// When the next one will.
    pub next_expiry: Option<Timestamp>,
    balance: OnceCell<Vec<i64>>,
    cluster: &'a Cluster,
    candidates: &'a [Candidate<'a>],
    current: &'a Current<'a>,
}

impl<'a> Scores<'a> {
    pub fn new(weights: &'a Weights, cluster: &'a Cluster, candidates: &'a [Candidate], current: &'a Current) -> Self {
        let (intrinsic, balance) = (vec![0; candidates.len()], OnceCell::new());
        let mut scores = Scores {
            weights,
            intrinsic,
            expired: Vec::new(),
            next_expiry: None,
            balance,
            cluster,
            candidates,
            current,
        };
        scores.add_resource(weights.cpu, |status| status.capacity.cpu.and(status.allocatable.cpu));
        scores.add_resource(weights.memory, |status| status.capacity.memory.and(status.allocatable.memory));
        scores
    }

    fn add_resource(&mut self, weight: i64, resource: fn(&ClusterStatus) -> Option<Approximate>) {
        if weight == 0 {
            return;
        }
        let amount = |candidate: &Candidate| resource(&candidate.cluster.status)?.0;
        let amounts: Vec<Option<f64>> = self.candidates.iter().map(amount).collect();
        let Some((min, max)) = amounts.iter().flatten().minmax().into_option() else { return };
        for (total, amount) in self.intrinsic.iter_mut().zip(&amounts) {
            let score = |amount: f64| {
                if min == max { MAX_SCORE } else { (((amount - min) / (max - min) - 0.5) * 2.0 * 100.0) as i64 }
            };
            *total += weight * amount.map_or(0, score);
        }
    }

    pub fn add_add_ons(&mut self, objects: &AddOnScores, now: Timestamp) -> Result<()> {
        for (AddOnCoordinate { resource_name, score_name }, weight) in &self.weights.add_ons {
            let names = self.candidates.iter().map(Candidate::name).collect_vec();
            let objects = objects.of(Some(&names), resource_name)?;
            for (total, candidate) in self.intrinsic.iter_mut().zip(self.candidates) {
                let Some(status) = objects.get(candidate.name()) else { continue };
                let expiry = status.valid_until.map(|last| last + Duration::from_millis(1));
                if expiry.is_some_and(|expiry| expiry <= now) {
                    self.expired.push(format!("{}/{resource_name}", candidate.name()));
                    continue;
                }
                self.next_expiry = self.next_expiry.into_iter().chain(expiry).min();
                let item = status.scores.iter().rfind(|item| item.name == *score_name);
                *total += weight * item.map_or(0, |item| i64::from(item.value));
            }
        }
        self.expired.sort();
        self.expired.dedup();
        Ok(())
    }

    /// Unweighted. Other Placements' decisions are read when first needed, which on a settled hub is rarely.
    pub fn balance(&self, index: usize) -> Result<i64> {
        if self.weights.balance == 0 {
            return Ok(0);
        }
        if let Some(scores) = self.balance.get() {
            return Ok(scores[index]);
        }
        let scores = balance::scores(self.cluster, self.candidates, self.current)?;
        Ok(self.balance.get_or_init(|| scores)[index])
    }

    /// The weighted sum of all but Spread, which depends on what else is selected.
    pub fn total(&self, index: usize) -> Result<i64> {
        let steady = if self.current.contains(self.candidates[index].name()) { MAX_SCORE } else { 0 };
        Ok(self.intrinsic[index] + self.weights.steady * steady + self.weights.balance * self.balance(index)?)
    }
}
