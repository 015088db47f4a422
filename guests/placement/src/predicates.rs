//! Finds the candidates that meet a Placement's predicates.
//!
//! Label selectors go into the queries, and each query asks only for the fields that are used, so a change to a
//! cluster wakes only the Placements that it can affect.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use kubewright_sdk::prelude::*;
use kubewright_sdk::{InvalidSelector, Operator, Path, Query};
use serde_json::value::RawValue;

use crate::add_on_scores::{AddOnScores, ByCluster};
use crate::api::{CLUSTER, ClaimSelector, ManagedCluster, PredicateSpec};
use crate::candidate::{CLAIMS, Candidate, label_path};
use crate::cel::{self, Fault, Limit, Verdict};
use crate::memo::Memo;
use crate::misconfiguration::Misconfiguration;
use crate::sets::{IDENTITY, Sets};

/// A label selector and a claim selector.
#[derive(Default)]
pub struct Matcher {
    labels: Selector,
    claims: Selector,
}

impl Matcher {
    pub fn compile(labels: &LabelSelector, claims: &ClaimSelector) -> Result<Matcher, InvalidSelector> {
        let claims = LabelSelector { match_expressions: claims.match_expressions.clone(), ..LabelSelector::default() };
        Ok(Matcher { labels: labels.compile()?, claims: claims.compile()? })
    }

    pub fn matches(&self, cluster: &ManagedCluster) -> bool {
        self.labels.matches(&cluster.metadata.labels) && self.matches_claims(cluster)
    }

    pub fn fields(&self) -> impl Iterator<Item = Path> {
        self.labels.keys().map(label_path).chain(self.claim_field())
    }

    fn matches_claims(&self, cluster: &ManagedCluster) -> bool {
        self.claims.matches_with(|name| cluster.claim(name))
    }

    fn claim_field(&self) -> Option<Path> {
        self.claims.keys().next().map(|_| CLAIMS.into())
    }

    /// Leaves the labels to the host, and also clusters that have a required claim value nowhere.
    fn narrow<'q>(&self, query: Query<'q>) -> Query<'q> {
        let required = self.claims.0.iter().filter_map(|term| match (term.operator, &term.values[..]) {
            (Operator::In, [only]) if !only.is_empty() => Some(only),
            _ => None,
        });
        required.fold(query.matching(&self.labels), |query, value| {
            query.where_field(Path::from(CLAIMS).child("value"), value)
        })
    }
}

#[derive(Default)]
pub struct Predicate {
    /// Its place in the spec; `None` stands in for an empty list, and matches everything.
    index: Option<usize>,
    matcher: Matcher,
    cel: cel::Selector,
}

impl Predicate {
    pub fn compile_all(specs: &[PredicateSpec]) -> Result<Vec<Predicate>, Misconfiguration> {
        if specs.is_empty() {
            return Ok(vec![Predicate::default()]);
        }
        let compile = |(index, spec): (usize, &PredicateSpec)| {
            let invalid = |detail: String| Misconfiguration::at("Predicate", format!("predicates[{index}]: {detail}"));
            let parts = &spec.required_cluster_selector;
            let matcher = Matcher::compile(&parts.label_selector, &parts.claim_selector)
                .map_err(|error| invalid(error.to_string()))?;
            let cel = cel::Selector::compile(&parts.cel_selector.cel_expressions).map_err(|refusal| {
                let mut problem = invalid(refusal.message);
                problem.is_our_limit = refusal.is_our_limit;
                problem
            })?;
            Ok(Predicate { index: Some(index), matcher, cel })
        };
        specs.iter().enumerate().map(compile).collect()
    }

    fn fields(&self) -> impl Iterator<Item = Path> {
        let of_cel = self.cel.fields().iter().flat_map(|path| match path.is_empty() {
            true => vec!["metadata".into(), "spec".into(), "status".into()],
            false => vec![Path(path.clone())],
        });
        of_cel.chain(self.matcher.claim_field()).chain(IDENTITY.map(Path::from))
    }

    /// A hash of all that its verdict on a cluster depends on, besides the spec. `scores` are those that it names.
    fn inputs(&self, name: &str, json: &str, scores: &[Arc<ByCluster>]) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        (self.index, json).hash(&mut hasher);
        for objects in scores {
            objects.get(name).map(|status| &status.scores).hash(&mut hasher);
        }
        (!self.cel.computes_score_names).then(|| hasher.finish())
    }

    pub fn has_cel(&self) -> bool {
        !self.cel.is_empty()
    }

    /// Whether a cluster that the narrowed query gave is a candidate, and passes the claim part.
    fn admits(&self, member: &ManagedCluster) -> bool {
        member.metadata.deletion_timestamp.is_none() && self.matcher.matches_claims(member)
    }
}

/// What went wrong in CEL.
#[derive(Default)]
pub struct CelReport {
    /// An error of each cluster that met no predicate: a limit of ours, or else the first.
    pub errors: BTreeMap<String, Fault>,
}

impl CelReport {
    /// Whether a cluster counts as matching after this verdict.
    fn judge(&mut self, name: &str, verdict: Verdict) -> bool {
        verdict.unwrap_or_else(|fault| {
            if matches!(fault, Fault::Limit(limit) if limit.is_ours()) || !self.errors.contains_key(name) {
                self.errors.insert(name.to_owned(), fault);
            }
            false
        })
    }

    /// The widest limit that kept a cluster from matching.
    pub fn exceeded(&self) -> Option<Limit> {
        self.errors.values().filter_map(|fault| if let Fault::Limit(limit) = fault { Some(*limit) } else { None }).max()
    }
}

pub struct Search<'a, 'r> {
    pub cluster: &'r Cluster,
    pub sets: &'a Sets,
    pub scores: &'r AddOnScores<'r>,
    /// The fields that later stages read.
    pub fields: BTreeSet<Path>,
}

impl<'a> Search<'a, '_> {
    /// The matching clusters, in name order.
    pub fn run(&self, predicates: &[Predicate], memo: &mut Memo) -> Result<(Vec<Candidate<'a>>, CelReport)> {
        if !self.sets.eligible.is_empty() {
            // Otherwise each selector would start its own watch, and a server may read every cluster for each.
            self.cluster.query(&CLUSTER).hold_watch()?;
        }
        let (matched, mut report) = self.among(predicates, memo, true)?;
        // The cause may be a misspelt label, which only shows as an error in the clusters that the queries left out.
        if matched.is_empty() && report.errors.is_empty() && predicates.iter().any(|each| !each.cel.labels.0.is_empty())
        {
            report = self.among(predicates, &mut Memo::default(), false)?.1;
            report.errors.retain(|_, fault| !matches!(fault, Fault::Limit(_)));
        }
        Ok((matched, report))
    }

    fn among(
        &self,
        predicates: &[Predicate],
        memo: &mut Memo,
        with_cel_labels: bool,
    ) -> Result<(Vec<Candidate<'a>>, CelReport)> {
        let context = cel::Context::new();
        let mut matched: Vec<Candidate> = Vec::new();
        let mut report = CelReport::default();
        for predicate in predicates {
            let fields: BTreeSet<Path> = predicate.fields().chain(self.fields.iter().cloned()).collect();
            let mut refused = BTreeSet::new();
            for set in &self.sets.eligible {
                let Some(members) = &set.members else { continue };
                let query = self.cluster.query(&CLUSTER).matching(members).project(fields.clone());
                let query = predicate.matcher.narrow(if with_cel_labels {
                    query.matching(&predicate.cel.labels)
                } else {
                    query
                });
                let is_open = |member: &ManagedCluster| {
                    let name = &member.metadata.name;
                    predicate.admits(member)
                        && matched.binary_search_by(|other| other.name().cmp(name)).is_err()
                        && !refused.contains(name)
                };
                let mut found: Vec<ManagedCluster>;
                if predicate.has_cel() {
                    let parse = |json: Box<RawValue>| Ok((serde_json::from_str(json.get())?, json));
                    let mut open: Vec<_> = query.list()?.into_iter().map(parse).collect::<Result<_>>()?;
                    open.retain(|(member, _)| is_open(member));
                    let verdicts = self.evaluate(predicate, &open, &context, memo)?;
                    found = Vec::new();
                    for ((member, _), verdict) in open.into_iter().zip(verdicts) {
                        if report.judge(&member.metadata.name, verdict) {
                            found.push(member);
                        } else {
                            refused.insert(member.metadata.name);
                        }
                    }
                } else {
                    found = query.list()?;
                    found.retain(is_open);
                }
                let candidate =
                    |cluster| Candidate { cluster, set: &set.name, predicate: predicate.index, avoided: false };
                let is_in_order = matched.is_empty();
                matched.extend(found.into_iter().map(candidate));
                if !is_in_order {
                    matched.sort_by(|a, b| a.name().cmp(b.name()));
                }
            }
        }
        for candidate in &matched {
            report.errors.remove(candidate.name());
        }
        Ok((matched, report))
    }

    /// The verdict of a predicate's CEL on each of these clusters, which come with their JSON.
    fn evaluate(
        &self,
        predicate: &Predicate,
        clusters: &[(ManagedCluster, Box<RawValue>)],
        context: &cel::Context,
        memo: &mut Memo,
    ) -> Result<Vec<Verdict>, ReadError> {
        let names: Vec<&str> = clusters.iter().map(|(member, _)| &*member.metadata.name).collect();
        let named = predicate.cel.score_names.iter().map(|name| self.scores.of(Some(&names), name));
        let named: Vec<_> = named.collect::<Result<_, _>>()?;
        // An expression can spell out any other cluster, too.
        let read_scores = |name: &str, cluster: &str| self.scores.of(names.contains(&cluster).then_some(&names), name);
        let judge = |(member, json): &(ManagedCluster, Box<RawValue>)| {
            let inputs = predicate.inputs(&member.metadata.name, json.get(), &named);
            memo.recall_or(inputs, context, || predicate.cel.matches(json.get(), context, &read_scores))
        };
        clusters.iter().map(judge).collect()
    }
}
