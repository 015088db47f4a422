//! Decides which subject runs when.

mod activity;
mod effort;
mod flapping;
mod queue;
mod wake;

pub use activity::{Activity, Busy};
pub use effort::Effort;
pub use flapping::{Flapping, Flip};
pub use queue::{Next, Queue, SubjectId, Ticket};
pub use wake::{Members, Trigger, Waker};
