//! What a module says of itself.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::object::{Kind, Path, Selector};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub name: String,
    pub version: String,
    pub summary: String,
    pub settings_schema: Option<Value>,
    pub crds: Vec<Value>,
    pub manifests: Vec<Value>,
    pub permissions: Vec<Grant>,
    pub reconcilers: Vec<Reconciler>,
    pub admission_rules: Vec<AdmissionRule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reconciler {
    pub name: String,
    /// Absent for a singleton.
    pub subject: Option<Kind>,
    /// Any may match; none means all objects.
    pub selectors: Vec<Selector>,
    pub serial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionRule {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub operations: Vec<String>,
    pub timeout_seconds: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Read,
    Create,
    Patch,
    Delete,
    Impersonate,
    Admit,
}

/// A permission, asked for by a module or granted by an administrator. An absent part sets no bound.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub api_groups: Vec<String>,
    pub resources: Vec<String>,
    pub verbs: Vec<Verb>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub names: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Selector::is_empty")]
    pub selector: Selector,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Vec<Path>>,
    /// It holds only for reads and writes that name an account.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub through_account: bool,
}
