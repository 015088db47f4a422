//! Checks on the ServiceAccounts that reads and writes name. The cache is shared, so the server's own RBAC never
//! sees most reads.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kubewright_model::cluster::Cluster;
use kubewright_model::contract::ReadError;
use kubewright_model::object::{Account, Filter, Kind, Projection, ServedKind};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cache::{Cache, Lookup, Reading, Shape};
use crate::retry::attempting;

const TRUST_ALLOWED: Duration = Duration::from_secs(30);
/// Short, so that a new RoleBinding soon takes effect.
const TRUST_DENIED: Duration = Duration::from_secs(1);

type Question = (Account, Kind, Option<String>, Option<String>);

pub struct Accounts {
    cluster: Arc<dyn Cluster>,
    cache: Arc<Cache>,
    /// Recent verdicts, with the time until which each is trusted.
    reviews: Mutex<HashMap<Question, (bool, Instant)>>,
}

impl Accounts {
    pub fn new(cluster: Arc<dyn Cluster>, cache: Arc<Cache>) -> Self {
        Self { cluster, cache, reviews: Mutex::default() }
    }

    /// The server lets anyone impersonate an account that does not exist, with whatever its name is bound to.
    pub async fn require_account(&self, account: &Account, reading: Reading<'_>) -> Result<(), ReadError> {
        let filter = Filter::key(&account.key());
        filter.validate().map_err(ReadError::Denied)?;
        let lookup = Lookup::new(filter, Shape::Projected(Projection::new([])));
        let found = self.cache.kind_cache(&Kind::new("v1", "ServiceAccount"), reading)?.read(&lookup, reading).await?;
        if found.objects.is_empty() { Err(ReadError::Denied(format!("{account} does not exist"))) } else { Ok(()) }
    }

    pub async fn require_access(
        &self,
        account: &Account,
        kind: &ServedKind,
        filter: &Filter,
        attempts: usize,
    ) -> Result<(), ReadError> {
        let question = (account.clone(), kind.kind.clone(), filter.namespace.clone(), filter.name.clone());
        let asked = Instant::now();
        let known = self.reviews.lock().get(&question).copied().filter(|(_, until)| asked < *until);
        let allowed = match known {
            Some((allowed, _)) => allowed,
            None => {
                let allowed = attempting(attempts, || self.cluster.may_read(account, kind, filter)).await?;
                let mut verdicts = self.reviews.lock();
                if verdicts.len() == verdicts.capacity() {
                    verdicts.retain(|_, (_, until)| asked < *until);
                }
                verdicts.insert(question, (allowed, asked + if allowed { TRUST_ALLOWED } else { TRUST_DENIED }));
                allowed
            }
        };
        if allowed {
            return Ok(());
        }
        let place = filter.namespace.as_ref().map_or("across the cluster".into(), |it| format!("in namespace {it:?}"));
        Err(ReadError::Denied(format!("{account} may not read {} {place}", kind.resource())))
    }
}
