//! The part of a Tenant that replication uses. Our CRD preserves all the rest.

use kubewright_sdk::prelude::*;

/// The tenant's settings. Replication reads none, but shows them all to templates.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "it is here for the schema")]
pub struct TenantSpec {
    /// The users, groups and accounts that own the tenant.
    owners: Option<Vec<serde_json::Map<String, Value>>>,
}

/// Which namespaces the tenant has. Capsule fills this in; without Capsule, an administrator does.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TenantStatus {
    /// The names of its namespaces. Each must also have the label capsule.clastix.io/tenant.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Details of its namespaces.
    pub spaces: Vec<Space>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Space {
    /// The namespace's name.
    pub name: String,
    /// If set, only the namespace with this UID counts.
    pub uid: Option<String>,
}
