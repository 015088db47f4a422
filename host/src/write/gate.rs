//! Bounds one module's requests in flight and its rate, letting the most urgent through first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::contract::Priority;

/// A module may use this much of its rate at once.
const BURST: Duration = Duration::from_secs(1);

pub struct Gate {
    state: Mutex<State>,
    interval: Duration,
}

struct State {
    free: usize,
    waiting: BTreeMap<(Place, u64), oneshot::Sender<Permit>>,
    arrivals: u64,
    /// When the requests so far would have ended, had they come evenly at the rate.
    booked_until: Instant,
    paused_until: Instant,
}

/// A request's place in the line: by priority, then by how long its work has waited.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(Reverse<Priority>, Instant);

impl Place {
    /// With no earlier time, it goes last among those of its priority.
    pub fn new(priority: Priority, waiting_since: Option<Instant>) -> Self {
        Self(Reverse(priority), waiting_since.unwrap_or_else(Instant::now))
    }
}

pub struct Permit(Option<Arc<Gate>>);

impl Gate {
    pub fn new(concurrency: usize, per_second: u32) -> Arc<Self> {
        let now = Instant::now();
        let state =
            State { free: concurrency, waiting: BTreeMap::new(), arrivals: 0, booked_until: now, paused_until: now };
        Arc::new(Self { state: Mutex::new(state), interval: Duration::from_secs(1) / per_second.max(1) })
    }

    pub async fn enter(self: &Arc<Self>, place: Place) -> Option<Permit> {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.state.lock();
            state.arrivals += 1;
            let arrival = state.arrivals;
            state.waiting.insert((place, arrival), sender);
            self.admit(&mut state);
        }
        let permit = receiver.await.ok()?;
        let start = {
            let mut state = self.state.lock();
            state.booked_until = state.booked_until.max(Instant::now()) + self.interval;
            state.booked_until.checked_sub(BURST).unwrap_or(state.paused_until).max(state.paused_until)
        };
        if start > Instant::now() {
            tokio::time::sleep_until(start).await;
        }
        Some(permit)
    }

    /// Holds back new requests, as the server asked.
    pub fn pause(&self, duration: Duration) {
        let mut state = self.state.lock();
        state.paused_until = state.paused_until.max(Instant::now() + duration);
    }

    fn admit(self: &Arc<Self>, state: &mut State) {
        while state.free > 0
            && let Some((_, waiter)) = state.waiting.pop_first()
        {
            match waiter.send(Permit(Some(self.clone()))) {
                Ok(()) => state.free -= 1,
                // The waiter gave up. Disarming the permit keeps its Drop from taking this lock.
                Err(mut unused) => unused.0 = None,
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(gate) = &self.0 {
            let mut state = gate.state.lock();
            state.free += 1;
            gate.admit(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;

    #[tokio::test]
    async fn urgent_requests_pass_those_that_came_earlier() {
        let gate = Gate::new(1, 1000);
        let first = gate.enter(Place::new(Priority::Normal, None)).await;
        let [mut background, mut abandoned, mut urgent] = [Priority::Background, Priority::Urgent, Priority::Urgent]
            .map(|priority| Box::pin(gate.enter(Place::new(priority, None))));
        assert!(poll!(&mut background).is_pending() && poll!(&mut abandoned).is_pending());
        assert!(poll!(&mut urgent).is_pending());
        drop((abandoned, first));
        assert!(poll!(&mut background).is_pending());
        drop(urgent.await);
        assert!(background.await.is_some());
    }

    #[tokio::test]
    async fn work_that_was_planned_again_keeps_its_place() {
        let gate = Gate::new(1, 1000);
        let first = gate.enter(Place::new(Priority::Normal, None)).await;
        let [mut new, mut replanned] = [None, Some(Instant::now() - Duration::from_millis(1))]
            .map(|since| Box::pin(gate.enter(Place::new(Priority::Background, since))));
        assert!(poll!(&mut new).is_pending() && poll!(&mut replanned).is_pending());
        drop(first);
        assert!(poll!(&mut new).is_pending() && poll!(&mut replanned).is_ready());
    }

    #[tokio::test]
    async fn requests_past_the_burst_wait() {
        let gate = Gate::new(10, 1);
        assert!(poll!(Box::pin(gate.enter(Place::new(Priority::Normal, None)))).is_ready());
        let later: Vec<_> = (0..5).map(|_| Box::pin(gate.enter(Place::new(Priority::Normal, None)))).collect();
        assert!(poll!(futures::future::join_all(later)).is_pending());
    }
}
