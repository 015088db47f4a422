//! Owner references in items. The garbage collector deletes an object whose owners it cannot find beside it or at
//! cluster scope, and a manifest pasted from `kubectl get` brings such owners along.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;
use kubewright_sdk::{OwnerReference, Query};

use crate::api::kinds::{NAMESPACE, ResourceKind, TENANT};
use crate::pass::Pass;

/// The UID of each owner that has been looked up.
#[derive(Default)]
pub struct Owners(BTreeMap<ObjectRef, Option<String>>);

impl Owners {
    /// Keeps the references that are known to hold in this namespace.
    pub fn retain_sound(&mut self, pass: &Pass, object: &mut Value, namespace: Option<&str>) -> Result<(), ReadError> {
        let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
        let Some(Value::Array(references)) = metadata.and_then(|it| it.remove("ownerReferences")) else {
            return Ok(());
        };
        let mut sound = Vec::new();
        for reference in references {
            let owner = OwnerReference::deserialize(&reference).unwrap_or_default();
            match self.uid(pass, &owner, namespace) {
                Ok(uid) => sound.extend((uid == Some(owner.uid)).then_some(reference)),
                Err(error @ ReadError::Unavailable(_)) => return Err(error),
                Err(_) => {}
            }
        }
        if !sound.is_empty() {
            object["metadata"]["ownerReferences"] = sound.into();
        }
        Ok(())
    }

    fn uid(
        &mut self,
        pass: &Pass,
        owner: &OwnerReference,
        namespace: Option<&str>,
    ) -> Result<Option<String>, ReadError> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }

        let kind = Kind::dynamic(&owner.api_version, &owner.kind);
        let key = match (pass.cluster.served(&kind)?, namespace) {
            (Some(served), _) if !served.namespaced => Key::cluster(&owner.name),
            (Some(_), Some(namespace)) => Key::namespaced(namespace, &owner.name),
            _ => return Ok(None),
        };
        if let Some(known) = self.0.get(&kind.at(&key)) {
            return Ok(known.clone());
        }
        let get = |query: Query| query.at(&key).get::<Object>();
        let is_always_readable =
            kind == TENANT || kind == NAMESPACE || ResourceKind::ALL.iter().any(|resource| resource.kind() == kind);
        let found = if is_always_readable { get(pass.cluster.query(&kind)) } else { pass.inspect(&kind, get) }?;
        Ok(self.0.entry(kind.at(key)).or_insert(found.map(|object| object.metadata.uid)).clone())
    }
}
