//! Carries out plans: in dependency order, guarded by preconditions, and skipping what would change nothing.

mod body;
mod destructive;
mod drift;
mod elide;
mod events;
mod execute;
mod fence;
mod gate;
mod ownership;
mod send;
mod stamp;

use std::sync::Arc;

pub use body::normalise;
pub use destructive::is_destructive;
pub use elide::patched;
pub use events::{EventMemory, EventSender, Occurrence};
pub use execute::{Executed, Execution, WriteMemory};
pub use fence::Fence;
pub use gate::WriteLoad;
use kubewright_model::cluster::ApiError;
use kubewright_model::contract::{Packed, Write};
use kubewright_model::object::Object;
pub use send::Writer;

use self::stamp::Stamp;
use crate::cache::KindCache;

/// A write that passed the check.
pub struct Step {
    pub write: Write<Packed>,
    /// An error fails this write alone.
    pub target: Result<Target, ApiError>,
    /// Absent for a write that the server stores as it is sent.
    stamp: Option<Stamp>,
}

impl Step {
    /// The write must be normalised.
    pub fn new(write: Write, target: Result<Target, ApiError>) -> Self {
        let (needs_stamp, write) = (elide::needs_stamp(&write), write.pack());
        let stamp = match (&write.operation, write.field_manager.as_deref().unwrap_or_default()) {
            (Packed::Apply(body), manager) if needs_stamp => Some(Stamp::new(body, manager)),
            _ => None,
        };
        Self { write, target, stamp }
    }
}

pub struct Target {
    pub kind_cache: Arc<KindCache>,
    /// The object as the call saw it.
    pub seen: Option<Arc<Object>>,
}

/// What is known of one object.
#[derive(Clone, Debug)]
pub enum Presence {
    Unknown,
    Absent,
    Present(Arc<Object>),
}

impl Presence {
    pub fn known(object: Option<Arc<Object>>) -> Self {
        object.map_or(Self::Absent, Self::Present)
    }

    pub fn object(self) -> Option<Arc<Object>> {
        match self {
            Self::Present(object) => Some(object),
            Self::Unknown | Self::Absent => None,
        }
    }
}

/// What came of one write.
#[derive(Clone, Debug)]
pub enum WriteOutcome {
    Made {
        before: Option<Arc<Object>>,
        after: Option<Arc<Object>>,
    },
    /// It would have changed nothing.
    Unneeded,
    /// It is needed, but this run writes nothing.
    Withheld {
        before: Option<Arc<Object>>,
    },
    /// The target has changed since it was read.
    Conflict,
    /// What it waited for did not succeed, or the plan was given up.
    Skipped,
    Failed(ApiError),
}

impl WriteOutcome {
    pub fn is_success(&self) -> bool {
        matches!(self, Self::Made { .. } | Self::Unneeded | Self::Withheld { .. })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Made { .. } => "made",
            Self::Unneeded => "unneeded",
            Self::Withheld { .. } => "withheld",
            Self::Conflict => "conflict",
            Self::Skipped => "skipped",
            Self::Failed(_) => "failed",
        }
    }
}
