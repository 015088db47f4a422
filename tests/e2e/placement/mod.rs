//! The Placement module.
