//! The engine over a simulated cluster: what `plan` and `module test` run on.

pub mod diff;
pub mod input;
pub mod server;
pub mod text;
