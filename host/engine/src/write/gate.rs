//! Bounds one module's requests in flight and its rate, letting the most urgent through first. While an urgent
//! request is in flight, background ones go one at a time: more would take the server's time from it, and none would
//! let a request that hangs hold back the Events about it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kubewright_model::contract::{Limits, Priority};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// A module may use this much of its rate at once.
const BURST: Duration = Duration::from_secs(1);

pub struct Gate {
    state: Mutex<State>,
    interval: Duration,
    concurrency: usize,
    urgent_concurrency: usize,
}

struct State {
    /// By priority.
    in_flight: [usize; 3],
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

/// How many of a module's write requests have passed its gate and not ended, and how many wait at it.
pub struct WriteLoad {
    pub in_flight: usize,
    pub waiting: usize,
}

pub struct Permit {
    gate: Option<Arc<Gate>>,
    priority: Priority,
}

impl Gate {
    pub fn new(limits: &Limits) -> Arc<Self> {
        let now = Instant::now();
        let state =
            State { in_flight: [0; 3], waiting: BTreeMap::new(), arrivals: 0, booked_until: now, paused_until: now };
        Arc::new(Self {
            state: Mutex::new(state),
            interval: Duration::from_secs(1) / limits.writes_per_second.max(1),
            concurrency: limits.concurrent_writes,
            urgent_concurrency: limits.concurrent_urgent_writes,
        })
    }

    /// A request of this priority starts only while fewer than these are in flight, of any priority.
    pub fn concurrency(&self, priority: Priority) -> usize {
        if priority == Priority::Urgent { self.urgent_concurrency } else { self.concurrency }
    }

    pub fn urgent_waiting(&self) -> usize {
        let state = self.state.lock();
        state.waiting.keys().take_while(|(Place(Reverse(priority), _), _)| *priority == Priority::Urgent).count()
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

    pub fn load(&self) -> WriteLoad {
        let state = self.state.lock();
        let waiting = state.waiting.values().filter(|waiter| !waiter.is_closed()).count();
        WriteLoad { in_flight: state.in_flight.iter().sum(), waiting }
    }

    /// Holds back new requests, as the server asked.
    pub fn pause(&self, duration: Duration) {
        let mut state = self.state.lock();
        state.paused_until = state.paused_until.max(Instant::now() + duration);
    }

    fn admit(self: &Arc<Self>, state: &mut State) {
        while let Some(first) = state.waiting.first_entry()
            && let (Place(Reverse(priority), _), _) = *first.key()
            && state.in_flight.iter().sum::<usize>() < self.concurrency(priority)
            && (priority != Priority::Background
                || [Priority::Urgent, priority].iter().any(|it| state.in_flight[*it as usize] == 0))
        {
            match first.remove().send(Permit { gate: Some(self.clone()), priority }) {
                Ok(()) => state.in_flight[priority as usize] += 1,
                // The waiter gave up. Disarming the permit keeps its Drop from taking this lock.
                Err(mut unused) => unused.gate = None,
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let Some(gate) = &self.gate {
            let mut state = gate.state.lock();
            state.in_flight[self.priority as usize] -= 1;
            gate.admit(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;

    fn gate(concurrency: usize, writes_per_second: u32) -> Arc<Gate> {
        let (concurrent_writes, concurrent_urgent_writes) = (concurrency, concurrency);
        Gate::new(&Limits { concurrent_writes, concurrent_urgent_writes, writes_per_second, ..Limits::default() })
    }

    #[tokio::test]
    async fn urgent_requests_have_room_of_their_own_which_is_bounded() {
        let gate = Gate::new(&Limits { concurrent_writes: 1, concurrent_urgent_writes: 2, ..Limits::default() });
        let enter = |priority| Box::pin(gate.enter(Place::new(priority, None)));
        let (first, mut normal) = (enter(Priority::Normal).await, enter(Priority::Normal));
        assert!(poll!(&mut normal).is_pending());
        let (urgent, mut more_urgent) = (enter(Priority::Urgent).await, enter(Priority::Urgent));
        assert!(poll!(&mut more_urgent).is_pending());
        drop(first);
        drop(more_urgent.await);
        assert!(poll!(&mut normal).is_pending());
        drop(urgent);
        assert!(poll!(&mut normal).is_ready());
    }

    #[tokio::test]
    async fn urgent_requests_pass_those_that_came_earlier() {
        let gate = gate(1, 1000);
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
    async fn background_requests_go_one_at_a_time_beside_an_urgent_one() {
        let gate = gate(10, 1000);
        let urgent = gate.enter(Place::new(Priority::Urgent, None)).await;
        let _first = gate.enter(Place::new(Priority::Background, None)).await;
        let [mut background, mut normal] =
            [Priority::Background, Priority::Normal].map(|priority| Box::pin(gate.enter(Place::new(priority, None))));
        assert!(poll!(&mut background).is_pending() && poll!(&mut normal).is_ready());
        drop(urgent);
        assert!(poll!(&mut background).is_ready());
    }

    #[tokio::test]
    async fn work_that_was_planned_again_keeps_its_place() {
        let gate = gate(1, 1000);
        let first = gate.enter(Place::new(Priority::Normal, None)).await;
        let [mut new, mut replanned] = [None, Some(Instant::now() - Duration::from_millis(1))]
            .map(|since| Box::pin(gate.enter(Place::new(Priority::Background, since))));
        assert!(poll!(&mut new).is_pending() && poll!(&mut replanned).is_pending());
        drop(first);
        assert!(poll!(&mut new).is_pending() && poll!(&mut replanned).is_ready());
    }

    #[tokio::test]
    async fn requests_past_the_burst_wait() {
        let gate = gate(10, 1);
        assert!(poll!(Box::pin(gate.enter(Place::new(Priority::Normal, None)))).is_ready());
        let later: Vec<_> = (0..5).map(|_| Box::pin(gate.enter(Place::new(Priority::Normal, None)))).collect();
        assert!(poll!(futures::future::join_all(later)).is_pending());
    }
}
