//! Says whether this replica may write for a module now.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, watch};
use tokio::time::Instant;

const FOR_GOOD: Duration = Duration::from_hours(100 * 365 * 24);

/// Asked just before each request is sent. Clones are the same fence.
#[derive(Clone)]
pub struct Fence(Arc<Shared>);

struct Shared {
    /// `None` while it is closed. Its receivers hear only of openings.
    open_until: watch::Sender<Option<Instant>>,
    in_flight: RwLock<()>,
}

impl Fence {
    /// For a host that needs no Lease.
    pub fn open() -> Self {
        Self::new(Some(Instant::now() + FOR_GOOD))
    }

    pub fn closed() -> Self {
        Self::new(None)
    }

    fn new(open_until: Option<Instant>) -> Self {
        Self(Arc::new(Shared { open_until: watch::Sender::new(open_until), in_flight: RwLock::new(()) }))
    }

    pub fn is_open(&self) -> bool {
        *self.0.open_until.borrow() > Some(Instant::now())
    }

    /// If it was closed or had run out, every subject runs again.
    pub fn open_until(&self, deadline: Instant) {
        self.0.open_until.send_if_modified(|until| until.replace(deadline) <= Some(Instant::now()));
    }

    /// No request starts after this. Those in flight go on.
    pub fn close(&self) {
        self.0.open_until.send_if_modified(|until| {
            *until = None;
            false
        });
    }

    /// Whether it is closed, and no request is in flight.
    pub fn is_drained(&self) -> bool {
        !self.is_open() && self.0.in_flight.try_write().is_ok()
    }

    /// Returns once the requests in flight have ended. It must be closed.
    pub async fn drained(&self) {
        drop(self.0.in_flight.write().await);
    }

    /// Calls back each time it opens, and never returns.
    pub fn on_opening<F: Fn() + Send>(&self, opened: F) -> impl Future<Output = ()> + Send + use<F> {
        let mut state = self.0.open_until.subscribe();
        async move {
            while state.changed().await.is_ok() {
                opened();
            }
        }
    }

    /// `None` if it is closed. The guard is held until the request ends.
    pub(super) async fn pass(&self) -> Option<RwLockReadGuard<'_, ()>> {
        let in_flight = self.0.in_flight.read().await;
        self.is_open().then_some(in_flight)
    }
}
