//! Which tenants a resource serves, and which namespaces really are theirs.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::prelude::*;

use crate::api::tenant::TenantStatus;
use crate::api::{NAMESPACE, TENANT};
use crate::report::Problem;
use crate::settings::Membership;
use crate::stamps;

#[derive(Default)]
pub struct Tenancy {
    /// The member namespaces of each tenant, less the terminating ones.
    pub tenants: BTreeMap<String, Vec<Namespace>>,
    /// The namespaces that claim one of these tenants by label, and are not believed.
    pub impostors: Vec<Problem>,
    terminating: BTreeSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Namespace {
    pub name: String,
    pub labels: Labels,
    uid: String,
    deletion_timestamp: Option<Timestamp>,
}

#[derive(Deserialize)]
struct NamespaceObject {
    metadata: Namespace,
}

#[derive(Deserialize)]
struct Tenant {
    metadata: TenantMetadata,
    #[serde(default)]
    status: TenantStatus,
}

#[derive(Deserialize)]
struct TenantMetadata {
    name: String,
    #[serde(default)]
    labels: Labels,
}

impl Tenancy {
    /// The tenant that a TenantResource's namespace is in, or why there is none.
    pub fn around(cluster: &Cluster, membership: Membership, home: &str) -> Result<Result<Self, Problem>> {
        let outside = |cause: &str| Ok(Err(Problem::new("NoTenant", format!("namespace {home} {cause}"))));
        let namespace: Option<NamespaceObject> = cluster.get(&NAMESPACE, &Key::cluster(home))?;
        let Some(name) = namespace.and_then(|mut namespace| namespace.metadata.labels.remove(stamps::TENANT)) else {
            return outside(&format!("is in no tenant: it has no label {}", stamps::TENANT));
        };
        let namespaces: Vec<_> = cluster.query(&NAMESPACE).labelled(stamps::TENANT, &name).list()?;
        let tenants = match membership {
            Membership::Status => listing_any_of(cluster, &namespaces)?,
            Membership::Label => Vec::new(),
        };
        let mut tenancy = Self::sort(membership, &tenants, [name.clone()], namespaces);
        if tenancy.has_member(home) {
            return Ok(Ok(tenancy));
        }
        let prefix = impostor_prefix(home, &name);
        match tenancy.impostors.iter().position(|problem| problem.message.starts_with(&prefix)) {
            Some(position) => Ok(Err(Problem { reason: "NoTenant", ..tenancy.impostors.swap_remove(position) })),
            None => outside("is terminating"),
        }
    }

    /// The tenants that a GlobalTenantResource selects.
    pub fn selected(cluster: &Cluster, membership: Membership, selector: &Selector) -> Result<Self> {
        let tenants: Vec<Tenant> = cluster.list(&TENANT)?;
        let names = tenants.iter().map(|tenant| &tenant.metadata).filter(|tenant| selector.matches(&tenant.labels));
        Ok(Self::sort(membership, &tenants, names.map(|tenant| tenant.name.clone()), cluster.list(&NAMESPACE)?))
    }

    fn sort(
        membership: Membership,
        tenants: &[Tenant],
        served: impl IntoIterator<Item = String>,
        namespaces: Vec<NamespaceObject>,
    ) -> Self {
        let mut listed_by: BTreeMap<&str, Vec<&Tenant>> = BTreeMap::new();
        for tenant in tenants {
            tenant.status.namespaces.iter().for_each(|name| listed_by.entry(name).or_default().push(tenant));
        }
        let mut tenancy =
            Self { tenants: served.into_iter().map(|name| (name, Vec::new())).collect(), ..Self::default() };
        for NamespaceObject { metadata: namespace } in namespaces {
            if namespace.deletion_timestamp.is_some() {
                tenancy.terminating.insert(namespace.name);
                continue;
            }
            let Some(tenant) = namespace.labels.get(stamps::TENANT) else { continue };
            let Some(members) = tenancy.tenants.get_mut(tenant) else { continue };
            let listers = listed_by.get(namespace.name.as_str()).map(Vec::as_slice).unwrap_or_default();
            match doubt(&namespace, tenant, listers).filter(|_| membership == Membership::Status) {
                None => members.push(namespace),
                Some(doubt) => {
                    let message = impostor_prefix(&namespace.name, tenant) + doubt;
                    tenancy.impostors.push(Problem::new("NamespaceRefused", message));
                }
            }
        }
        tenancy
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.tenants.values().flatten().map(|namespace| namespace.name.as_str())
    }

    pub fn has_member(&self, namespace: &str) -> bool {
        // Members are in the order of the list that they came from, which is by name.
        self.tenants
            .values()
            .any(|members| members.binary_search_by(|member| member.name.as_str().cmp(namespace)).is_ok())
    }

    pub fn is_terminating(&self, key: &Key) -> bool {
        key.namespace.as_ref().is_some_and(|namespace| self.terminating.contains(namespace))
    }
}

/// The Tenants whose status lists one of these. Other Tenants then neither cost a call anything nor cause one.
fn listing_any_of(cluster: &Cluster, namespaces: &[NamespaceObject]) -> Result<Vec<Tenant>, ReadError> {
    let mut names = BTreeSet::new();
    for NamespaceObject { metadata } in namespaces {
        let query = cluster.query(&TENANT).where_field("status.namespaces", &metadata.name);
        let listers: Vec<Tenant> = query.project(["metadata.name"]).list()?;
        names.extend(listers.into_iter().map(|tenant| tenant.metadata.name));
    }
    names.into_iter().filter_map(|name| cluster.get(&TENANT, &Key::cluster(name)).transpose()).collect()
}

fn impostor_prefix(namespace: &str, tenant: &str) -> String {
    format!("namespace {namespace} has the label of tenant {tenant}, but ")
}

/// Why a namespace's label is not to be believed, given the Tenants whose status lists it.
fn doubt(namespace: &Namespace, claimed: &str, listers: &[&Tenant]) -> Option<&'static str> {
    let Some(tenant) = listers.iter().find(|tenant| tenant.metadata.name == claimed) else {
        return Some("is not in that Tenant's status.namespaces");
    };
    if listers.iter().any(|other| other.metadata.name != claimed) {
        return Some("another Tenant lists it too");
    }
    let space = tenant.status.spaces.iter().find(|space| space.name == namespace.name)?;
    let replaced = space.uid.as_ref().is_some_and(|uid| !uid.is_empty() && *uid != namespace.uid);
    replaced.then_some("its UID is not the one in that Tenant's status.spaces")
}
