//! Which kinds a resource may use.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;

use crate::identity::GroupKind;
use crate::pass::Pass;
use crate::problem::Problem;

/// Discovery, asked once for each kind.
#[derive(Default)]
pub struct Kinds(BTreeMap<Kind, Result<bool, Problem>>);

impl Kinds {
    /// The scope of a kind that the resource may use.
    pub fn is_namespaced(&mut self, pass: &Pass, kind: &Kind) -> Result<bool, Problem> {
        let known = self.0.get(kind).cloned();
        known.unwrap_or_else(|| self.0.entry(kind.clone()).or_insert(check(pass, kind)).clone())
    }
}

fn check(pass: &Pass, kind: &Kind) -> Result<bool, Problem> {
    let Kind { api_version, kind: name } = kind;
    let Some(served) = pass.cluster.served(kind)? else {
        return Err(Problem::new("UnknownKind", format!("the server has no kind {name} in {api_version}")));
    };
    if !served.namespaced && !pass.owner.is_global() {
        let message = format!("kind {name} is cluster-scoped, which a {} may not use", pass.owner.kind.name());
        return Err(Problem::new("ItemRefused", message));
    }
    let group_kind = GroupKind::of(kind);
    if !pass.may_use(&group_kind) {
        let setting = if pass.owner.is_global() { "globalKinds" } else { "allowedKinds" };
        let message = format!(
            "kind {name} is not allowed: add {} to the setting {setting} (the Helm value \
             modules.tenant-resource.settings.{setting}), or name a spec.serviceAccount",
            String::from(group_kind)
        );
        return Err(Problem::new("ItemRefused", message));
    }
    Ok(served.namespaced)
}
