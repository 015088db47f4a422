//! Whose an existing object is.

use kubewright_sdk::Query;
use kubewright_sdk::prelude::*;

use crate::api::status::Entry;
use crate::identity::Owner;
use crate::pass::Pass;
use crate::stamps;

/// The metadata of the object that holds a name.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Holder {
    name: String,
    namespace: Option<String>,
    pub uid: String,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: Labels,
    annotations: Labels,
    managed_fields: Vec<Manager>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Manager {
    manager: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    /// This resource created or adopted it.
    Ours { adopted: bool },
    /// Capsule wrote it for this resource.
    Inherited { adopted: bool },
    /// Another resource no longer wants it.
    Offered,
    /// It is another resource's.
    Taken(Owner),
    /// No resource that exists has a claim to it.
    Foreign,
}

impl Holder {
    pub fn list(query: Query) -> Result<Vec<Self>, ReadError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Holder,
        }

        let annotations = [stamps::OWNER, stamps::ORIGIN, stamps::ADOPTED, stamps::OFFERED_UNTIL];
        let objects: Vec<Object> = query.only_keys("metadata.annotations", annotations).list()?;
        Ok(objects.into_iter().map(|object| object.metadata).collect())
    }

    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// The resource that its stamp names.
    pub fn stamped_owner(&self) -> Option<Owner> {
        Owner::parse(self.annotation(stamps::OWNER)?)
    }

    pub fn bears_stamp_of(&self, owner: &Owner) -> bool {
        self.label(stamps::OWNER) == Some(&owner.digest) || self.stamped_owner().as_ref() == Some(owner)
    }

    pub fn bears_capsules_stamp(&self) -> bool {
        self.was_created_by_capsule() || self.label(stamps::MANAGED_BY) == Some(stamps::REPLICATIONS)
    }

    fn was_created_by_capsule(&self) -> bool {
        self.labels.contains_key(stamps::SECTION) || self.label(stamps::CREATED_BY) == Some(stamps::REPLICATIONS)
    }

    pub fn is_offered(&self) -> bool {
        self.annotations.contains_key(stamps::OFFERED_UNTIL)
    }

    fn has_manager(&self, name: &str) -> bool {
        self.managed_fields.iter().any(|entry| entry.manager == name)
    }

    pub fn has_manager_besides(&self, name: &str) -> bool {
        self.managed_fields.iter().any(|entry| entry.manager != name)
    }

    /// Stamps alone prove nothing: a user's copy of a replica has them, and Endpoints inherit a Service's. Our field
    /// manager does, and so does a recorded UID. `listed` is the object's entry in the resource's status.
    pub fn claim(&self, pass: &Pass, listed: Option<&Entry>) -> Claim {
        let owner = &pass.owner;
        // Whoever may edit a Namespace could forge every mark on it.
        if self.namespace.is_none() && !owner.is_global() {
            return Claim::Foreign;
        }
        if self.has_manager(&owner.manager(false)) {
            return Claim::Ours { adopted: false };
        }
        let same_uid = listed.filter(|entry| entry.uid == self.uid || pass.ledger.has_uid(&self.uid));
        if self.bears_stamp_of(owner) {
            let adopted = self.annotations.contains_key(stamps::ADOPTED) || self.has_manager(&owner.manager(true));
            // Files given to `plan` have no field managers, and the taker of an offer has replaced ours.
            let proven = adopted || same_uid.is_some() || self.managed_fields.is_empty() || self.is_offered();
            return if proven { Claim::Ours { adopted } } else { Claim::Foreign };
        }
        if let Some(other) = self.stamped_owner() {
            return if self.is_offered() { Claim::Offered } else { Claim::Taken(other) };
        }
        let recreated = listed.is_some_and(|entry| !entry.uid.is_empty() && entry.uid != self.uid);
        if self.bears_capsules_stamp() && listed.is_some() && !recreated && self.is_within_reach(pass) {
            return Claim::Inherited { adopted: !self.was_created_by_capsule() };
        }
        let was_created = same_uid.is_some_and(|entry| entry.status.as_ref().is_none_or(|status| status.created));
        if was_created && self.is_within_reach(pass) {
            return Claim::Ours { adopted: false };
        }
        if self.is_offered() && self.bears_capsules_stamp() { Claim::Offered } else { Claim::Foreign }
    }

    /// Status is input: an entry must not hand a TenantResource an object of another tenant.
    fn is_within_reach(&self, pass: &Pass) -> bool {
        let stamped_for_tenant = self.label(stamps::TENANT).is_some_and(|name| pass.tenancy.tenants.contains_key(name));
        pass.owner.is_global()
            || self.namespace.as_ref().is_some_and(|namespace| stamped_for_tenant || pass.tenancy.has_member(namespace))
    }
}
