//! The labels, annotations and finalizer that the module reads or leaves on objects. docs/tier.md explains each.

// Set by people.
pub const TIER: &str = "platform.olb42.com/tier";
pub const NO_SHED: &str = "platform.olb42.com/no-shed";
pub const IGNORE_NODE: &str = "platform.olb42.com/ignore-node";
pub const SKIP_STORAGE_HOLD: &str = "platform.olb42.com/skip-storage-hold";
pub const HANDED_TO: &str = "kubewright.dev/module";

// Labels of a workload. Annotations would not do: `kubectl rollout undo` erases live ones and revives stale ones.
pub const APPLIED_TIER: &str = "platform.olb42.com/applied-tier";
pub const BASELINE_REPLICAS: &str = "platform.olb42.com/baseline-replicas";
pub const APPLIED_REPLICAS: &str = "platform.olb42.com/applied-replicas";
pub const OVERRIDES: &str = "platform.olb42.com/overrides";
pub const REVERTS: &str = "platform.olb42.com/reverts";
/// The class that was last stamped: a label of the workload, and an annotation of the template that got it.
pub const STAMPED_CLASS: &str = "tier.kubewright.dev/stamped-class";
/// The class that the module has stopped stamping.
pub const YIELDED_CLASS: &str = "tier.kubewright.dev/yielded-class";

// Annotations.
pub const ORIGINAL_CLASS: &str = "platform.olb42.com/original-priority-class";
pub const ORIGINAL: &str = "platform.olb42.com/original";
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
pub const SHRINK_PREFIX: &str = "shrink.platform.olb42.com/";
pub const WAS_PAUSED: &str = "platform.olb42.com/was-paused";
pub const PRE_MIGRATION: &str = "platform.olb42.com/pre-migration";

pub const FINALIZER: &str = "platform.olb42.com/release";

/// Whether a label or annotation that works as a switch is on.
pub fn is_on(marks: &kubewright_sdk::Labels, key: &str) -> bool {
    marks.get(key).is_some_and(|value| value == "true")
}
