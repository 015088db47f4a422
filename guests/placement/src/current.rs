//! A Placement's own decisions, as they are now.

use kubewright_sdk::Query;
use kubewright_sdk::prelude::*;
use rustc_hash::FxHashMap;

use crate::api::{DECISION, Decision, Entry, PLACEMENT_LABEL, PlacementMetadata};

/// The pass's own writes to them cause no further pass, unless it also calls [`follow`].
pub fn read(cluster: &Cluster, placement: &PlacementMetadata) -> Result<Vec<Decision>> {
    // One watch for all Placements. If the host may not have it, the read below starts a narrower one.
    cluster.query(&DECISION).hold_watch().ok();
    let mut decisions: Vec<Decision> = query(cluster, placement).ignoring_own_writes().list()?;
    // Puts `-decision-2` before `-decision-10`.
    decisions.sort_by_key(|decision| decision.metadata.name.len());
    Ok(decisions)
}

/// Has another pass follow this one, if its writes change the decisions.
pub fn follow(cluster: &Cluster, placement: &PlacementMetadata) -> Result<(), ReadError> {
    query(cluster, placement).list::<Decision>().map(drop)
}

fn query<'a>(cluster: &'a Cluster, placement: &PlacementMetadata) -> Query<'a> {
    cluster.query(&DECISION).in_namespace(&placement.namespace).labelled(PLACEMENT_LABEL, &placement.name)
}

pub struct Current<'a> {
    pub decisions: &'a [Decision],
    /// Each listed cluster's entry, and its place in the whole listing.
    entries: FxHashMap<&'a str, (usize, &'a Entry)>,
}

impl<'a> Current<'a> {
    pub fn new(decisions: &'a [Decision]) -> Self {
        let listed = decisions.iter().flat_map(Decision::entries).enumerate();
        let named = listed.filter(|(_, entry)| !entry.cluster_name.is_empty());
        Current {
            decisions,
            entries: named.map(|(place, entry)| (entry.cluster_name.as_str(), (place, entry))).collect(),
        }
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn contains(&self, cluster: &str) -> bool {
        self.entries.contains_key(cluster)
    }

    pub fn entry(&self, cluster: &str) -> Option<(usize, &'a Entry)> {
        self.entries.get(cluster).copied()
    }
}
