//! A module's way into the sandbox: fetched, verified, compiled, tried, and swapped in.

mod args;
pub mod builtin;
pub mod component;
mod digest;
mod fetch;
mod limits;
pub mod policy_module;
pub mod rbac;
pub mod recipe;
pub mod registry;
pub mod signature;
mod source;
mod store;
pub mod supervisor;

pub use args::{FetchArgs, RegistryArgs, read_key};
pub use digest::Digest;
pub use fetch::{Fetched, Fetcher, read_module};
pub use source::{Source, parse_reference};
