//! Counts unfinished work, so that "settled" is a fact and not a guess.

use std::any::Any;
use std::sync::Arc;

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::watch;

/// One module's share of the engine's unfinished work.
#[derive(Clone)]
pub struct WorkCount {
    pub engine: watch::Sender<usize>,
    pub module: Gauge,
}

/// One piece of work, unfinished until every clone is dropped.
#[derive(Clone)]
pub struct WorkGuard(#[expect(dead_code, reason = "held for its Drop")] Arc<dyn Any + Send + Sync>);

impl WorkCount {
    pub fn begin(&self) -> WorkGuard {
        self.module.inc();
        self.engine.send_modify(|count| *count += 1);
        WorkGuard(Arc::new(scopeguard::guard(self.clone(), |Self { engine, module }| {
            module.dec();
            engine.send_modify(|count| *count -= 1);
        })))
    }
}
