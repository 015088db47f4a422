//! The reads that a failed call did not get to. A mended module will make them, so a recording should answer them.

use std::collections::HashSet;
use std::sync::Arc;

use kubewright_model::contract::{Ask, Consistency, Reads};

use super::{Failure, Report};
use crate::call::{Environment, Reader};

/// What a subject's last call that returned a plan asked of the cache.
#[derive(Default)]
pub struct UsualReads(Vec<Ask>);

impl UsualReads {
    /// Learns from a call that returned a plan, and fills in the report of one that did not.
    pub async fn complete(&mut self, environment: &Arc<Environment>, report: &mut Report) {
        let asked = report.reads.iter().map(|(ask, _)| ask);
        match report.failure {
            Some(Failure::Waiting(_)) => {}
            None | Some(Failure::Refused(_)) => self.0 = asked.filter(|ask| is_cached(ask)).cloned().collect(),
            Some(Failure::Call(_)) => {
                let (mut answered, reader) = (asked.collect::<HashSet<_>>(), Reader::new(environment.clone(), 1));
                for ask in self.0.iter().filter(|ask| answered.insert(ask)) {
                    report.unreached.push((ask.clone(), reader.ask(ask.clone()).await));
                }
            }
        }
    }
}

fn is_cached(ask: &Ask) -> bool {
    !matches!(ask, Ask::Get(query) | Ask::List(query) if query.consistency == Consistency::Live)
}
