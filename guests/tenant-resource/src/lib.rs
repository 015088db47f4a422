//! Capsule's TenantResource and GlobalTenantResource: objects replicated into the namespaces of tenants.
//!
//! ```text
//! tenancy ──▶ gather ──────────▶ replicas ───────────────▶ report
//! who is in   what the spec      who holds each object;    status and Events
//! the tenant  wants, and where   apply, then prune
//! ```
//!
//! "Resource" means either kind. A "replica" is an object written for one.

mod api;
mod dependencies;
mod description;
mod gather;
mod identity;
mod ledger;
mod pass;
mod reconcile;
mod replicas;
mod report;
mod settings;
mod stamps;
mod template;
mod tenancy;
#[cfg(test)]
mod tests;

use kubewright_sdk::prelude::*;

use settings::Settings;

struct TenantResources;

impl Module for TenantResources {
    type Settings = Settings;

    fn describe(settings: &Settings, _: &Cluster) -> Result<Description> {
        description::describe(settings)
    }

    fn reconcile(request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
        match request.reconciler.as_str() {
            replicas::SWEEP => replicas::sweep(request, cluster),
            _ => reconcile::reconcile(request, cluster),
        }
    }
}

kubewright_sdk::export!(TenantResources);
