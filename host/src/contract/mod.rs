//! What crosses the WIT boundary, as plain data. `wit/kubewright.wit` documents the meaning of each field.

mod description;
mod plan;
mod read;
mod request;

pub use description::{AdmissionRule, Description, Grant, Reconciler, Verb};
pub use plan::{Dependency, Event, Note, Operation, Plan, Priority, Severity, Write};
pub use read::{Answer, Ask, Collection, Consistency, Query, ReadError, Reads, count_in_list};
pub use request::{FailedWrite, Request, Review, Verdict};
