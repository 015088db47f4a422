//! The trait that a module implements, and what its calls are given.

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Cluster, Description, Key, ObjectRef, Plan, Result, Timestamp};

/// A controller. Every call gets a fresh instance, so there is no `self`: state lives in the cluster.
pub trait Module {
    /// What `--set` and a PolicyModule's `settings` may say. Its doc comments go into the schema. `{}` should fit.
    type Settings: DeserializeOwned + JsonSchema;

    /// Describes the module, or says what is wrong with the settings. Of `cluster`, only
    /// [`host_namespace`](Cluster::host_namespace) answers here.
    fn describe(settings: &Self::Settings, cluster: &Cluster) -> Result<Description>;

    /// Plans one subject. An error writes nothing, shows as an Event, and is retried with backoff.
    fn reconcile(request: &Request<Self::Settings>, cluster: &Cluster) -> Result<Plan>;

    /// Judges a request that fits one of the module's admission rules. An error lets the request pass.
    ///
    /// ```
    /// # use kubewright_sdk::{prelude::*, testing::FakeCluster};
    /// struct Guard;
    ///
    /// impl Module for Guard {
    ///     type Settings = NoSettings;
    ///
    ///     fn describe(_: &NoSettings, _: &Cluster) -> Result<Description> {
    ///         Ok(Description::new("guard", "1.0.0")
    ///             .permission(Permission::new([""], ["namespaces"], [Verb::Admit]))
    ///             .admission_rule(AdmissionRule::new([""], ["namespaces"], ["DELETE"])))
    ///     }
    ///
    ///     fn reconcile(_: &Request<NoSettings>, _: &Cluster) -> Result<Plan> {
    ///         Ok(Plan::new())
    ///     }
    ///
    ///     fn admit(review: &Review<NoSettings>, _: &Cluster) -> Result<Verdict> {
    ///         Ok(match review.request.name.as_str() {
    ///             "shop" => Verdict::Deny { code: 403, message: "the shop stays".into() },
    ///             _ => Verdict::Allow,
    ///         })
    ///     }
    /// }
    ///
    /// kubewright_sdk::export!(Guard, admit);
    ///
    /// assert_ne!(FakeCluster::new().admit::<Guard>(json!({"name": "shop"}))?, Verdict::Allow);
    /// # Ok::<(), kubewright_sdk::Error>(())
    /// ```
    fn admit(_review: &Review<Self::Settings>, _cluster: &Cluster) -> Result<Verdict> {
        Ok(Verdict::Allow)
    }
}

/// Makes a [`Module`] the export of this component: `export!(Name)`, or `export!(Name, admit)` if it judges requests.
/// In a native build it only checks that the type is a module.
#[macro_export]
macro_rules! export {
    ($module:ty) => {
        const _: () = {
            let _ = <$module as $crate::Module>::reconcile;
        };
        #[cfg(target_family = "wasm")]
        const _: () = {
            type Exported = $crate::wasm::Exported<$module>;
    $crate::wasm::controller::export_controller!(Exported with_types_in $crate::wasm::controller);
        };
    };
    ($module:ty, admit) => {
        $crate::export!($module);
        #[cfg(target_family = "wasm")]
        const _: () = {
            type Exported = $crate::wasm::Exported<$module>;
    $crate::wasm::admitter::export_admitter!(Exported with_types_in $crate::wasm::admitter);
        };
    };
}

/// This module has no settings.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoSettings {}

/// One run of one subject.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request<S> {
    /// The name of the reconciler.
    pub reconciler: String,
    /// The subject. The object may be gone.
    pub subject: Key,
    /// The time, fixed for the call.
    pub now: Timestamp,
    /// The module's settings.
    pub settings: S,
    /// The writes of this subject's last plan that failed. Keep one in the plan to retry it.
    pub failed_writes: Vec<FailedWrite>,
}

/// A write that the server refused or never answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FailedWrite {
    /// The object that was to be written.
    pub target: ObjectRef,
    /// The subresource, if it went to one.
    pub subresource: Option<String>,
    /// The HTTP status, or 0 if there was none.
    pub code: u16,
    /// The server's reason: `Forbidden`, `Invalid`, `Conflict`, …
    pub reason: String,
    /// The server's message.
    pub message: String,
}

impl FailedWrite {
    /// A failed write to the object itself, for a test.
    pub fn new(target: impl Into<ObjectRef>, code: u16, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { target: target.into(), subresource: None, code, reason: reason.into(), message: message.into() }
    }
}

/// A request to the API server that awaits a verdict.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Review<S> {
    /// What is asked.
    pub request: AdmissionRequest,
    /// The time, fixed for the call.
    pub now: Timestamp,
    /// The module's settings.
    pub settings: S,
}

/// The `request` of an AdmissionReview.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdmissionRequest {
    /// `CREATE`, `UPDATE`, `DELETE` or `CONNECT`.
    pub operation: String,
    /// The `group`, `version` and `resource` that are asked for.
    pub resource: Value,
    /// The subresource, such as `eviction`.
    pub sub_resource: Option<String>,
    /// The object's namespace.
    pub namespace: Option<String>,
    /// The object's name; empty if the server is to generate it.
    pub name: String,
    /// Who asks.
    pub user_info: UserInfo,
    /// The object as it would be; null for a deletion.
    pub object: Value,
    /// The object as it is; null for a creation.
    pub old_object: Value,
    /// The options of the operation, such as `DeleteOptions`.
    pub options: Value,
    /// Whether nothing will be stored.
    pub dry_run: bool,
}

/// The maker of a request.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct UserInfo {
    /// The user's name.
    pub username: String,
    /// The user's groups.
    pub groups: Vec<String>,
}

/// The answer to a [`Review`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Let it pass.
    Allow,
    /// Refuse it.
    Deny {
        /// The HTTP status that the client gets: 403, or 429 to make it retry.
        code: u16,
        /// The cause, for the client.
        message: String,
    },
}
