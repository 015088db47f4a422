//! The labels and annotations on replicas.

/// All of our own keys start with this.
pub const PREFIX: &str = "replication.kubewright.dev/";
/// The host's record of an apply.
pub const APPLIED_PREFIX: &str = "applied.kubewright.dev/";

/// As a label, the owner's digest. As an annotation, its kind and name.
pub const OWNER: &str = "replication.kubewright.dev/owner";
/// Annotation: `raw`, `copy` or `generator`.
pub const ORIGIN: &str = "replication.kubewright.dev/origin";
/// Annotation: someone else made the object.
pub const ADOPTED: &str = "replication.kubewright.dev/adopted";
/// Annotation: its owner has `pruningOnDelete: false`, which must be known once that owner is gone.
pub const KEEP: &str = "replication.kubewright.dev/keep";
/// Annotation: its owner no longer wants it, and deletes it at this time unless another resource has taken it.
pub const OFFERED_UNTIL: &str = "replication.kubewright.dev/offered-until";
/// Annotation that users put on a resource or an item: delete a replica whose immutable fields have to change.
pub const RECREATE: &str = "replication.kubewright.dev/recreate";

/// Capsule's label on namespaces, and, up to v0.12, its label and annotation on replicas.
pub const TENANT: &str = "capsule.clastix.io/tenant";
/// Capsule's label up to v0.12: the index of the section.
pub const SECTION: &str = "capsule.clastix.io/resources";
/// Capsule's labels from v0.13, with the value [`REPLICATIONS`]. An adopted object has only the second.
pub const CREATED_BY: &str = "projectcapsule.dev/created-by";
pub const MANAGED_BY: &str = "projectcapsule.dev/managed-by";
pub const REPLICATIONS: &str = "replications";
