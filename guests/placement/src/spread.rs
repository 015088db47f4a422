//! Spread constraints: how many selected clusters each domain has, and what one more would do to the skew.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::api::{SpreadConstraint, TopologyKeyType, WhenUnsatisfiable};
use crate::predicates::Candidate;
use crate::prioritizers::MAX_SCORE;

/// One constraint. Its domains are the values that the candidates have; a cluster without the key is exempt.
#[derive(Clone)]
struct Term {
    max_skew: usize,
    is_strict: bool,
    /// By candidate.
    domains: Vec<Option<usize>>,
    /// The selected clusters, by domain.
    counts: Vec<usize>,
    fewest: usize,
    most: usize,
}

impl Term {
    fn new(constraint: &SpreadConstraint, candidates: &[Candidate]) -> Term {
        let mut known = BTreeMap::new();
        let mut domains = Vec::new();
        for Candidate { cluster, .. } in candidates {
            let value = match constraint.topology_key_type {
                TopologyKeyType::Label => cluster.label(&constraint.topology_key),
                TopologyKeyType::Claim => cluster.claim(&constraint.topology_key),
            };
            let next = known.len();
            domains.push(value.map(|value| *known.entry(value).or_insert(next)));
        }
        Term {
            max_skew: usize::try_from(constraint.max_skew).unwrap_or(0).max(1),
            is_strict: constraint.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule,
            domains,
            counts: vec![0; known.len()],
            fewest: 0,
            most: 0,
        }
    }

    /// How far a candidate's domain is ahead of the emptiest.
    fn lead(&self, candidate: usize) -> Option<usize> {
        self.domains[candidate].map(|domain| self.counts[domain] - self.fewest)
    }

    fn excess_with(&self, candidate: usize) -> usize {
        self.lead(candidate).map_or(0, |lead| (lead + 1).saturating_sub(self.max_skew))
    }

    fn skew(&self) -> usize {
        self.most - self.fewest
    }

    /// From 100 in the emptiest domain to -100 in the fullest.
    fn score(&self, candidate: usize) -> i64 {
        self.lead(candidate).map_or(0, |lead| MAX_SCORE - 2 * MAX_SCORE * lead as i64 / self.skew().max(1) as i64)
    }
}

#[derive(Clone)]
pub struct Spread {
    terms: Vec<Term>,
}

impl Spread {
    pub fn new(constraints: &[SpreadConstraint], candidates: &[Candidate]) -> Spread {
        Spread { terms: constraints.iter().map(|constraint| Term::new(constraint, candidates)).collect() }
    }

    /// Whether it can stop a selection short.
    pub fn is_strict(&self) -> bool {
        self.terms.iter().any(|term| term.is_strict)
    }

    pub fn add(&mut self, candidate: usize) {
        for term in &mut self.terms {
            if let Some(domain) = term.domains[candidate] {
                term.counts[domain] += 1;
                (term.fewest, term.most) = term.counts.iter().copied().minmax().into_option().unwrap_or_default();
            }
        }
    }

    /// Candidates with equal domains are alike to every constraint.
    pub fn domains(&self, candidate: usize) -> Vec<Option<usize>> {
        self.terms.iter().map(|term| term.domains[candidate]).collect()
    }

    pub fn admits(&self, candidate: usize) -> bool {
        self.terms.iter().all(|term| !term.is_strict || term.excess_with(candidate) == 0)
    }

    /// By how much adding the candidate would overstep each constraint, the most important first.
    pub fn excess_with(&self, candidate: usize) -> impl Iterator<Item = usize> {
        self.terms.iter().map(move |term| term.excess_with(candidate))
    }

    /// By how much the selection oversteps each constraint; `None` if it oversteps a strict one.
    pub fn excess(&self) -> Option<Vec<usize>> {
        let excess = |term: &Term| {
            Some(term.skew().saturating_sub(term.max_skew)).filter(|excess| *excess == 0 || !term.is_strict)
        };
        self.terms.iter().map(excess).collect()
    }

    pub fn total_skew(&self) -> i64 {
        self.terms.iter().map(|term| term.skew() as i64).sum()
    }

    /// The Spread prioritizer: an average in which each constraint counts twice as much as the next.
    pub fn score(&self, candidate: usize) -> i64 {
        let (sum, weight) = self
            .terms
            .iter()
            .fold((0.0, 0.0), |(sum, weight), term| (2.0 * sum + term.score(candidate) as f64, 2.0 * weight + 1.0));
        (sum / f64::max(weight, 1.0)) as i64
    }
}
