//! AddOnPlacementScores, read on demand: one name across all clusters at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use kubewright_sdk::prelude::*;

use crate::api::{SCORE, ScoreStatus};

/// The objects of one name, by cluster.
pub type ByCluster = Arc<BTreeMap<String, ScoreStatus>>;

pub struct AddOnScores<'a> {
    cluster: &'a Cluster,
    read: RefCell<BTreeMap<String, ByCluster>>,
}

impl<'a> AddOnScores<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        AddOnScores { cluster, read: RefCell::default() }
    }

    pub fn named(&self, name: &str) -> Result<ByCluster, ReadError> {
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

        if let Some(known) = self.read.borrow().get(name) {
            return Ok(known.clone());
        }
        let objects = match self.cluster.query(&SCORE).named(name).list::<Score>() {
            // No object can have that name, or this hub has no add-on scores at all.
            Err(ReadError::Invalid(_) | ReadError::NoSuchKind(_)) => Vec::new(),
            other => other?,
        };
        let by_cluster = Arc::new(objects.into_iter().map(|score| (score.metadata.namespace, score.status)).collect());
        Ok(self.read.borrow_mut().entry(name.to_owned()).or_insert(by_cluster).clone())
    }
}
