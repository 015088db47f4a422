//! The CPU and memory that the scheduler reserves for a pod.

use std::collections::BTreeMap;

use kubewright_sdk::prelude::*;

use crate::whole::whole;

pub const RESOURCES: [&str; 2] = ["cpu", "memory"];

/// Thousandths of each of [`RESOURCES`].
pub type Amounts = [i64; 2];

/// Quantities by resource. They are left as JSON, since nothing validates those of a Rollout.
pub type ResourceList = BTreeMap<String, Value>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    #[serde(deserialize_with = "whole")]
    pub resources: Resources,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    requests: ResourceList,
    limits: ResourceList,
}

pub fn amount(list: &ResourceList, resource: &str) -> Option<i64> {
    let quantity = Quantity::deserialize(list.get(resource)?).ok()?;
    Some(quantity.as_millis().clamp(0, i64::MAX.into()) as i64)
}

impl Resources {
    /// Whether it asks for a resource that is not built in, such as a GPU.
    pub fn has_extended(&self) -> bool {
        self.requests.keys().chain(self.limits.keys()).any(|name| name.contains('/'))
    }
}

impl Container {
    /// A limit stands in for a missing request.
    fn request(&self, resource: &str) -> i64 {
        amount(&self.resources.requests, resource).or_else(|| amount(&self.resources.limits, resource)).unwrap_or(0)
    }
}

/// The most that runs at once. Init containers run one by one, each beside the sidecars that started before it.
pub fn of_pod(own: &Resources, init_containers: &[Container], containers: &[Container]) -> Amounts {
    RESOURCES.map(|resource| {
        let (mut running, mut peak) = (0_i64, 0);
        for container in init_containers {
            let beside_sidecars = running.saturating_add(container.request(resource));
            peak = peak.max(beside_sidecars);
            if container.restart_policy == "Always" {
                running = beside_sidecars;
            }
        }
        let started = containers.iter().fold(running, |sum, container| sum.saturating_add(container.request(resource)));
        amount(&own.requests, resource).unwrap_or(peak.max(started))
    })
}
