//! The module's reconcilers, and the least that they need to be allowed.

use kubewright_sdk::Path;
use kubewright_sdk::Verb::{Admit, Create, Delete, Patch, Read};
use kubewright_sdk::prelude::*;

use crate::workload::WorkloadKind;
use crate::{MODULE, Settings, capacity, kinds, marks, metrics, nodes, resizer, status, storage, tier};

pub fn describe(settings: &Settings, cluster: &Cluster) -> Description {
    let mut description = Description::new(MODULE, env!("CARGO_PKG_VERSION"))
        .summary(env!("CARGO_PKG_DESCRIPTION"))
        .crd(tier::crd())
        .gauge(metrics::SHED_REPLICAS)
        .gauge(metrics::WINDOW_AGE)
        .admission_rule(AdmissionRule::new([""], ["pods/eviction"], ["CREATE"]).timeout_seconds(5).fail_open());
    (description.permissions, description.reconcilers) = (permissions(settings, cluster), reconcilers());
    description
}

fn reconcilers() -> Vec<Reconciler> {
    let singletons = [nodes::RECONCILER, resizer::RECONCILER, storage::RECONCILER].map(Reconciler::singleton);
    let workloads = WorkloadKind::ALL.map(|kind| {
        Reconciler::new(kind.resource(), &kind.kind())
            .matching(Selector::exists(marks::TIER))
            .matching(Selector::exists(marks::APPLIED_TIER))
    });
    let [status, capacity] = [status::RECONCILER, capacity::RECONCILER].map(|name| Reconciler::new(name, &kinds::TIER));
    // The host starts them in this order, and a workload that runs before its Tier's class exists must run again.
    singletons.into_iter().chain([status]).chain(workloads).chain([capacity]).collect()
}

fn permissions(settings: &Settings, cluster: &Cluster) -> Vec<Permission> {
    let ledger = settings.ledger(cluster);
    let (workloads, argo) = (["deployments", "statefulsets", "daemonsets"], [kinds::ROLLOUT.group().to_owned()]);
    let workload_fields = [
        "metadata.labels",
        "metadata.managedFields",
        "spec.replicas",
        "spec.template.metadata.annotations",
        "spec.template.spec.priorityClassName",
    ];
    let (tiers, longhorn) = ([kinds::TIER.group().to_owned()], ["longhorn.io"]);
    let annotation = |key| Path::from("metadata.annotations").child(key);
    let mut permissions = vec![
        Permission::events(),
        Permission::new(&tiers, ["tiers"], [Read]),
        Permission::new(&tiers, ["tiers"], [Patch]).only_fields(["metadata.finalizers"]),
        Permission::new(&tiers, ["tiers/status"], [Patch]),
        Permission::new([""], ["configmaps"], [Read, Create, Patch])
            .in_namespaces(ledger.namespace)
            .named([ledger.name]),
        Permission::new([""], ["nodes", "pods", "persistentvolumeclaims", "persistentvolumes"], [Read]),
        Permission::new([""], ["pods"], [Patch]).only_fields([
            annotation(marks::DELETION_COST),
            annotation(marks::ORIGINAL),
            "spec.tolerations".into(),
        ]),
        Permission::new([""], ["pods/eviction"], [Admit]),
        Permission::new(["apps"], workloads.into_iter().chain(["replicasets"]), [Read]),
        Permission::new(["apps"], workloads, [Patch]).only_fields(workload_fields),
        Permission::new(&argo, ["rollouts"], [Read]),
        Permission::new(&argo, ["rollouts"], [Patch]).only_fields(workload_fields),
        Permission::new([kinds::SCALED_OBJECT.group()], ["scaledobjects"], [Read]),
        Permission::new(["autoscaling"], ["horizontalpodautoscalers"], [Read]),
        Permission::new(["policy"], ["poddisruptionbudgets"], [Read, Create, Patch, Delete]),
        Permission::new(["scheduling.k8s.io"], ["priorityclasses"], [Read, Create]),
        Permission::new(longhorn, ["nodes", "replicas", "volumes"], [Read]),
        Permission::new(longhorn, ["nodes"], [Patch]).only_fields([
            annotation(marks::PRE_MIGRATION),
            "spec.allowScheduling".into(),
            "spec.evictionRequested".into(),
        ]),
    ];
    for kind in &settings.resizer_kinds {
        let allow = |verb| Permission::new([&kind.api_group], [&kind.resource], [verb]);
        permissions.extend([allow(Read), allow(Patch).only_fields(["metadata.annotations", "spec.paused"])]);
    }
    permissions
}
