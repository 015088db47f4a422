//! Notes, as they are read back.

use serde::{Deserialize, Serialize};

use crate::Key;

/// What [`Cluster::notes`](crate::Cluster::notes) gives for one subject, whose note is a `T`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct NoteOf<T> {
    /// The subject.
    #[serde(rename = "metadata")]
    pub subject: Key,
    /// What its last plan published. A subject whose calls have all failed has none.
    pub note: Option<T>,
    /// The writes of that plan that failed.
    #[serde(default)]
    pub failures: Vec<NotedFailure>,
    /// The error, if its latest call failed.
    pub error: Option<String>,
}

/// A failed write, as a note shows it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NotedFailure {
    /// The target's group and version.
    pub api_version: String,
    /// The target's kind.
    pub kind: String,
    /// The target's namespace.
    pub namespace: Option<String>,
    /// The target's name.
    pub name: String,
    /// The HTTP status, or 0 if there was none.
    pub code: u16,
    /// The server's reason.
    pub reason: String,
    /// The server's message.
    pub message: String,
}
