//! One set of grants, and which of them concern a resource.

use std::fmt::{self, Display};

use kubewright_model::contract::{Grant, Verb};
use kubewright_model::object::ServedKind;

use super::Denial;

/// Whoever writes in these groups can widen their own powers or stop the host, so `*` does not stand for them.
const GOVERNING_GROUPS: [&str; 4] =
    ["admissionregistration.k8s.io", "coordination.k8s.io", "kubewright.dev", "rbac.authorization.k8s.io"];

#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    pub grants: &'a [Grant],
    /// An administrator gave them, so they guard against the module's malice. Its own guard only against its mistakes.
    pub is_strict: bool,
}

#[derive(Clone, Copy)]
pub struct Resource<'a> {
    pub group: &'a str,
    pub plural: &'a str,
    pub subresource: Option<&'a str>,
}

impl<'a> Bounds<'a> {
    /// The grants for a verb on a resource, whatever objects they are limited to.
    pub fn allowing(
        self,
        verb: Verb,
        resource: Resource<'_>,
        as_account: bool,
    ) -> impl Iterator<Item = &'a Grant> + Clone {
        self.grants.iter().filter(move |grant| self.allows(grant, verb, resource, as_account))
    }

    pub fn allows(self, grant: &Grant, verb: Verb, resource: Resource<'_>, as_account: bool) -> bool {
        let writes = matches!(verb, Verb::Create | Verb::Patch | Verb::Delete | Verb::Mutate);
        let governs = self.is_strict && writes && !grant.through_account && GOVERNING_GROUPS.contains(&resource.group);
        let names_it = |listed: &String| match listed.split_once('/') {
            Some((plural, subresource)) => plural == resource.plural && Some(subresource) == resource.subresource,
            None => resource.subresource.is_none() && (listed == resource.plural || listed == "*"),
        };
        grant.verbs.contains(&verb)
            && (as_account || !grant.through_account)
            && grant.api_groups.iter().any(|group| group == resource.group || (group == "*" && !governs))
            && grant.resources.iter().any(names_it)
    }

    /// The grants for any verb on a resource or its subresources.
    pub fn concerning(self, group: &str, plural: &str) -> impl Iterator<Item = &'a Grant> {
        let names_it = move |listed: &String| listed == "*" || listed.split('/').next() == Some(plural);
        self.grants.iter().filter(move |grant| {
            grant.api_groups.iter().any(|listed| listed == group || listed == "*")
                && grant.resources.iter().any(names_it)
        })
    }

    /// "The module may not `action`: no grant covers `what`".
    pub fn deny(self, action: impl Display, what: impl Display) -> Denial {
        let noun = if self.is_strict { "no grant" } else { "no permission that it asks for" };
        Denial(format!("the module may not {action}: {noun} covers {what}"))
    }
}

impl<'a> Resource<'a> {
    pub fn of(kind: &'a ServedKind, subresource: Option<&'a str>) -> Self {
        Self { group: kind.kind.group(), plural: &kind.plural, subresource }
    }

    /// From the spelling of a rule: `pods/eviction`.
    pub fn parse(group: &'a str, resource: &'a str) -> Self {
        let (plural, subresource) = resource.split_once('/').map_or((resource, None), |(it, sub)| (it, Some(sub)));
        Self { group, plural, subresource }
    }
}

/// `deployments.apps/status`.
impl Display for Resource<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(formatter, "{}{dot}{}", self.plural.escape_debug(), self.group.escape_debug())?;
        self.subresource.map_or(Ok(()), |subresource| write!(formatter, "/{}", subresource.escape_debug()))
    }
}
