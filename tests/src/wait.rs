//! Waiting for conditions.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a condition may take. It is generous, because only a failing test waits that long.
pub const PATIENCE: Duration = Duration::from_secs(90);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// Polls until `probe` gives `Ok`. On a timeout, it panics with the last `Err`.
#[track_caller]
pub fn eventually_within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    let mut pause = Duration::from_millis(20);
    loop {
        match probe() {
            Ok(value) => return value,
            Err(last) => assert!(started.elapsed() < limit, "waited {limit:?} for {what}: {last}"),
        }
        sleep(pause);
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}

/// Polls until `probe` gives a value.
#[track_caller]
pub fn eventually_some<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, || probe().ok_or_else(|| "it never happened".to_owned()))
}

/// Polls until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    eventually_some(what, || condition().then_some(()));
}

/// Polls until `actual` gives `expected`.
#[track_caller]
pub fn eventually_eq<A: PartialEq<E> + Debug, E: Debug>(what: &str, mut actual: impl FnMut() -> A, expected: E) {
    eventually_within(PATIENCE, what, || match actual() {
        value if value == expected => Ok(()),
        value => Err(format!("\n  expected {expected:?}\n  last saw {value:?}")),
    });
}

/// Checks that `condition` keeps holding, to show that a timer does not fire or that something is left alone.
#[track_caller]
pub fn consistently(period: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while started.elapsed() < period {
        assert!(condition(), "stopped holding after {:?}: {what}", started.elapsed());
        sleep(LONGEST_PAUSE / 2);
    }
}
