//! Turns how a run ended into when its subject runs next.

use std::time::Duration;

use kubewright_model::backoff::Backoff;
use tokio::time::Instant;

use super::cpu_share::CpuShare;
use crate::schedule::{Cause, Next, Pause, Trigger};

/// A conflict means "plan again". Only after this many in a row is it slowed down like a failure.
const FREE_CONFLICTS: u32 = 10;
/// Keeps a plan that asks for a time in the past from spinning.
const SHORTEST_TIMER: Duration = Duration::from_millis(10);
const LONGEST_TIMER: Duration = Duration::from_secs(365 * 24 * 3600);
/// A subject that sets a shorter timer than this is waking itself, and may be found never to settle.
const PERIODIC: Duration = Duration::from_millis(500);
/// About what each write that waits adds to the time until all are sent, and the most that is waited for them.
const TIME_PER_WAITING_WRITE: Duration = Duration::from_millis(3);
const LONGEST_YIELD: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pacing {
    Live,
    /// One call and one write at a time, with no timers and no waiting, which gives the same result every time.
    /// A subject that does not settle is halted.
    Deterministic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    /// It made progress, and the next run has more to do.
    Unfinished,
    Conflict,
    /// `is_news` if its failed writes are not those that the call was told of.
    Failed {
        is_news: bool,
    },
}

/// What pacing needs to know of a run.
pub struct Summary {
    pub ending: Ending,
    /// The delay that the plan asked for.
    pub requeue: Option<Duration>,
    /// If it keeps rewriting an object: how long it is slowed down for.
    pub flapping: Option<Duration>,
    pub computed: Duration,
    /// If it made an urgent write: how many of those other subjects have yet to send.
    pub urgent_waiting: usize,
}

/// One subject's history, as far as it decides the next run.
#[derive(Default)]
pub struct Pacer {
    backoff: Backoff,
    conflicts: u32,
    cpu_share: CpuShare,
}

impl Pacer {
    pub fn next(&mut self, pacing: Pacing, run: &Summary) -> Next {
        self.conflicts = if run.ending == Ending::Conflict { self.conflicts.saturating_add(1) } else { 0 };
        let retry = match (run.ending, pacing) {
            (Ending::Done, _) | (Ending::Failed { is_news: false }, Pacing::Deterministic) => None,
            (Ending::Unfinished, _) | (_, Pacing::Deterministic) => Some(Duration::ZERO),
            (Ending::Conflict, _) if !self.keeps_conflicting() => Some(Duration::ZERO),
            (Ending::Conflict | Ending::Failed { .. }, _) => Some(self.backoff.next_delay()),
        };
        if run.ending == Ending::Done {
            self.backoff.reset();
        }
        let retry = retry.map(|delay| (delay, Cause { trigger: Trigger::Retry, outside: false }));
        match (pacing, run.flapping) {
            (Pacing::Deterministic, Some(_)) => Next::Halt,
            (Pacing::Deterministic, None) => Next::Resume { timer: retry, pause: Pause::default() },
            (Pacing::Live, flapping) => {
                let requeue = run.requeue.map(|delay| {
                    let cause = Cause { trigger: Trigger::Timer, outside: delay >= PERIODIC && flapping.is_none() };
                    (delay.clamp(SHORTEST_TIMER, LONGEST_TIMER), cause)
                });
                // A run that only sees its own writes can wait until other subjects have sent their urgent ones.
                let ahead = if run.ending == Ending::Done { run.urgent_waiting } else { 0 };
                let pause = Pause {
                    own: flapping.unwrap_or(TIME_PER_WAITING_WRITE.mul_f64(ahead as f64).min(LONGEST_YIELD)),
                    is_backoff: flapping.is_some(),
                    any: self.cpu_share.add(run.computed, Instant::now()),
                };
                Next::Resume { timer: retry.into_iter().chain(requeue).min_by_key(|(delay, _)| *delay), pause }
            }
        }
    }

    pub fn keeps_conflicting(&self) -> bool {
        self.conflicts > FREE_CONFLICTS
    }
}
