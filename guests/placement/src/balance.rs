//! The Balance prioritizer: a cluster scores less the more decisions of other Placements list it.

use std::borrow::Cow;

use kubewright_sdk::prelude::*;
use rustc_hash::FxHashMap;

use crate::api::{DECISION, Decision};
use crate::current::Current;
use crate::predicates::Candidate;

/// This is the largest read of a pass, so names are borrowed from it.
#[derive(Deserialize)]
struct Listed<'a> {
    #[serde(borrow)]
    status: Option<Status<'a>>,
}

#[derive(Deserialize)]
struct Status<'a> {
    #[serde(borrow, default)]
    decisions: Vec<Name<'a>>,
}

#[derive(Deserialize)]
struct Name<'a> {
    #[serde(borrow, rename = "clusterName")]
    cluster: Cow<'a, str>,
}

/// Each candidate's score. The read is untracked: Placements that followed each other's decisions would never rest.
pub fn scores(cluster: &Cluster, candidates: &[Candidate], current: &Current) -> Result<Vec<i64>> {
    let json = cluster.query(&DECISION).project(["status.decisions.clusterName"]).untracked().list_json()?;
    let all: Vec<Listed> = serde_json::from_str(str::from_utf8(&json)?)?;
    let mut uses = FxHashMap::<&str, u32>::default();
    for name in all.iter().flat_map(|decision| &decision.status).flat_map(|status| &status.decisions) {
        *uses.entry(&name.cluster).or_default() += 1;
    }
    for own in current.decisions.iter().flat_map(Decision::entries) {
        uses.entry(&own.cluster_name).and_modify(|count| *count = count.saturating_sub(1));
    }
    let most = uses.values().copied().max().unwrap_or(0);
    let score = |candidate: &Candidate| match uses.get(candidate.name()) {
        None | Some(0) => 100,
        Some(&count) => 2 * (100.0 * (0.5 - f64::from(count) / f64::from(most))) as i64,
    };
    Ok(candidates.iter().map(score).collect())
}
