//! The engine over a simulated cluster: what `plan` and `module test` run on.

pub mod cases;
pub mod diff;
pub mod input;
pub mod outcome;
pub mod report;
pub mod server;
pub mod simulation;
pub mod text;
pub mod what_if;
