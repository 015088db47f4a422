//! Taking an object over in place, from Capsule or from another resource.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;

use super::holder::Holder;
use crate::api::GLOBAL_TENANT_RESOURCE;
use crate::api::status::Entry;
use crate::gather::overlay;
use crate::identity::{ObjectId, Owner};
use crate::pass::Pass;
use crate::stamps;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Ownership {
    managed_fields: Vec<Value>,
    owner_references: Vec<Value>,
}

impl Ownership {
    fn read(pass: &Pass, target: &ObjectRef) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Object {
            #[serde(default)]
            metadata: Ownership,
        }

        let object: Option<Object> = pass.inspect(&target.kind, |query| query.at(&target.key).get())?;
        Ok(object.map(|object| object.metadata).unwrap_or_default())
    }

    /// Capsule v0.14 makes a GlobalTenantResource an owner of its replicas, which would then be deleted with it
    /// whatever `pruningOnDelete` says.
    fn other_owners(&self, pass: &Pass) -> Option<Vec<&Value>> {
        let others: Vec<_> =
            self.owner_references.iter().filter(|owner| owner["uid"] != pass.resource.metadata.uid).collect();
        Some(others).filter(|others| !others.is_empty())
    }
}

/// The value of `ownerReferences` without the resource.
pub fn other_owners(pass: &Pass, target: &ObjectRef) -> Result<Value, ReadError> {
    Ok(json!(Ownership::read(pass, target)?.other_owners(pass)))
}

/// Makes the earlier writer's fields ours, so that our next apply removes those that are no longer wanted. A forced
/// apply alone would leave them behind for good.
pub fn inherit_fields(pass: &Pass, target: &ObjectRef, holder: &Holder, adopted: bool) -> Result<Write, ReadError> {
    let ownership = Ownership::read(pass, target)?;
    let mut patch = json!({"metadata": {"ownerReferences": ownership.other_owners(pass)}});

    let prefix = capsule_manager_prefix(&pass.owner);
    let offerer = holder.stamped_owner().map(|owner| owner.manager(false));
    let name = |entry: &Value| entry["manager"].as_str().unwrap_or_default().to_owned();
    let has_own_managers = ownership.managed_fields.iter().any(|entry| name(entry).starts_with(&prefix));
    let (earlier, mut others): (Vec<_>, Vec<_>) = ownership.managed_fields.into_iter().partition(|entry| {
        // Under v0.14, several resources may each fill some fields of one object.
        let is_a_neighbour = has_own_managers && name(entry).ends_with('/');
        entry.get("subresource").is_none()
            && (name(entry).starts_with(&prefix)
                || Some(name(entry)) == offerer
                || (owns_a_stamp(entry) && !is_a_neighbour))
    });
    if let Some(mut merged) = earlier.into_iter().reduce(|mut merged, entry| {
        overlay(&mut merged, entry);
        merged
    }) {
        overlay(&mut merged, json!({"manager": pass.owner.manager(adopted), "operation": "Apply"}));
        others.push(merged);
        patch["metadata"]["managedFields"] = others.into();
    }
    Ok(Write::merge_patch(target, patch))
}

/// The name of Capsule's manager depends on how it was built, but it is the one that set the labels.
fn owns_a_stamp(entry: &Value) -> bool {
    let labels = &entry["fieldsV1"]["f:metadata"]["f:labels"];
    [stamps::SECTION, stamps::CREATED_BY, stamps::MANAGED_BY].iter().any(|key| labels.get(format!("f:{key}")).is_some())
}

/// How Capsule v0.14 starts the names of a resource's managers: 64-bit FNV-1a, in base 36.
fn capsule_manager_prefix(owner: &Owner) -> String {
    let text = format!("{}\0{}", owner.key.namespace.as_deref().unwrap_or("Cluster"), owner.key.name);
    let hash = kubewright_sdk::name::fnv1a(text.as_bytes());
    let places = std::iter::successors(Some(hash), |rest| Some(rest / 36).filter(|rest| *rest > 0));
    let digits: Vec<_> = places.filter_map(|rest| char::from_digit((rest % 36) as u32, 36)).collect();
    digits.into_iter().rev().chain(['/']).collect()
}

/// What Capsule wrote for GlobalTenantResources. Until they have stamped it, only their status says that it is
/// not for a TenantResource to take.
pub struct GlobalClaims(BTreeMap<(String, Key), String>);

impl GlobalClaims {
    pub fn read(pass: &Pass) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Global {
            metadata: Key,
            status: Option<Listing>,
        }

        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Listing {
            processed_items: Vec<Entry>,
        }

        let globals: Vec<Global> = pass.cluster.query(&GLOBAL_TENANT_RESOURCE).if_served().list()?;
        let mut claims = BTreeMap::new();
        for Global { metadata, status } in globals {
            for entry in status.unwrap_or_default().processed_items.into_iter().filter(Entry::claims_object) {
                claims.insert((entry.kind, Key::namespaced(entry.namespace, entry.name)), metadata.name.clone());
            }
        }
        Ok(Self(claims))
    }

    pub fn owner_of(&self, id: &ObjectId) -> Option<Owner> {
        self.0.get(&(id.kind.kind.clone(), id.key.clone())).map(|name| Owner::new(Key::cluster(name)))
    }
}
