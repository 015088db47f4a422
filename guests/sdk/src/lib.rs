//! Write a Kubernetes controller as one typed function, from cluster state to a [`Plan`] of writes.
//!
//! Implement [`Module`], [`export!`] it from a crate of type `cdylib`, and build for `wasm32-wasip2`. There are no
//! watches to declare: a subject runs again when something that it read has changed, and a read fetches only the
//! fields of the struct that it asks for.
//!
//! ```
//! use kubewright_sdk::prelude::*;
//!
//! const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
//! const NAMESPACE: Kind = Kind::new("v1", "Namespace");
//!
//! /// Tells every namespace which team owns it.
//! struct Teams;
//!
//! impl Module for Teams {
//!     type Settings = NoSettings;
//!
//!     fn describe(_: &NoSettings, _: &Cluster) -> Result<Description> {
//!         Ok(Description::new("teams", "1.0.0")
//!             .permission(Permission::new([""], ["namespaces"], [Verb::Read]))
//!             .permission(Permission::new([""], ["configmaps"], [Verb::Create, Verb::Patch]).named(["team"]))
//!             .reconciler(Reconciler::new("namespaces", &NAMESPACE)))
//!     }
//!
//!     fn reconcile(request: &Request<NoSettings>, cluster: &Cluster) -> Result<Plan> {
//!         #[derive(Deserialize)]
//!         struct Namespace {
//!             metadata: Metadata,
//!         }
//!
//!         let mut plan = Plan::new();
//!         if let Some(Namespace { metadata }) = cluster.get(&NAMESPACE, &request.subject)?
//!             && let Some(team) = metadata.labels.get("team")
//!         {
//!             let target = CONFIG_MAP.at(Key::namespaced(&metadata.name, "team"));
//!             plan.write(Write::apply(target, json!({"data": {"team": team}})));
//!         }
//!         Ok(plan)
//!     }
//! }
//!
//! kubewright_sdk::export!(Teams);
//! ```

mod children;
mod cluster;
mod condition;
pub mod crd;
mod description;
mod duration;
mod metadata;
mod module;
pub mod name;
mod note;
mod patch;
mod plan;
mod projection;
mod quantity;
mod reference;
mod selector;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod text_form;
mod timestamp;
#[cfg(target_family = "wasm")]
#[doc(hidden)]
pub mod wasm;

pub use anyhow::{self, Error, Result};
pub use children::Children;
use cluster::Backend;
pub use cluster::{Cluster, Consistency, Query, Read, ReadError, ServedKind, Source};
pub use condition::{Condition, ConditionStatus, Conditions};
pub use crd::{Column, Crd, IntOrString};
pub use description::{AdmissionRule, Description, Permission, Reconciler, Verb};
pub use duration::{Duration, InvalidDuration};
pub use metadata::{Identity, Labels, Metadata, OwnerReference};
pub use module::{AdmissionRequest, FailedWrite, Module, NoSettings, Request, Review, UserInfo, Verdict};
pub use note::{NoteOf, NotedFailure};
pub use patch::merge_patch_between;
pub use plan::{Event, Note, Operation, Plan, Priority, Severity, Write, WriteId};
pub use projection::{Path, projection_of};
pub use quantity::{InvalidQuantity, Quantity};
pub use reference::{Account, Key, Kind, ObjectRef};
pub use selector::{
    InvalidSelector, LabelSelector, LabelSelectorRequirement, Operator, Requirement, Selector, check_label_key,
    check_label_value,
};
pub use timestamp::{InvalidTimestamp, Timestamp};

/// What most modules need, for `use kubewright_sdk::prelude::*`.
pub mod prelude {
    pub use anyhow::{Context as _, anyhow, bail, ensure};
    pub use schemars::{self, JsonSchema};
    pub use serde::{Deserialize, Serialize};
    pub use serde_json::{Value, json};

    pub use crate::{
        Account, AdmissionRule, Children, Cluster, Column, Condition, Conditions, Crd, Description, Duration, Event,
        Identity, Key, Kind, LabelSelector, Labels, Metadata, Module, NoSettings, ObjectRef, Permission, Plan,
        Priority, Quantity, ReadError, Reconciler, Request, Result, Review, Selector, Timestamp, Verb, Verdict, Write,
    };
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}
