//! Everything that a guest can learn during a call, as questions and answers that can be recorded.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::object::{Account, Filter, Kind, Projection, ValueCounts};

/// Answers a guest's questions: from the cache, or from a recording.
#[async_trait]
pub trait Reads: Send + Sync {
    async fn ask(&self, ask: Ask) -> Answer;

    /// It is a list, summed up. So a recording holds the list, and can answer either.
    async fn count_values(&self, query: Query, among: Option<&BTreeSet<String>>) -> Answer {
        count_in_list(&self.ask(Ask::List(query)).await?, among)
    }
}

pub fn count_in_list(list: &str, among: Option<&BTreeSet<String>>) -> Answer {
    let objects: Vec<&RawValue> = serde_json::from_str(list).map_err(ReadError::uncountable)?;
    let counts = ValueCounts::of(objects.into_iter().map(RawValue::get)).and_then(|counts| counts.to_json(among));
    counts.map_err(ReadError::uncountable)
}

/// JSON, in the shape that the [`Ask`] names.
pub type Answer = Result<String, ReadError>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Ask {
    /// An object, or `null`.
    Get(Query),
    /// An array of objects.
    List(Query),
    /// An array of [`ServedKind`](crate::object::ServedKind).
    Discover { group: Option<String>, kind: String },
    /// A string, or `null`.
    HostNamespace,
    /// An [`ObjectRef`](crate::object::ObjectRef), or `null`.
    HostWorkload,
    /// A boolean.
    WebhookRegistered,
    /// `null`, once the turn is this call's.
    TakeTurn,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Query {
    pub from: Collection,
    pub filter: Filter,
    pub projection: Projection,
    pub consistency: Consistency,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub account: Option<Account>,
}

impl Query {
    pub fn new(from: Collection) -> Self {
        let (filter, projection) = (Filter::default(), Projection::whole());
        Self { from, filter, projection, consistency: Consistency::Tracked, account: None }
    }

    /// Roughly the memory that a copy takes.
    pub fn bytes(&self) -> usize {
        let Filter { namespace, namespaces, name, selector, fields } = &self.filter;
        let namespaces = namespaces.iter().flat_map(|it| it.iter());
        let labels = selector.0.iter().flat_map(|it| it.values.iter().chain([&it.key]));
        let fields = fields.iter().flat_map(|(path, value)| path.0.iter().chain([value]));
        let texts = namespace.iter().chain(namespaces).chain(name).chain(labels).chain(fields);
        size_of::<Self>() + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>() + self.projection.bytes()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Collection {
    Objects(Kind),
    /// The notes of the named reconciler.
    Notes(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Consistency {
    Tracked,
    /// Tracked, but for the changes that the call's own writes make.
    IgnoringOwnWrites,
    Untracked,
    Live,
}

impl Consistency {
    pub fn is_tracked(self) -> bool {
        matches!(self, Self::Tracked | Self::IgnoringOwnWrites)
    }
}

/// Why a read has no answer. None of these means that the object is absent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum ReadError {
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    NoSuchKind(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Invalid(String),
}

impl ReadError {
    pub fn uncountable(error: serde_json::Error) -> Self {
        Self::Invalid(format!("an object's values cannot be counted: {error}"))
    }
}
