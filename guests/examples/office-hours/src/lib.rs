//! A third-party tier: its workloads run in office hours, and are scaled to zero outside them.
//!
//! It takes over one Tier that has the label `kubewright.dev/module: office-hours`. On that tier's workloads it
//! changes `spec.replicas` and one label of its own, which holds the count to come back to.

mod hours;

use hours::{Day, Hours};
use kubewright_sdk::Path;
use kubewright_sdk::prelude::*;

const NAME: &str = "office-hours";
const TIER: Kind = Kind::new("platform.olb42.com/v1alpha1", "Tier");
const WORKLOAD_KINDS: [&str; 2] = ["Deployment", "StatefulSet"];

const MODULE_LABEL: &str = "kubewright.dev/module";
const TIER_LABEL: &str = "platform.olb42.com/tier";
/// On a workload until the builtin tier module has released it.
const APPLIED_TIER_LABEL: &str = "platform.olb42.com/applied-tier";
const SAVED_LABEL: &str = "office-hours.kubewright.dev/replicas";

#[derive(Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Settings {
    /// The name of the Tier to take over.
    tier: String,
    /// The days on which the office opens.
    days: Vec<Day>,
    /// When it opens, as HH:MM.
    opens: String,
    /// When it closes, as HH:MM, up to 24:00.
    closes: String,
    /// The office's time zone, as +HH:MM or -HH:MM.
    utc_offset: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            tier: "office".into(),
            days: vec![Day::Mon, Day::Tue, Day::Wed, Day::Thu, Day::Fri],
            opens: "08:00".into(),
            closes: "18:00".into(),
            utc_offset: "+00:00".into(),
        }
    }
}

impl Settings {
    fn hours(&self) -> Result<Hours<'_>> {
        Hours::new(&self.days, &self.opens, &self.closes, &self.utc_offset)
    }
}

#[derive(Deserialize)]
struct Tier {
    metadata: Labelled,
}

#[derive(Deserialize)]
struct Workload {
    metadata: Labelled,
    spec: Scale,
}

#[derive(Deserialize)]
struct Labelled {
    #[serde(default)]
    labels: Labels,
}

#[derive(Deserialize)]
struct Scale {
    replicas: Option<u32>,
}

struct OfficeHours;

impl Module for OfficeHours {
    type Settings = Settings;

    fn describe(settings: &Settings, _: &Cluster) -> Result<Description> {
        settings.hours()?;
        let members = Selector::equals(TIER_LABEL, &settings.tier);
        let workloads = |verb| Permission::new(["apps"], ["deployments", "statefulsets"], [verb]).matching(&members);
        let (replicas, label) = (Path::from("spec.replicas"), |key| Path::from(["metadata", "labels", key]));
        let mut description = Description::new(NAME, env!("CARGO_PKG_VERSION"))
            .summary("Keeps a tier's workloads up in office hours only")
            .permission(
                Permission::new([TIER.group()], ["tiers"], [Verb::Read])
                    .named([&settings.tier])
                    .only_fields([label(MODULE_LABEL)]),
            )
            .permission(workloads(Verb::Read).only_fields([
                replicas.clone(),
                label(SAVED_LABEL),
                label(APPLIED_TIER_LABEL),
            ]))
            .permission(workloads(Verb::Patch).only_fields([replicas, label(SAVED_LABEL)]));
        for kind in WORKLOAD_KINDS {
            description = description.reconciler(Reconciler::new(kind, &Kind::new("apps/v1", kind)).matching(&members));
        }
        Ok(description)
    }

    fn reconcile(request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
        let mut plan = Plan::new();
        let Request { settings, subject, .. } = request;
        let kind = Kind::dynamic("apps/v1", &request.reconciler);
        let workload = cluster.query(&kind).at(subject).labelled(TIER_LABEL, &settings.tier).get()?;
        let Some(Workload { metadata: Labelled { labels }, spec }) = workload else { return Ok(plan) };

        let tier: Option<Tier> = cluster.get(&TIER, &Key::cluster(&settings.tier))?;
        let is_ours = tier.is_some_and(|tier| Selector::equals(MODULE_LABEL, NAME).matches(&tier.metadata.labels))
            && !labels.contains_key(APPLIED_TIER_LABEL);
        let (open, next_change) = settings.hours()?.at(request.now);
        plan.requeue_at(next_change);

        let saved = labels.get(SAVED_LABEL).and_then(|count| count.parse().ok());
        if let Some((replicas, saved)) = next_state(is_ours && !open, spec.replicas.unwrap_or(1), saved) {
            let labels = json!({SAVED_LABEL: saved.map(|count| count.to_string())});
            let patch = json!({"metadata": {"labels": labels}, "spec": {"replicas": replicas}});
            plan.write(Write::merge_patch(kind.at(subject), patch));
        }
        Ok(plan)
    }
}

/// The replicas and the saved count to write, if they must change. One patch holds both, so a crash loses neither.
fn next_state(asleep: bool, replicas: u32, saved: Option<u32>) -> Option<(u32, Option<u32>)> {
    match (asleep, replicas, saved) {
        (true, 0, _) | (false, _, None) => None,
        (true, running, _) => Some((0, Some(running))),
        (false, 0, Some(saved)) => Some((saved, None)),
        (false, running, Some(_)) => Some((running, None)),
    }
}

kubewright_sdk::export!(OfficeHours);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workload_wakes_at_the_count_that_its_owner_last_asked_for() {
        assert_eq!(next_state(true, 3, None), Some((0, Some(3))));
        assert_eq!(next_state(true, 5, Some(3)), Some((0, Some(5))));
        assert_eq!(next_state(false, 0, Some(5)), Some((5, None)));
        assert_eq!(next_state(false, 2, Some(5)), Some((2, None)));
    }

    #[test]
    fn a_workload_that_its_owner_stopped_stays_stopped() {
        assert_eq!(next_state(true, 0, None), None);
        assert_eq!(next_state(false, 0, None), None);
    }
}
