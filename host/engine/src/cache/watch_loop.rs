//! Keeps one watch current: lists, watches from the list's version, and lists again whenever that version is lost.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::OptionFuture;
use kubewright_model::backoff::Backoff;
use kubewright_model::cluster::{ApiError, Cluster, Scope};
use kubewright_model::text::one_line;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Quota;
use super::kind_cache::{KindCache, Watch, WatchId};
use crate::log_target;

/// A server that is starting refuses requests for a moment. A working watch is given up only after this long.
const REFUSAL_GRACE: Duration = Duration::from_secs(5);
/// A watch that lasts this long was healthy.
const HEALTHY_AFTER: Duration = Duration::from_secs(1);
/// Watches are how the host learns that the server is back, so they retry sooner than other work.
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// How often a kind that can be listed and not watched is listed.
const POLL_INTERVAL: Duration = Duration::from_secs(15);

pub struct WatchLoop {
    pub kind_cache: Weak<KindCache>,
    pub watch: WatchId,
    pub scope: Scope,
    pub cluster: Arc<dyn Cluster>,
    pub rediscover: Arc<Notify>,
}

/// What the loop knows from one request to the next.
#[derive(Default)]
struct Progress {
    /// Where the watch goes on from. Without one, a list comes first.
    version: Option<String>,
    backoff: Backoff,
    refused_since: Option<Instant>,
    /// The code of the failure that was last logged.
    logged: Option<u16>,
}

impl WatchLoop {
    /// Runs until it is aborted, which dropping its watch does.
    pub async fn run(self) {
        loop {
            tokio::select! {
                biased;
                () = self.cluster.history_lost() => self.log_lost_version(),
                () = self.list_and_watch() => {}
            }
        }
    }

    /// Never returns.
    async fn list_and_watch(&self) {
        let mut progress = Progress::default();
        loop {
            let delay = self.attempt(&mut progress).await;
            tokio::time::sleep(delay).await;
        }
    }

    /// Follows the cluster until a request ends or fails, and gives the time to wait before the next.
    async fn attempt(&self, progress: &mut Progress) -> Duration {
        let must_list = progress.version.is_none();
        let version = match &mut progress.version {
            Some(version) => version,
            None => match self.list().await {
                Ok(version) => {
                    progress.refused_since = None;
                    progress.version.insert(version)
                }
                Err(error) => return self.fail(error, progress),
            },
        };
        let started = Instant::now();
        let result = self.watch_from(version).await;
        if started.elapsed() >= HEALTHY_AFTER && result.as_ref().err().is_none_or(|error| error.code == 0) {
            progress.backoff.reset();
            progress.logged = None;
        }
        let resource = self.scope.kind.resource();
        match result {
            Ok(()) => progress.refused_since = None,
            // 410: the version is too old. 504: the server gave up waiting to reach it.
            Err(error) if matches!(error.code, 410 | 504) => {
                self.log_lost_version();
                progress.version = None;
            }
            // The kind has no watch, as metrics have none, or RBAC allows `list` alone.
            Err(error) if matches!(error.code, 403 | 405) && must_list => {
                if progress.logged.replace(error.code) != Some(error.code) {
                    let cause = one_line(&error.message);
                    tracing::warn!("cannot watch {resource}, so it is listed every {POLL_INTERVAL:?}: {cause}");
                }
                self.with_watch(|watch| watch.broken_since = None);
                progress.version = None;
                return POLL_INTERVAL;
            }
            // The next list tells whether the kind may still be read.
            Err(error) if matches!(error.code, 403 | 405) => progress.version = None,
            Err(error) => return self.fail(error, progress),
        }
        progress.backoff.next_delay().min(LONGEST_DELAY)
    }

    fn fail(&self, error: ApiError, progress: &mut Progress) -> Duration {
        if error.code == 404 {
            self.rediscover.notify_one();
        }
        // A reader may have another account to try, so it is the one to report a refused list.
        if progress.logged.replace(error.code) != Some(error.code) && error.code != 403 {
            let (resource, cause) = (self.scope.kind.resource(), one_line(&error.message));
            tracing::warn!(target: log_target::PROBLEMS, "cannot watch {resource}: {cause}");
        }
        let mut lasting = false;
        if error.is_transient() {
            progress.refused_since = None;
        } else if progress.refused_since.get_or_insert_with(Instant::now).elapsed() >= REFUSAL_GRACE {
            (lasting, progress.version) = (true, None);
        }
        let delay = progress.backoff.next_delay().min(LONGEST_DELAY).max(error.retry_after.unwrap_or_default());
        self.with_kind_cache(|kind_cache| kind_cache.fail(self.watch, error.into(), lasting));
        delay
    }

    /// Fills the watch, and gives the version to go on from.
    async fn list(&self) -> Result<String, ApiError> {
        let listing = loop {
            let quota = self.with_watch(|watch| Some(watch.payer()?.quota.clone())).flatten();
            let _one_list = OptionFuture::from(quota.as_ref().map(Quota::begin_list)).await;
            let max_bytes = self.with_watch(|watch| watch.max_bytes()).unwrap_or(usize::MAX);
            let scope = Scope { max_bytes, ..self.scope.clone() };
            self.with_watch(|watch| watch.store.begin_list());
            match self.cluster.list(&scope).await {
                // This aborts the loop, unless a trusted reader has come meanwhile, for whom it lists again.
                Err(error) if error == ApiError::too_large() => {
                    self.with_kind_cache(|kind_cache| kind_cache.overflow(self.watch));
                    tokio::task::yield_now().await;
                }
                listing => break listing?,
            }
        };
        let version = listing.version.clone();
        self.with_kind_cache(|kind_cache| kind_cache.finish_list(self.watch, listing));
        Ok(version)
    }

    /// Takes in changes until the server ends the stream.
    async fn watch_from(&self, version: &mut String) -> Result<(), ApiError> {
        let mut changes = self.cluster.watch(&self.scope, version).await?;
        self.with_watch(|watch| watch.broken_since = None);
        while let Some(change) = changes.try_next().await? {
            if change.version() != 0 {
                *version = change.version().to_string();
            }
            self.with_kind_cache(|kind_cache| kind_cache.observe(self.watch, change));
        }
        Ok(())
    }

    fn log_lost_version(&self) {
        tracing::debug!("the watch on {} lost its version, and lists again", self.scope.kind.resource());
    }

    fn with_kind_cache<T>(&self, action: impl FnOnce(&KindCache) -> T) -> Option<T> {
        self.kind_cache.upgrade().as_deref().map(action)
    }

    fn with_watch<T>(&self, action: impl FnOnce(&mut Watch) -> T) -> Option<T> {
        self.kind_cache.upgrade()?.with_watch(self.watch, action)
    }
}
