//! A runner's part in admission: which rules hold, and the answer to one request.

use std::sync::Arc;

use json_patch::Patch;
use kubewright_model::contract::{AdmissionRule, Judgement, Review, Verdict, Webhook};
use kubewright_model::text::one_line;
use serde_json::Value;

use super::{Context, Mode, Runner};
use crate::call::Reader;
use crate::check::{Denial, Reach};
use crate::metrics::labels;

/// A rule that the module may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GrantedRule {
    pub rule: AdmissionRule,
    pub reaches: Vec<Reach>,
}

/// The requests that a webhook never judges, so that no module can block its own removal, a failover or a restart.
pub struct Exemptions<'a> {
    /// With the objects of these namespaces go the Namespaces themselves.
    pub namespaces: Vec<&'a str>,
}

impl<'a> Exemptions<'a> {
    /// Each is a group and a plural.
    pub const RESOURCES: [(&'static str, &'static str); 2] =
        [("kubewright.dev", "policymodules"), ("coordination.k8s.io", "leases")];

    /// `home` is the host's namespace.
    pub fn new(webhook: Webhook, home: Option<&'a str>) -> Self {
        Self { namespaces: home.into_iter().chain(["kube-system"]).filter(|_| webhook.fails_closed).collect() }
    }

    pub fn include(&self, request: &Value) -> bool {
        let is_for =
            |(group, plural)| request["resource"]["group"] == group && request["resource"]["resource"] == plural;
        let namespace = &request[if is_for(("", "namespaces")) { "name" } else { "namespace" }];
        Self::RESOURCES.into_iter().any(is_for) || self.namespaces.iter().any(|exempt| namespace == exempt)
    }
}

/// What the API server is told.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    pub verdict: Verdict,
    pub warnings: Vec<String>,
    /// Of the request's object.
    pub patch: Patch,
    /// Why the module gave no verdict, so that the webhook's failure policy did.
    pub failure: Option<String>,
}

impl Response {
    pub fn of_failure(webhook: Webhook, module: &str, cause: String) -> Self {
        let verdict = if webhook.fails_closed {
            Verdict::Deny { code: 500, message: format!("the module {module} could not judge the request: {cause}") }
        } else {
            Verdict::Allow
        };
        Self { verdict, failure: Some(cause), ..Self::default() }
    }
}

impl Runner {
    /// The admission rules to register: those that are granted. A shadow changes nothing, so it has none.
    pub fn admission_rules(&self) -> Vec<GrantedRule> {
        let granted = |rule: &AdmissionRule| {
            let reaches = self.context.environment.permissions.admission_rule(rule).ok()?;
            Some(GrantedRule { rule: rule.clone(), reaches })
        };
        self.enforced_rules().filter_map(granted).collect()
    }

    fn enforced_rules(&self) -> impl Iterator<Item = &AdmissionRule> {
        self.module().description.admission_rules.iter().filter(|_| self.mode() != Mode::Shadow)
    }

    /// Why one of the module's admission rules is left out.
    pub fn admission_denial(&self) -> Option<Denial> {
        let mut rules = self.module().description.admission_rules.iter();
        rules.find_map(|rule| self.context.environment.permissions.admission_rule(rule).err())
    }

    /// Judges the `request` of an AdmissionReview that came through this webhook.
    pub async fn admit(&self, webhook: Webhook, request: Value) -> Response {
        let (permissions, name) = (&self.context.environment.permissions, self.name());
        // A configuration can outlive its rules for a moment.
        if !self.enforced_rules().any(|rule| rule.webhook.mutating == webhook.mutating) {
            return Response::default();
        }
        let whole = if webhook.mutating { request.clone() } else { Value::Null };
        let Some(shown) = permissions.review(request, webhook.verb()) else { return Response::default() };
        let judged = self.judge(webhook, shown).await.and_then(|judged| self.respond(&whole, judged));
        let outcome = match &judged {
            Ok(Response { verdict: Verdict::Deny { .. }, .. }) => "deny",
            Ok(response) if response.patch.is_empty() => "allow",
            Ok(_) => "mutate",
            Err(_) => "error",
        };
        let admissions = &self.context.engine().metrics.admissions;
        admissions.get_or_create(&labels(&[("module", name), ("outcome", outcome)])).inc();
        judged.unwrap_or_else(|cause| Response::of_failure(webhook, name, cause))
    }

    async fn judge(&self, Webhook { mutating, .. }: Webhook, request: Value) -> Result<Judgement, String> {
        let Context { module, limits, environment, owner, .. } = &*self.context;
        let _slot = self.admissions.acquire().await;
        let memory = Arc::new(environment.engine.memory.admit(owner, 0).await);
        let review =
            Review { request, mutating, now: environment.engine.clock.now(), settings: module.settings.clone() };
        let called = module.guest.admit(review, limits, Reader::new(environment.clone(), 1), memory).await;
        let export = if mutating { "mutate" } else { "admit" };
        called.log.lines().for_each(|line| tracing::info!(module = self.name(), "{export}: {}", line.escape_debug()));
        called.result.map_err(one_line)
    }

    /// The module may have seen a part of the request, and its edits are checked against the whole.
    fn respond(&self, whole: &Value, Judgement { verdict, warnings, edits }: Judgement) -> Result<Response, String> {
        let mut response = Response { warnings, ..Response::default() };
        if let Verdict::Deny { code, message } = verdict {
            // A client would take any other code for a success.
            response.verdict = Verdict::Deny { code: if (400..600).contains(&code) { code } else { 403 }, message };
            return Ok(response);
        }
        let mut mutated = whole["object"].clone();
        edits.iter().for_each(|edit| edit.apply_to(&mut mutated));
        if mutated != whole["object"] {
            self.context.environment.permissions.mutation(whole, &mutated).map_err(one_line)?;
            response.patch = json_patch::diff(&whole["object"], &mutated);
        }
        Ok(response)
    }
}
