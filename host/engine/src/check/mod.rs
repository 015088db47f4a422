//! Holds each read and write against what its module asked for and was granted. `docs/sandbox.md` has the rules.

mod accounts;
mod admit;
mod bounds;
mod coverage;
mod effect;
mod mutation;
mod read;
mod spec;
mod territory;
#[cfg(test)]
mod tests;
mod view;
mod write;

use kubewright_model::contract::{Grant, Verb};
use kubewright_model::object::Account;

pub(crate) use self::accounts::Accounts;
pub use self::admit::Reach;
use self::bounds::{Bounds, Resource};
pub use self::coverage::nameable_fields;
pub use self::read::{Part, PermittedRead};
pub use self::spec::GrantSpec;
pub use self::write::WriteCheck;

/// A read or write outside a module's permissions.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Denial(pub String);

/// What a module may do.
#[derive(Clone, Debug, Default)]
pub struct Permissions {
    pub asked: Vec<Grant>,
    /// Absent if the module is trusted with what it asks for.
    pub granted: Option<Vec<Grant>>,
    /// The account of every read and write that names none.
    pub account: Option<Account>,
    /// It may not pass for anyone else, as a field manager or in Events.
    pub third_party: bool,
}

impl Permissions {
    pub fn trusting(asked: Vec<Grant>) -> Self {
        Self { asked, ..Self::default() }
    }

    /// Checks that the module may send an Event in a namespace.
    pub fn event(&self, namespace: &str) -> Result<(), Denial> {
        let events = Resource { group: "events.k8s.io", plural: "events", subresource: None };
        // The host names the Event, and gives it no labels.
        let fits = |grant: &Grant| grant.reaches(Some(namespace), None) && grant.selector.is_empty();
        match self.bounds().find(|bounds| !bounds.allowing(Verb::Create, events, false).any(fits)) {
            Some(bounds) => Err(bounds.deny(format_args!("send an Event in namespace {namespace:?}"), "it")),
            None => Ok(()),
        }
    }

    /// The field manager that a write gets. A module's name has no colon, so no two modules can share one.
    pub fn field_manager(&self, module: &str, wanted: Option<String>) -> String {
        match (self.third_party, wanted) {
            (true, Some(wanted)) => format!("kubewright:{module}:{wanted}"),
            (true, None) => format!("kubewright:{module}"),
            (false, wanted) => wanted.unwrap_or_else(|| module.to_owned()),
        }
    }

    fn impersonate(&self, account: Option<&Account>) -> Result<(), Denial> {
        let Some(account) = account else { return Ok(()) };
        let accounts = Resource { group: "", plural: "serviceaccounts", subresource: None };
        let allows = |bounds: &Bounds| {
            bounds.allowing(Verb::Impersonate, accounts, false).any(|grant| {
                let is_named = grant.namespaces.is_some() && grant.names.is_some();
                grant.reaches_key(&account.key()) && grant.selector.is_empty() && (is_named || !bounds.is_strict)
            })
        };
        match self.bounds().find(|bounds| !allows(bounds)) {
            Some(bounds) => Err(bounds.deny(format_args!("impersonate {account}"), "it")),
            None => Ok(()),
        }
    }

    /// The sets that must each allow a thing. What was asked for comes first, because the guest wrote it: whatever
    /// it adds to a read is then held against the grants.
    fn bounds(&self) -> impl Iterator<Item = Bounds<'_>> {
        let granted = self.granted.as_deref().map(|grants| Bounds { grants, is_strict: true });
        [Bounds { grants: &self.asked, is_strict: false }].into_iter().chain(granted)
    }
}

/// The third party that [`Permissions::field_manager`] gives this manager to.
pub(crate) fn module_behind(manager: &str) -> Option<&str> {
    manager.strip_prefix("kubewright:")?.split(':').next()
}
