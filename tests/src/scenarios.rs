//! Many scenarios on one control plane, which is too slow to start for each.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

/// A name, and the test to run on the shared fixture.
type Scenario<'a, F> = (&'a str, fn(&F));

/// Runs the scenarios in order, and then fails if any did. `SCENARIO=text` picks those with that text in their name.
pub fn run_scenarios<F>(fixture: &F, scenarios: &[Scenario<F>]) {
    let wanted = std::env::var("SCENARIO").unwrap_or_default();
    let mut failed = Vec::new();
    for (name, scenario) in scenarios.iter().filter(|(name, _)| name.contains(&wanted)) {
        let started = Instant::now();
        let passed = catch_unwind(AssertUnwindSafe(|| scenario(fixture))).is_ok();
        eprintln!("scenario {name} ... {} ({:.1?})", if passed { "ok" } else { "FAILED" }, started.elapsed());
        if !passed {
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "failed scenarios: {failed:#?}");
}

/// `scenarios!(&fixture, first, second)` runs functions that take `&fixture`, each under its own name.
#[macro_export]
macro_rules! scenarios {
    ($fixture:expr, $($scenario:path),+ $(,)?) => {
        $crate::run_scenarios($fixture, &[$((stringify!($scenario), $scenario)),+])
    };
}
