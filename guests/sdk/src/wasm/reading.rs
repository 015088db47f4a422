//! Reads, answered by the host.

use super::vocabulary::{paths, selector};
use super::wit::cluster as wit;
use crate::{Backend, Consistency, ObjectRef, Read, ReadError, ServedKind, Source};

pub struct Imports;

impl Backend for Imports {
    fn get(&self, read: &Read) -> Result<Option<Vec<u8>>, ReadError> {
        Ok(query(read).get()?)
    }

    fn list(&self, read: &Read) -> Result<Vec<u8>, ReadError> {
        Ok(query(read).list()?)
    }

    fn count_values(&self, read: &Read, among: Option<&[String]>) -> Result<Vec<u8>, ReadError> {
        Ok(query(read).count_values(among)?)
    }

    fn discover(&self, group: Option<&str>, kind: &str) -> Result<Vec<ServedKind>, ReadError> {
        let lift = |wit::ServedKind { kind, plural, namespaced, subresources }| ServedKind {
            kind: kind.into(),
            plural,
            namespaced,
            subresources,
        };
        Ok(wit::discover(group, kind)?.into_iter().map(lift).collect())
    }

    fn host_namespace(&self) -> Option<String> {
        wit::host_namespace()
    }

    fn host_workload(&self) -> Option<ObjectRef> {
        wit::host_workload().map(Into::into)
    }

    fn webhook_registered(&self) -> bool {
        wit::webhook_registered()
    }

    fn take_turn(&self) {
        wit::take_turn();
    }
}

fn query(read: &Read) -> wit::Query {
    let query = match &read.source {
        Source::Objects(kind) => wit::Query::new(&kind.clone().into()),
        Source::Notes(reconciler) => wit::Query::notes(reconciler),
    };
    if let Some(namespace) = &read.namespace {
        query.in_namespace(namespace);
    }
    if let Some(namespaces) = &read.namespaces {
        query.in_namespaces(namespaces);
    }
    if let Some(name) = &read.name {
        query.named(name);
    }
    if !read.selector.0.is_empty() {
        query.matching(&selector(&read.selector));
    }
    for (path, value) in &read.fields {
        query.where_field(&path.0, value);
    }
    if let Some(projection) = &read.projection {
        query.project(&paths(projection));
    }
    match read.consistency {
        Consistency::Tracked => {}
        Consistency::IgnoringOwnWrites => query.ignore_own_writes(),
        Consistency::Untracked => query.with_consistency(wit::Consistency::Untracked),
        Consistency::Live => query.with_consistency(wit::Consistency::Live),
    }
    if let Some(account) = &read.account {
        query.as_account(&account.clone().into());
    }
    query
}

impl From<wit::ReadError> for ReadError {
    fn from(error: wit::ReadError) -> Self {
        match error {
            wit::ReadError::Denied(message) => Self::Denied(message),
            wit::ReadError::NoSuchKind(message) => Self::NoSuchKind(message),
            wit::ReadError::Unavailable(message) => Self::Unavailable(message),
            wit::ReadError::Invalid(message) => Self::Invalid(message),
        }
    }
}
