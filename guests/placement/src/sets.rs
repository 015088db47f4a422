//! The ManagedClusterSets that a Placement may choose from.

use std::collections::BTreeSet;

use kubewright_sdk::check_label_value;
use kubewright_sdk::prelude::*;

use crate::api::{BINDING, CLUSTER, ManagedCluster, Placement, SET, SET_LABEL, SelectorType, SetSpec};
use crate::misconfiguration::Misconfiguration;

/// What tells whether a member of a set is a candidate.
pub const IDENTITY: [&str; 2] = ["metadata.name", "metadata.deletionTimestamp"];

pub struct Set {
    pub name: String,
    /// `None` if it can have no member.
    pub members: Option<Selector>,
}

#[derive(Default)]
pub struct Sets {
    /// Whether any set that exists is bound to the namespace, eligible or not.
    pub any_bound: bool,
    pub eligible: Vec<Set>,
    /// An eligible set's selector is invalid.
    pub problem: Option<Misconfiguration>,
}

impl Sets {
    pub fn read(cluster: &Cluster, placement: &Placement) -> Result<Sets> {
        #[derive(Deserialize)]
        struct Binding {
            metadata: Key,
        }
        #[derive(Deserialize)]
        struct SetObject {
            #[serde(default)]
            spec: SetSpec,
        }

        let named = &placement.spec.cluster_sets;
        // One watch for all namespaces. If the host may not have it, the read below starts a narrower one.
        cluster.query(&BINDING).hold_watch().ok();
        let bindings: Vec<Binding> = cluster.query(&BINDING).in_namespace(&placement.metadata.namespace).list()?;
        let (wanted, others): (Vec<_>, Vec<_>) = bindings
            .into_iter()
            .map(|binding| binding.metadata.name)
            .partition(|name| named.is_empty() || named.contains(name));
        let find = |name: &str| cluster.get::<SetObject>(&SET, &Key::cluster(name));

        let mut sets = Sets::default();
        for name in wanted {
            if let Some(set) = find(&name)? {
                sets.add(name, &set.spec);
            }
        }
        for name in others {
            sets.any_bound = sets.any_bound || find(&name)?.is_some();
        }
        Ok(sets)
    }

    fn add(&mut self, name: String, spec: &SetSpec) {
        let members = match spec.cluster_selector.selector_type {
            SelectorType::ExclusiveClusterSetLabel => {
                Ok(check_label_value(&name).ok().map(|()| Selector::equals(SET_LABEL, &name)))
            }
            SelectorType::LabelSelector => {
                spec.cluster_selector.label_selector.as_ref().map(LabelSelector::compile).transpose()
            }
        };
        let members = members.unwrap_or_else(|invalid| {
            self.problem.get_or_insert_with(|| Misconfiguration::new(format!("ManagedClusterSet {name}: {invalid}")));
            None
        });
        self.any_bound = true;
        self.eligible.push(Set { name, members });
    }

    /// This subscribes to every change of membership, so only a Placement that is in trouble asks.
    pub fn candidates(&self, cluster: &Cluster) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for members in self.eligible.iter().filter_map(|set| set.members.as_ref()) {
            let found = cluster.query(&CLUSTER).matching(members).project(IDENTITY).list::<ManagedCluster>()?;
            let metadata = found.into_iter().map(|member| member.metadata);
            names.extend(metadata.filter(|member| member.deletion_timestamp.is_none()).map(|member| member.name));
        }
        Ok(names)
    }
}
