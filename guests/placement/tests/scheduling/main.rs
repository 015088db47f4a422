//! The scheduler on the SDK's fake cluster.

mod hub;
mod mistakes;
mod properties;
mod ranking;
mod upkeep;
