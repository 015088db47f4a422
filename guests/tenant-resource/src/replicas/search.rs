//! Looking for objects with as few watches and access reviews as will do.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::prelude::*;
use kubewright_sdk::{Query, ServedKind};
use serde::de::IgnoredAny;

use super::holder::Holder;
use crate::identity::GroupKind;
use crate::pass::Pass;
use crate::stamps;

/// Past this many, one watch on a name across the cluster takes the place of one in each namespace.
const FEW_NAMESPACES: usize = 16;
/// Up to this many are looked up one by one, so that other tenants' objects of the same names neither cost a call
/// anything nor cause one. More would use up a call's limits, and are listed by name across the cluster.
const FEW_OBJECTS: usize = 2000;

/// The preferred version in each group that has this kind.
pub fn preferred(cluster: &Cluster, group: Option<&str>, kind: &str) -> Result<Vec<ServedKind>, ReadError> {
    let mut groups = BTreeSet::new();
    let mut served = cluster.discover(group, kind)?;
    served.retain(|served| groups.insert(served.kind.group().to_owned()));
    Ok(served)
}

/// The objects of a kind that have the resource's label.
pub fn labelled<T>(
    pass: &Pass,
    kind: &Kind,
    list: impl Fn(Query) -> Result<Vec<T>, ReadError>,
) -> Result<Vec<T>, ReadError> {
    let list = |query: Query| list(query.labelled(stamps::OWNER, &pass.owner.digest));
    match pass.inspect(kind, list) {
        Err(ReadError::Denied(_)) if pass.account.is_some() => {}
        answer => return answer,
    }
    let mut found = Vec::new();
    for namespace in pass.tenancy.namespaces() {
        match list(pass.cluster.query(kind).as_account(pass.account.clone()).in_namespace(namespace)) {
            // A replica there is in the status, and is reported when it is looked up by name.
            Err(ReadError::Denied(_)) => {}
            answer => found.extend(answer?),
        }
    }
    Ok(found)
}

/// Looks objects up by name.
#[derive(Default)]
pub struct Lookups {
    is_many: bool,
    has_found_one: bool,
    watched_names: BTreeSet<(Kind, String)>,
    by_name: BTreeMap<(Kind, String), Result<BTreeMap<Key, Holder>, ReadError>>,
}

impl Lookups {
    pub fn new(objects: usize) -> Self {
        Self { is_many: objects > FEW_OBJECTS, ..Self::default() }
    }

    pub fn holder(&mut self, pass: &Pass, ObjectRef { kind, key }: &ObjectRef) -> Result<Option<Holder>, ReadError> {
        let is_widespread = pass.tenancy.namespaces().nth(FEW_NAMESPACES).is_some();
        // An account would need an access review for each object.
        let lists_by_name = self.is_many || !pass.settings.host_handles(&GroupKind::of(kind));
        if is_widespread && !lists_by_name && self.watched_names.insert((kind.clone(), key.name.clone())) {
            // If this fails, the lookup below starts a narrower watch.
            pass.inspect(kind, |query| query.named(&key.name).hold_watch()).ok();
        }
        if is_widespread && lists_by_name {
            let everywhere = self.by_name.entry((kind.clone(), key.name.clone())).or_insert_with(|| {
                let holders = pass.inspect(kind, |query| Holder::list(query.named(&key.name)))?;
                Ok(holders.into_iter().map(|holder| (holder.key(), holder)).collect())
            });
            match everywhere {
                Ok(holders) => return Ok(holders.remove(key)),
                Err(ReadError::Denied(_)) => {}
                Err(error) => return Err(error.clone()),
            }
        }
        // The names of new replicas are nearly always free, and asking for one field is far cheaper than for all.
        let find = |query: Query| query.at(key).project([["metadata", "name"]]).list::<IgnoredAny>();
        self.has_found_one = self.has_found_one || !pass.inspect(kind, find)?.is_empty();
        if !self.has_found_one {
            return Ok(None);
        }
        Ok(pass.inspect(kind, |query| Holder::list(query.at(key)))?.pop())
    }
}
