//! End-to-end tests. They are one binary, so that they link once and share the limit on control planes.

mod authoring;
mod engine;
mod faults;
mod modules;
mod offline;
mod operations;
mod placement;
mod sandbox;
mod tenant_resource;
mod tier;
