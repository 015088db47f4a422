//! The limits on evaluation.
//!
//! *Cost* is counted in cel-go's units, so that the same expressions pass as in OCM. *Work* adds the size of the values
//! that are handled, and runs across everything that one Placement evaluates.

use super::Fault;

const EXPRESSION_COST: u64 = 1_000_000;
/// A few seconds' worth, so that it comes before the host's time limit. OCM's 10,000,000 for a predicate would not.
const PLACEMENT_WORK: u64 = 6_000_000;
const BYTES_PER_UNIT_OF_WORK: usize = 32;
/// The most that one value may weigh.
const VALUE_BYTES: usize = 4 << 20;
/// The most that the values which one expression handles may weigh together.
const EXPRESSION_BYTES: usize = 64 << 20;

/// Which limit was passed, from the narrowest to the widest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    ExpressionCost,
    Memory,
    PlacementWork,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Limit::ExpressionCost => write!(f, "the cost limit of {EXPRESSION_COST} for an expression"),
            Limit::Memory => write!(f, "the memory limit for an expression"),
            Limit::PlacementWork => write!(f, "the cost limit of {PLACEMENT_WORK} for a Placement"),
        }
    }
}

#[derive(Default)]
pub struct Meter {
    expression_cost: u64,
    expression_bytes: usize,
    heaviest: usize,
    work: u64,
}

impl Meter {
    pub fn start_expression(&mut self) {
        (self.expression_cost, self.expression_bytes, self.heaviest) = (0, 0, 0);
    }

    #[cfg(test)]
    pub fn expression_cost(&self) -> u64 {
        self.expression_cost
    }

    pub fn charge(&mut self, cost: u64) -> Result<(), Fault> {
        self.expression_cost += cost;
        self.work(cost)
    }

    pub fn work(&mut self, units: u64) -> Result<(), Fault> {
        self.work += units;
        self.check()
    }

    /// Counts a value of so many bytes.
    pub fn handle(&mut self, bytes: usize) -> Result<(), Fault> {
        self.heaviest = self.heaviest.max(bytes);
        self.expression_bytes = self.expression_bytes.saturating_add(bytes);
        self.work((bytes / BYTES_PER_UNIT_OF_WORK) as u64)
    }

    /// A limit stays passed, so an expression that absorbs the error gains nothing.
    pub fn check(&self) -> Result<(), Fault> {
        Err(Fault::Limit(if self.work > PLACEMENT_WORK {
            Limit::PlacementWork
        } else if self.heaviest > VALUE_BYTES || self.expression_bytes > EXPRESSION_BYTES {
            Limit::Memory
        } else if self.expression_cost > EXPRESSION_COST {
            Limit::ExpressionCost
        } else {
            return Ok(());
        }))
    }
}
