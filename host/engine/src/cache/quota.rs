//! What a third party makes the host keep, counted against its `cacheSize`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use by_address::ByAddress;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// What is kept for one module. Its versions share it, because watches outlive a swap. Its candidates have their own.
#[derive(Debug, Default)]
pub struct Kept {
    bytes: AtomicUsize,
    listing: Arc<Mutex<()>>,
}

/// One version's limit on that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quota {
    pub kept: ByAddress<Arc<Kept>>,
    pub limit: usize,
}

/// A part of a quota, given back when it is dropped.
#[derive(Debug)]
pub struct Charge {
    pub quota: Quota,
    bytes: usize,
}

impl Quota {
    /// As users spell it. Every refusal names it.
    pub const NAME: &str = "limits.cacheSize";

    pub fn charge(&self) -> Charge {
        Charge { quota: self.clone(), bytes: 0 }
    }

    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.kept.bytes.load(Ordering::Relaxed))
    }

    /// A list is counted only when it has ended, so a module has one on its way at a time.
    pub async fn begin_list(&self) -> OwnedMutexGuard<()> {
        self.kept.listing.clone().lock_owned().await
    }

    /// Why `what` is refused.
    pub fn refusal(&self, what: &str) -> String {
        let mebibytes = self.limit as f64 / f64::from(1 << 20);
        format!("{what} would take the module past its {} of {mebibytes} MiB", Self::NAME)
    }
}

impl Charge {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns false, and stays as it is, if it would grow past the limit.
    #[must_use]
    pub fn resize(&mut self, bytes: usize) -> bool {
        let resized = |total: usize| {
            let total = (total - self.bytes).saturating_add(bytes);
            (bytes <= self.bytes || total <= self.quota.limit).then_some(total)
        };
        let fits = self.quota.kept.bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, resized).is_ok();
        if fits {
            self.bytes = bytes;
        }
        fits
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.quota.kept.bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
