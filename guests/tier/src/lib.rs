//! The Tier controller: one label gives a workload its whole resiliency policy.
//!
//! The work is split over reconcilers so that the cost of a change follows its size. They talk through notes:
//!
//! ```text
//! nodes ──▶ deployments, statefulsets, daemonsets, rollouts ──┐
//!   │                      ▼                                  │
//!   ├─────▶ capacity (Degraded, Headroom) ────────────────────┼──▶ tiers (PriorityClass, finalizer, status)
//!   └─────▶ resizers ─────────────────────────────────────────┤
//!           storage ──────────────────────────────────────────┘
//! ```

mod capacity;
mod constraints;
mod description;
mod kinds;
mod ledger;
mod marks;
mod metrics;
mod nodes;
mod priority_class;
mod report;
mod requests;
mod resizer;
mod settings;
mod status;
mod storage;
mod tier;
mod whole;
mod workload;

use kubewright_sdk::prelude::*;

pub use crate::settings::Settings;
use crate::workload::WorkloadKind;

const MODULE: &str = "tier";
const FIELD_MANAGER: &str = "tier-controller";

/// The module.
pub struct TierController;

impl Module for TierController {
    type Settings = Settings;

    fn describe(settings: &Settings, cluster: &Cluster) -> Result<Description> {
        settings.check()?;
        Ok(description::describe(settings, cluster))
    }

    fn reconcile(request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
        let mut plan = match request.reconciler.as_str() {
            nodes::RECONCILER => nodes::reconcile(request, cluster),
            resizer::RECONCILER => resizer::reconcile(request, cluster),
            storage::RECONCILER => storage::reconcile(request.now, cluster),
            capacity::RECONCILER => capacity::reconcile(request, cluster),
            status::RECONCILER => status::reconcile(request, cluster),
            name => {
                let kind = WorkloadKind::ALL.into_iter().find(|kind| kind.resource() == name);
                workload::reconcile(kind.with_context(|| format!("no reconciler {name:?}"))?, request, cluster)
            }
        }?;
        for write in &mut plan.writes {
            write.field_manager = Some(FIELD_MANAGER.to_owned());
        }
        Ok(plan)
    }

    fn admit(review: &Review<Settings>, cluster: &Cluster) -> Result<Verdict> {
        let pod = Key { namespace: review.request.namespace.clone(), name: review.request.name.clone() };
        storage::judge_eviction(&pod, cluster)
    }
}

kubewright_sdk::export!(TierController, admit);
