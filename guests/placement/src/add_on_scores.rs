//! AddOnPlacementScores, read on demand: one name across many clusters at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use kubewright_sdk::prelude::*;
use rustc_hash::FxHashMap;

use crate::api::{SCORE, ScoreStatus};

/// The host keeps the names that a read is limited to. Past this many, it is cheaper to read the whole hub's scores.
const FEW_CLUSTERS: usize = 2000;

/// What has been read of the objects of one name.
#[derive(Clone, Default)]
pub struct ByCluster {
    /// `None` for a cluster that was asked for and has no such object.
    objects: FxHashMap<String, Option<ScoreStatus>>,
    is_whole_hub: bool,
}

impl ByCluster {
    pub fn get(&self, cluster: &str) -> Option<&ScoreStatus> {
        self.objects.get(cluster)?.as_ref()
    }

    /// Whether it is known if this cluster has one.
    pub fn covers(&self, cluster: &str) -> bool {
        self.is_whole_hub || self.objects.contains_key(cluster)
    }
}

pub struct AddOnScores<'a> {
    cluster: &'a Cluster,
    read: RefCell<BTreeMap<String, Arc<ByCluster>>>,
}

impl<'a> AddOnScores<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        AddOnScores { cluster, read: RefCell::default() }
    }

    /// At least these clusters', or with `None` the whole hub's. Others then neither cost a call anything nor cause one.
    pub fn of(&self, clusters: Option<&[&str]>, name: &str) -> Result<Arc<ByCluster>, ReadError> {
        let mut read = self.read.borrow_mut();
        let known = read.entry(name.to_owned()).or_default();
        let unknown = clusters.map(|clusters| Vec::from_iter(clusters.iter().copied().filter(|it| !known.covers(it))));
        if known.is_whole_hub || unknown.as_ref().is_some_and(Vec::is_empty) {
            return Ok(known.clone());
        }
        let unknown = unknown.filter(|clusters| clusters.len() <= FEW_CLUSTERS);
        let found = self.list(unknown.as_deref(), name)?;
        let ByCluster { objects, is_whole_hub } = Arc::make_mut(known);
        *is_whole_hub = unknown.is_none();
        objects.reserve(found.len());
        for Score { metadata, status } in found {
            // One pass goes by one version of each object.
            objects.entry(metadata.namespace).or_insert(Some(status));
        }
        for cluster in unknown.into_iter().flatten() {
            if !objects.contains_key(cluster) {
                objects.insert(cluster.to_owned(), None);
            }
        }
        Ok(known.clone())
    }

    fn list(&self, clusters: Option<&[&str]>, name: &str) -> Result<Vec<Score>, ReadError> {
        let query = self.cluster.query(&SCORE).named(name);
        match if let Some(clusters) = clusters { query.in_namespaces(clusters.iter().copied()) } else { query }.list() {
            // No object can have that name, or this hub has no add-on scores at all.
            Err(ReadError::Invalid(_) | ReadError::NoSuchKind(_)) => Ok(Vec::new()),
            other => other,
        }
    }
}

#[derive(Deserialize)]
struct Score {
    metadata: Location,
    #[serde(default)]
    status: ScoreStatus,
}

#[derive(Deserialize)]
struct Location {
    namespace: String,
}
