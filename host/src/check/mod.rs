//! Holds each read and write against what its module asked for and was granted.

use crate::contract::{Event, Grant, Operation, Query, Verb, Write};
use crate::object::{Account, Filter, Key, Object, Projection, ServedKind};

/// A read or write outside a module's permissions.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Denial(pub String);

/// What a module may do.
#[derive(Clone, Debug, Default)]
pub struct Authority {
    pub asked: Vec<Grant>,
    /// Absent if the module is trusted with what it asks for.
    pub granted: Option<Vec<Grant>>,
    /// The account of every read and write that names none.
    pub account: Option<Account>,
}

/// The part of a read that is permitted: the objects that any of the filters match.
pub struct PermittedRead {
    pub filters: Vec<Filter>,
    pub projection: Projection,
}

impl Authority {
    pub fn trusting(asked: Vec<Grant>) -> Self {
        Self { asked, ..Self::default() }
    }

    pub fn read(&self, kind: &ServedKind, query: &Query) -> Result<PermittedRead, Denial> {
        let Filter { namespace, name, .. } = &query.filter;
        let place = (namespace.as_deref(), name.as_deref());
        self.require(Verb::Read, kind.kind.group(), &kind.plural, place, query.account.as_ref())?;
        Ok(PermittedRead { filters: vec![query.filter.clone()], projection: query.projection.clone() })
    }

    /// Refuses a write that no state of its target would permit, before the host looks that up.
    pub fn attempt(&self, kind: &ServedKind, write: &Write) -> Result<(), Denial> {
        self.write_as(kind, write, verb(write, true)).or_else(|_| self.write_as(kind, write, verb(write, false)))
    }

    /// Checks a whole plan. Each write comes with its target as the call saw it.
    pub fn writes(&self, writes: &[(&ServedKind, &Write, Option<&Object>)]) -> Result<(), Denial> {
        writes.iter().try_for_each(|(kind, write, seen)| self.write_as(kind, write, verb(write, seen.is_some())))
    }

    pub fn event(&self, _event: &Event, namespace: &str) -> Result<(), Denial> {
        self.require(Verb::Create, "events.k8s.io", "events", (Some(namespace), None), None)
    }

    /// The field manager that a write gets.
    pub fn field_manager(&self, module: &str, wanted: Option<String>) -> String {
        wanted.unwrap_or_else(|| module.to_owned())
    }

    fn write_as(&self, kind: &ServedKind, write: &Write, verb: Verb) -> Result<(), Denial> {
        let Key { namespace, name } = &write.target.key;
        let resource = write.subresource.as_ref().map_or(kind.plural.clone(), |sub| format!("{}/{sub}", kind.plural));
        self.require(verb, kind.kind.group(), &resource, (namespace.as_deref(), Some(name)), write.account.as_ref())
    }

    fn require(
        &self,
        verb: Verb,
        group: &str,
        resource: &str,
        (namespace, name): (Option<&str>, Option<&str>),
        account: Option<&Account>,
    ) -> Result<(), Denial> {
        if let Some(Account { namespace, name }) = account {
            self.require(Verb::Impersonate, "", "serviceaccounts", (Some(namespace), Some(name)), None)?;
        }
        let lists = |list: &[String], item: &str| list.iter().any(|it| it == item || it == "*");
        let within = |bound: &Option<Vec<String>>, item: Option<&str>| {
            bound.as_ref().is_none_or(|bound| item.is_some_and(|item| bound.iter().any(|it| it == item)))
        };
        let allows = |grant: &Grant| {
            grant.verbs.contains(&verb)
                && lists(&grant.api_groups, group)
                && lists(&grant.resources, resource)
                && within(&grant.namespaces, namespace)
                && within(&grant.names, name)
                && (account.is_some() || !grant.through_account)
        };
        if [Some(&self.asked), self.granted.as_ref()].into_iter().flatten().all(|grants| grants.iter().any(allows)) {
            return Ok(());
        }
        Err(Denial(format!(
            "the module may not {} {resource:?} in group {group:?}",
            format!("{verb:?}").to_lowercase()
        )))
    }
}

fn verb(write: &Write, exists: bool) -> Verb {
    match write.operation {
        Operation::Create(_) => Verb::Create,
        Operation::Apply(_) if !exists && write.subresource.is_none() => Verb::Create,
        Operation::Apply(_) | Operation::MergePatch(_) | Operation::JsonPatch(_) => Verb::Patch,
        Operation::Delete => Verb::Delete,
    }
}
