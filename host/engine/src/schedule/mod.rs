//! Decides which subject runs when.

mod queue;
mod state;
mod wake;

pub use queue::{Queue, SubjectId, Ticket};
pub use state::{Cause, Next, Pause};
pub use wake::{IgnoringOwnWrites, SubjectList, Trigger, Waker};
