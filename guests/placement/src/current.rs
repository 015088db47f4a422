//! A Placement's own decisions, as they are now.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;

use crate::api::{DECISION, Decision, Entry, PLACEMENT_LABEL, PlacementMetadata};

pub fn read(cluster: &Cluster, placement: &PlacementMetadata) -> Result<Vec<Decision>> {
    let query = cluster.query(&DECISION).in_namespace(&placement.namespace).labelled(PLACEMENT_LABEL, &placement.name);
    let mut decisions: Vec<Decision> = query.list()?;
    // Puts `-decision-2` before `-decision-10`.
    decisions.sort_by_key(|decision| decision.metadata.name.len());
    Ok(decisions)
}

pub struct Current<'a> {
    pub decisions: &'a [Decision],
    /// Each listed cluster's entry, and its place in the whole listing.
    entries: BTreeMap<&'a str, (usize, &'a Entry)>,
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
