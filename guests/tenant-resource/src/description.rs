//! The module's CRDs, permissions and loops.

use kubewright_sdk::prelude::*;

use crate::api::spec::{LocalSpec, Spec};
use crate::api::status::{READY, Status};
use crate::api::tenant::{TenantSpec, TenantStatus};
use crate::api::{GLOBAL_TENANT_RESOURCE, TENANT, TENANT_RESOURCE};
use crate::replicas::SWEEP;
use crate::settings::Settings;

const REPLICATE: [Verb; 4] = [Verb::Read, Verb::Create, Verb::Patch, Verb::Delete];

pub fn describe(settings: &Settings) -> Result<Description> {
    ensure!(
        settings.global_default_service_account.is_some()
            == settings.global_default_service_account_namespace.is_some(),
        "globalDefaultServiceAccount and globalDefaultServiceAccountNamespace go together"
    );
    let capsule = [TENANT.group().to_owned()];
    let mut description = Description::new("tenant-resource", env!("CARGO_PKG_VERSION"))
        .summary(env!("CARGO_PKG_DESCRIPTION"))
        .crd(tenant_crd())
        .crd(
            resource_crd(&TENANT_RESOURCE, "tenantresources", "tr")
                .description("Replicates objects into the namespaces of the tenant that its own namespace is in.")
                .spec::<LocalSpec>(),
        )
        .crd(
            resource_crd(&GLOBAL_TENANT_RESOURCE, "globaltenantresources", "gtr")
                .description("Replicates objects into the namespaces of the tenants that it selects.")
                .cluster_scoped()
                .spec::<Spec>(),
        )
        .reconciler(Reconciler::new("tenantresources", &TENANT_RESOURCE))
        .reconciler(Reconciler::new("globaltenantresources", &GLOBAL_TENANT_RESOURCE))
        .permission(Permission::new(&capsule, ["tenants"], [Verb::Read]))
        .permission(Permission::new(&capsule, ["tenantresources", "globaltenantresources"], [Verb::Read, Verb::Patch]))
        .permission(Permission::new(
            &capsule,
            ["tenantresources/status", "globaltenantresources/status"],
            [Verb::Patch],
        ))
        .permission(Permission::new(["apiextensions.k8s.io"], ["customresourcedefinitions"], [Verb::Read]))
        .permission(Permission::new([""], ["namespaces"], [Verb::Read]))
        .permission(Permission::new([""], ["serviceaccounts"], [Verb::Read, Verb::Impersonate]))
        .permission(Permission::new(["*"], ["*"], REPLICATE).through_account())
        .permission(Permission::events());
    if settings.sweep {
        description = description.reconciler(Reconciler::singleton(SWEEP));
    }
    for pattern in settings.allowed_kinds.patterns().chain(settings.global_kinds.patterns()) {
        pattern.check()?;
        let permission = Permission::new([pattern.group.unwrap_or("*")], [pattern.plural()], REPLICATE);
        if !description.permissions.contains(&permission) {
            description = description.permission(permission);
        }
    }
    Ok(description)
}

fn resource_crd(kind: &Kind, plural: &str, short_name: &str) -> Crd {
    Crd::new(kind, plural)
        .short_names([short_name])
        .status::<Status>()
        .column(Column::new("Items", "integer", ".status.size"))
        .column(Column::condition("Ready", READY, "status"))
        .column(Column::condition("Status", READY, "message"))
        .column(Column::age())
}

fn tenant_crd() -> Crd {
    Crd::new(&TENANT, "tenants")
        .description("A group of namespaces. This definition stands in for Capsule's, and keeps all of its fields.")
        .cluster_scoped()
        .short_names(["tnt"])
        .spec::<TenantSpec>()
        .status::<TenantStatus>()
        .preserve_unknown_fields()
        .column(Column::new("Namespaces", "string", ".status.namespaces").wide())
        .column(Column::age())
}
