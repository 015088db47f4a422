//! What our functions share.

use std::collections::BTreeMap;
use std::sync::Arc;

use regex_automata::nfa::thompson::pikevm;

use crate::add_on_scores::ByCluster;
use crate::cel::meter::Meter;

#[derive(Default)]
pub struct State {
    pub meter: Meter,
    pub scores: Scores,
    /// Compiled patterns, each with its scratch space.
    pub patterns: BTreeMap<String, (pikevm::PikeVM, pikevm::Cache)>,
}

/// AddOnPlacementScores, by name.
#[derive(Default)]
pub struct Scores {
    pub read: BTreeMap<String, Arc<ByCluster>>,
    /// The name and the cluster of one that an expression needs, and that has not been read.
    pub wanted: Option<(String, String)>,
}
