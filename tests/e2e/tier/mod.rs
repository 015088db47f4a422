//! The Tier module.
