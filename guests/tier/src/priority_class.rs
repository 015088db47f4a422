//! A Tier's PriorityClass. It is created if it is absent, and never updated or deleted.

use std::ops::RangeInclusive;

use kubewright_sdk::name::is_dns_subdomain;
use kubewright_sdk::prelude::*;

use crate::kinds::{PRIORITY_CLASS, TIER};
use crate::tier::Tier;

const VALUES: RangeInclusive<i64> = i32::MIN as i64..=1_000_000_000;
/// The default of Cluster Autoscaler's `--expendable-pods-priority-cutoff`.
const AUTOSCALER_CUTOFF: i32 = -10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PriorityClass {
    #[serde(default)]
    pub value: i32,
    preemption_policy: Option<String>,
}

/// Where a Tier's class stands.
pub enum Provision {
    Exists,
    Creating,
    /// The API server would refuse to create it, for this cause.
    Invalid(String),
}

impl PriorityClass {
    pub fn of(tier: &Tier, cluster: &Cluster) -> Result<Option<Self>, ReadError> {
        let name = &tier.spec.priority_class_name;
        if is_dns_subdomain(name) { cluster.get(&PRIORITY_CLASS, &Key::cluster(name)) } else { Ok(None) }
    }

    pub fn preemption_policy(&self) -> &str {
        self.preemption_policy.as_deref().unwrap_or("PreemptLowerPriority")
    }

    /// Whether its pods take the place of pods that have no class.
    pub fn preempts_unclassed_pods(&self) -> bool {
        self.value > 0 && self.preemption_policy() != "Never"
    }
}

pub fn ensure(tier: &Tier, cluster: &Cluster, plan: &mut Plan) -> Result<Provision> {
    let name = &tier.spec.priority_class_name;
    if let Some(class) = PriorityClass::of(tier, cluster)? {
        if let Some(asked) = tier.spec.priority_value.filter(|asked| *asked != i64::from(class.value)) {
            let message = format!("PriorityClass {name} exists with value {}, so {asked} is ignored", class.value);
            plan.event(Event::normal("PriorityValueIgnored", "EnsurePriorityClass", message));
        }
        if class.value < AUTOSCALER_CUTOFF {
            let message = format!(
                "PriorityClass {name} has value {}. By default, Cluster Autoscaler adds no node for pods with a \
                 priority below {AUTOSCALER_CUTOFF}, and removes nodes without regard to them",
                class.value
            );
            plan.event(Event::warning("BelowAutoscalerCutoff", "EnsurePriorityClass", message));
        }
        return Ok(Provision::Exists);
    }
    if let Some(cause) = refusal(tier) {
        return Ok(Provision::Invalid(cause));
    }

    // A Tier whose own value would be refused has no say, or its mistake would keep the class from the others.
    let sharing: Vec<Tier> = cluster.query(&TIER).where_field("spec.priorityClassName", name).list()?;
    let eligible = sharing.iter().filter(|other| other.is_in_force() && refusal(other).is_none());
    let oldest = eligible.min_by_key(|other| (other.metadata.creation_timestamp, other.name())).unwrap_or(tier);
    let value = oldest.spec.priority_value.unwrap_or(0);
    let class = json!({"value": value, "globalDefault": false});
    let created = plan.write(Write::create(PRIORITY_CLASS.at(Key::cluster(name)), class));
    let message = format!("Created PriorityClass {name} with value {value}");
    let event = Event::normal("PriorityClassCreated", "EnsurePriorityClass", message);
    plan.event(event.regarding(TIER.at(Key::cluster(oldest.name()))).after(created));
    Ok(Provision::Creating)
}

fn refusal(tier: &Tier) -> Option<String> {
    let name = &tier.spec.priority_class_name;
    if !is_dns_subdomain(name) {
        Some("priorityClassName is not a DNS subdomain".to_owned())
    } else if name.starts_with("system-") {
        Some(format!("{name} starts with system-, which is reserved"))
    } else {
        let refused = tier.spec.priority_value.filter(|value| !VALUES.contains(value));
        refused.map(|value| format!("priorityValue {value} is not from {} to {}", VALUES.start(), VALUES.end()))
    }
}
