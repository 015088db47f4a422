//! Which tenants a resource serves, which namespaces really are theirs, and where that is in doubt.

use std::collections::{BTreeMap, BTreeSet};

use kubewright_sdk::prelude::*;

use crate::api::kinds::{NAMESPACE, TENANT};
use crate::api::spec::{Scope, Spec};
use crate::api::status::NO_TENANT;
use crate::api::tenant::TenantStatus;
use crate::problem::Problem;
use crate::settings::Membership;
use crate::stamps;

/// By default it serves nobody, and knows of no namespace that has left.
#[derive(Default)]
pub struct Tenancy {
    /// The member namespaces of each tenant that is served, less the terminating ones.
    pub tenants: BTreeMap<String, Vec<Namespace>>,
    /// Under `scope: Cluster`, every namespace that is not terminating.
    pub everywhere: Vec<Namespace>,
    /// The namespaces that claim a served tenant by label, and that it does not list.
    pub impostors: Vec<Problem>,
    /// The namespaces that may belong to a served tenant.
    pub doubts: Vec<Problem>,
    standings: BTreeMap<String, Standing>,
    existing_tenants: BTreeSet<String>,
    /// The first doubt about each tenant, served or not.
    doubtful_tenants: BTreeMap<String, Problem>,
    scope: Option<Scope>,
}

enum Standing {
    Terminating,
    Outside,
    In { tenant: String },
    Doubtful { tenant: String, cause: Problem },
}

/// What has become of the place that a replica was written for.
pub enum Whereabouts {
    Unchanged,
    /// Its namespace has left the tenant.
    Left,
    /// Its namespace is still the tenant's, and the resource's own is now another's. That may be a typo.
    ResourceMoved(Problem),
    Doubtful(Problem),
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

/// The tenancy, or why the resource cannot go on.
type Finding = Result<Tenancy, Problem>;

impl Tenancy {
    /// The tenant that a namespaced resource is in.
    pub fn around(cluster: &Cluster, membership: Membership, home: &str) -> Result<Finding> {
        let outside = |cause: &str| Ok(Err(Problem::new("NoTenant", format!("namespace {home} {cause}"))));
        if membership == Membership::Status && cluster.served(&TENANT)?.is_none() {
            return Ok(Err(no_tenant_crd()));
        }
        // Otherwise each tenant, and each resource's namespace, would start a watch of its own.
        cluster.query(&NAMESPACE).matching(Selector::exists(stamps::TENANT)).hold_watch().ok();
        let Some(name) = read_namespace(cluster, home)?.and_then(|mut it| it.labels.remove(stamps::TENANT)) else {
            return outside(&format!("is in no tenant: it has no label {}", stamps::TENANT));
        };
        let namespaces: Vec<_> = cluster.query(&NAMESPACE).labelled(stamps::TENANT, &name).list()?;
        let tenants = match membership {
            Membership::Status => concerned(cluster, &name, &namespaces)?,
            Membership::Label => vec![Tenant::named(&name)],
        };
        let mut tenancy = Self::serving(Scope::Namespace, [name.clone()]);
        tenancy.sort(membership, &tenants, namespaces, |_| true);
        match tenancy.standings.get(home) {
            Some(Standing::In { .. }) => Ok(Ok(tenancy)),
            Some(Standing::Doubtful { cause, .. }) => Ok(Err(cause.clone())),
            Some(Standing::Outside) => Ok(Err(Problem { reason: "NoTenant", ..impostor(home, &name) })),
            Some(Standing::Terminating) | None => outside("is terminating"),
        }
    }

    /// What a global resource selects.
    pub fn selected(cluster: &Cluster, membership: Membership, spec: &Spec) -> Result<Finding> {
        let selector = match spec.tenant_selector.clone().unwrap_or_default().compile() {
            Ok(selector) => selector,
            Err(error) => return Ok(Err(Problem::new("InvalidSpec", format!("tenantSelector: {error}")))),
        };
        let selects_all = selector == Selector::everything();
        if spec.scope == Scope::Cluster && !selects_all {
            let message = "scope Cluster reaches every namespace, so it takes no tenantSelector";
            return Ok(Err(Problem::new("InvalidSpec", message)));
        }
        if spec.scope == Scope::Cluster {
            return Ok(Ok(Self::whole_cluster(cluster.list(&NAMESPACE)?)));
        }

        let tenants: Vec<Tenant> = cluster.query(&TENANT).if_served().list()?;
        if tenants.is_empty() && spec.scope != Scope::None {
            let advice = "the cluster has no Tenant; a GlobalReplication with scope Cluster needs none";
            return Ok(Err(cluster.served(&TENANT)?.map_or_else(no_tenant_crd, |_| Problem::new("NoTenant", advice))));
        }
        let served = tenants.iter().map(|tenant| &tenant.metadata).filter(|tenant| selector.matches(&tenant.labels));
        let served: BTreeSet<_> = served.map(|tenant| tenant.name.clone()).collect();
        let mut tenancy = Self::serving(spec.scope, served.iter().cloned());
        // Whether a missing Tenant would be selected is known only if all are.
        let matters = |tenant: &str| spec.scope != Scope::None && (selects_all || served.contains(tenant));
        tenancy.sort(membership, &tenants, cluster.list(&NAMESPACE)?, matters);
        Ok(Ok(tenancy))
    }

    fn serving(scope: Scope, tenants: impl IntoIterator<Item = String>) -> Self {
        let tenants = tenants.into_iter().map(|name| (name, Vec::new())).collect();
        Self { tenants, scope: Some(scope), ..Self::default() }
    }

    fn whole_cluster(namespaces: Vec<NamespaceObject>) -> Self {
        let mut tenancy = Self::serving(Scope::Cluster, []);
        for NamespaceObject { metadata: namespace } in namespaces {
            if namespace.deletion_timestamp.is_some() {
                tenancy.standings.insert(namespace.name, Standing::Terminating);
            } else {
                tenancy.everywhere.push(namespace);
            }
        }
        tenancy
    }

    /// `matters` says whose namespaces are to be reported if they are not believed.
    fn sort(
        &mut self,
        membership: Membership,
        tenants: &[Tenant],
        namespaces: Vec<NamespaceObject>,
        matters: impl Fn(&str) -> bool,
    ) {
        let by_name: BTreeMap<_, _> = tenants.iter().map(|tenant| (tenant.metadata.name.as_str(), tenant)).collect();
        let mut listed_by: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (name, tenant) in &by_name {
            tenant.status.namespaces.iter().for_each(|namespace| listed_by.entry(namespace).or_default().push(name));
        }
        self.existing_tenants = by_name.keys().map(|name| (*name).to_owned()).collect();

        for NamespaceObject { metadata: namespace } in namespaces {
            let (name, label) = (namespace.name.clone(), namespace.labels.get(stamps::TENANT));
            let standing = match label {
                _ if namespace.deletion_timestamp.is_some() => Standing::Terminating,
                None => Standing::Outside,
                Some(label) => {
                    let listers = listed_by.get(name.as_str()).map(Vec::as_slice).unwrap_or_default();
                    standing(membership, &namespace, label, by_name.get(label.as_str()).copied(), listers)
                }
            };
            match (&standing, label) {
                (Standing::In { tenant }, _) => {
                    if let Some(members) = self.tenants.get_mut(tenant) {
                        members.push(namespace);
                    }
                }
                (Standing::Doubtful { tenant, cause }, _) => {
                    self.doubts.extend(matters(tenant).then(|| cause.clone()));
                    self.doubtful_tenants.entry(tenant.clone()).or_insert_with(|| cause.clone());
                }
                (Standing::Outside, Some(tenant)) if self.scope == Some(Scope::Namespace) && matters(tenant) => {
                    self.impostors.push(impostor(&name, tenant))
                }
                _ => {}
            }
            self.standings.insert(name, standing);
        }
    }

    /// Every namespace that may be a target, with its tenant.
    pub fn members(&self) -> impl Iterator<Item = (Option<&str>, &Namespace)> {
        let of_tenants = self.tenants.iter().flat_map(|(tenant, all)| all.iter().map(|it| (Some(tenant.as_str()), it)));
        of_tenants.chain(self.everywhere.iter().map(|namespace| (None, namespace)))
    }

    /// The served tenants that are not in doubt.
    pub fn certain_tenants(&self) -> impl Iterator<Item = &str> {
        self.tenants.keys().map(String::as_str).filter(|name| !self.doubtful_tenants.contains_key(*name))
    }

    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.members().map(|(_, namespace)| namespace.name.as_str())
    }

    pub fn has_member(&self, namespace: &str) -> bool {
        match self.standings.get(namespace) {
            Some(Standing::In { tenant }) => self.tenants.contains_key(tenant),
            // These are in the order of the list that they came from, which is by name.
            _ => self.everywhere.binary_search_by(|member| member.name.as_str().cmp(namespace)).is_ok(),
        }
    }

    pub fn is_terminating(&self, key: &Key) -> bool {
        matches!(key.namespace.as_ref().and_then(|name| self.standings.get(name)), Some(Standing::Terminating))
    }

    /// For a replica in this namespace, written for this tenant if that is known.
    pub fn whereabouts(
        &self,
        cluster: &Cluster,
        spec: &Spec,
        namespace: Option<&str>,
        tenant: Option<&str>,
    ) -> Result<Whereabouts, ReadError> {
        if matches!(self.scope, Some(Scope::None | Scope::Cluster)) || tenant == Some(NO_TENANT) {
            return Ok(Whereabouts::Unchanged);
        }
        // A resource that serves no tenant can still be deleted, and its namespaces may have moved since it stopped.
        if self.scope.is_none() {
            let (Some(namespace), Some(tenant), Scope::Namespace) = (namespace, tenant, spec.scope) else {
                return Ok(Whereabouts::Unchanged);
            };
            let has_left = read_namespace(cluster, namespace)?.is_some_and(|found| found.tenant() != Some(tenant));
            return Ok(if has_left { Whereabouts::Left } else { Whereabouts::Unchanged });
        }
        let standing = namespace.and_then(|name| self.standings.get(name));
        let Some(namespace) = namespace.filter(|_| self.scope == Some(Scope::Namespace)) else {
            let doubt = match standing {
                Some(Standing::Doubtful { cause, .. }) => Some(cause.clone()),
                _ => self.doubt_about(tenant),
            };
            return Ok(doubt.map_or(Whereabouts::Unchanged, Whereabouts::Doubtful));
        };
        let is_another = |label: &String| tenant.is_some_and(|tenant| tenant != label);
        Ok(match standing {
            Some(Standing::Outside) => Whereabouts::Left,
            Some(Standing::In { tenant } | Standing::Doubtful { tenant, .. }) if is_another(tenant) => {
                Whereabouts::Left
            }
            Some(Standing::In { .. } | Standing::Terminating) => Whereabouts::Unchanged,
            Some(Standing::Doubtful { cause, .. }) => Whereabouts::Doubtful(cause.clone()),
            // A namespaced resource has listed only its tenant's namespaces, and a watch may lag.
            None => match read_namespace(cluster, namespace)? {
                Some(found) if !self.may_serve(&found) => match tenant.filter(|_| found.tenant() == tenant) {
                    Some(tenant) => Whereabouts::ResourceMoved(doubt(format!(
                        "namespace {namespace} is still in tenant {tenant}, but this resource's namespace is not; \
                         if that is meant, delete the replicas there"
                    ))),
                    None => Whereabouts::Left,
                },
                _ => Whereabouts::Doubtful(doubt(format!("namespace {namespace} has not been seen"))),
            },
        })
    }

    fn may_serve(&self, namespace: &Namespace) -> bool {
        namespace.tenant().is_some_and(|tenant| self.tenants.contains_key(tenant))
    }

    /// What was written for a whole tenant may have come from its status, or from its namespaces.
    fn doubt_about(&self, tenant: Option<&str>) -> Option<Problem> {
        match tenant {
            Some(name) if !self.existing_tenants.contains(name) => {
                Some(doubt(format!("Tenant {name} does not exist; if it is gone for good, delete its replicas")))
            }
            Some(name) => self.doubtful_tenants.get(name).cloned(),
            None => self.doubtful_tenants.values().next().cloned(),
        }
    }
}

impl Namespace {
    /// The tenant that its label names.
    fn tenant(&self) -> Option<&str> {
        self.labels.get(stamps::TENANT).map(String::as_str)
    }
}

impl Tenant {
    fn named(name: &str) -> Self {
        Self { metadata: TenantMetadata { name: name.into(), labels: Labels::new() }, status: TenantStatus::default() }
    }
}

pub fn read_namespace(cluster: &Cluster, name: &str) -> Result<Option<Namespace>, ReadError> {
    let object: Option<NamespaceObject> = cluster.get(&NAMESPACE, &Key::cluster(name))?;
    Ok(object.map(|object| object.metadata))
}

/// The named Tenant, and those that list one of these. Other Tenants then neither cost a call anything nor cause one.
fn concerned(cluster: &Cluster, name: &str, namespaces: &[NamespaceObject]) -> Result<Vec<Tenant>, ReadError> {
    // An empty label names no Tenant, and cannot be looked up.
    let mut names = BTreeSet::from_iter((!name.is_empty()).then(|| name.to_owned()));
    for NamespaceObject { metadata } in namespaces {
        let query = cluster.query(&TENANT).where_field("status.namespaces", &metadata.name);
        let listers: Vec<Tenant> = query.project(["metadata.name"]).list()?;
        names.extend(listers.into_iter().map(|tenant| tenant.metadata.name));
    }
    names.into_iter().filter_map(|name| cluster.get(&TENANT, &Key::cluster(name)).transpose()).collect()
}

/// A namespace that has the label of a tenant is out of it only if that Tenant lists others and not this one.
fn standing(
    membership: Membership,
    namespace: &Namespace,
    label: &str,
    tenant: Option<&Tenant>,
    listers: &[&str],
) -> Standing {
    let doubtful = |cause: &str| Standing::Doubtful {
        tenant: label.into(),
        cause: doubt(format!("namespace {} has the label of tenant {label}, but {cause}", namespace.name)),
    };
    let is_replaced = |tenant: &Tenant| {
        let space = tenant.status.spaces.iter().find(|space| space.name == namespace.name);
        space.and_then(|space| space.uid.as_ref()).is_some_and(|uid| !uid.is_empty() && *uid != namespace.uid)
    };
    match tenant {
        None => doubtful("that Tenant does not exist"),
        Some(_) if membership == Membership::Label => Standing::In { tenant: label.into() },
        Some(tenant) if tenant.status.namespaces.is_empty() => doubtful("that Tenant has no status.namespaces"),
        Some(_) if !listers.contains(&label) => Standing::Outside,
        Some(_) if listers.iter().any(|lister| *lister != label) => doubtful("another Tenant lists it too"),
        Some(tenant) if is_replaced(tenant) => doubtful("its UID is not the one in that Tenant's status.spaces"),
        Some(_) => Standing::In { tenant: label.into() },
    }
}

fn doubt(cause: String) -> Problem {
    Problem::new("TenantInDoubt", cause)
}

fn impostor(namespace: &str, tenant: &str) -> Problem {
    let message = format!(
        "namespace {namespace} has the label of tenant {tenant}, but is not in that Tenant's status.namespaces"
    );
    Problem::new("NamespaceRefused", message)
}

fn no_tenant_crd() -> Problem {
    Problem::new("NoTenant", "the CRD tenants.capsule.clastix.io is not installed")
}
