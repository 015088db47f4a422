//! A hub with the set `main` bound to the namespace `apps`, and the Placement `p` as the one under test.

use kubewright_sdk::prelude::*;
use kubewright_sdk::testing::FakeCluster;
use placement::Scheduler;
use placement::api::*;

pub const RECONCILER: &str = "placements";

#[derive(Clone)]
pub struct Hub(pub FakeCluster);

pub fn key(name: &str) -> Key {
    Key::namespaced("apps", name)
}

pub fn object(kind: &Kind, key: &Key, mut fields: Value) -> Value {
    fields["apiVersion"] = json!(kind.api_version);
    fields["kind"] = json!(kind.kind);
    fields["metadata"]["name"] = json!(key.name);
    if let Some(namespace) = &key.namespace {
        fields["metadata"]["namespace"] = json!(namespace);
    }
    fields
}

pub fn entries(decision: &Value) -> Vec<Value> {
    decision["status"]["decisions"].as_array().cloned().unwrap_or_default()
}

pub fn names(decision: &Value) -> Vec<String> {
    entries(decision).iter().map(|entry| entry["clusterName"].as_str().unwrap().to_owned()).collect()
}

pub fn cel(expression: &str) -> Value {
    json!([{"requiredClusterSelector": {"celSelector": {"celExpressions": [expression]}}}])
}

/// A policy that ranks by the item `value` of the score `usage` alone.
pub fn by_usage() -> Value {
    let add_on = json!({"type": "AddOn", "addOn": {"resourceName": "usage", "scoreName": "value"}});
    json!({"mode": "Exact", "configurations": [{"scoreCoordinate": add_on}]})
}

impl Hub {
    pub fn empty() -> Hub {
        let mut fake = FakeCluster::new();
        for crd in crds() {
            fake.add(crd);
        }
        Hub(fake)
    }

    pub fn with_clusters(names: impl IntoIterator<Item = impl AsRef<str>>) -> Hub {
        let mut hub = Hub::empty();
        hub.0.add(object(&SET, &Key::cluster("main"), json!({})));
        hub.0.add(object(&BINDING, &key("main"), json!({})));
        names.into_iter().for_each(|name| hub.cluster(name.as_ref(), json!({})));
        hub
    }

    /// As on a hub whose PlacementDecision CRD is older than the field.
    pub fn without_score_field(mut self) -> Hub {
        let crd = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        self.0.patch(&crd, &Key::cluster(DECISION_CRD), json!({"spec": {"versions": [{"name": "v1beta1"}]}}));
        self
    }

    pub fn cluster(&mut self, name: &str, mut fields: Value) {
        fields["metadata"]["labels"][SET_LABEL] = json!("main");
        self.0.add(object(&CLUSTER, &Key::cluster(name), fields));
    }

    pub fn labelled(&mut self, name: &str, labels: Value) {
        self.cluster(name, json!({"metadata": {"labels": labels}}));
    }

    pub fn usage(&mut self, cluster: &str, value: i64) {
        let status = json!({"status": {"scores": [{"name": "value", "value": value}]}});
        self.0.add(object(&SCORE, &Key::namespaced(cluster, "usage"), status));
    }

    pub fn declare(&mut self, name: &str, spec: Value) {
        match self.0.get(&PLACEMENT, &key(name)) {
            Some(_) => self.0.edit(&PLACEMENT, &key(name), |placement| placement["spec"] = spec),
            None => drop(self.0.add(object(&PLACEMENT, &key(name), json!({"spec": spec})))),
        }
    }

    /// Creates or changes `p`, and settles.
    pub fn place(&mut self, spec: Value) -> Vec<Write> {
        self.declare("p", spec);
        self.settle()
    }

    pub fn settle(&mut self) -> Vec<Write> {
        self.0.settle::<Scheduler>().unwrap()
    }

    pub fn plan(&self) -> Plan {
        self.0.reconcile::<Scheduler>(RECONCILER, &key("p")).unwrap()
    }

    /// In the order of their numbers.
    pub fn decisions_of(&self, placement: &Key) -> Vec<Value> {
        let mut own = self.0.list(&DECISION);
        own.retain(|decision| {
            let metadata = &decision["metadata"];
            metadata["labels"][PLACEMENT_LABEL] == placement.name && metadata["namespace"] == json!(placement.namespace)
        });
        own.sort_by_key(|decision| decision["metadata"]["name"].as_str().map(str::len));
        own
    }

    pub fn decisions(&self) -> Vec<Value> {
        self.decisions_of(&key("p"))
    }

    pub fn selected(&self) -> Vec<String> {
        self.decisions().iter().flat_map(names).collect()
    }

    /// One field of each entry.
    pub fn listed(&self, field: &str) -> Vec<Value> {
        self.decisions().iter().flat_map(entries).map(|entry| entry[field].clone()).collect()
    }

    pub fn status(&self) -> Value {
        self.0.get(&PLACEMENT, &key("p")).unwrap()["status"].clone()
    }

    pub fn misconfigured(&self) -> Condition {
        serde_json::from_value(self.status()["conditions"][0].clone()).unwrap()
    }

    pub fn satisfied(&self) -> Condition {
        serde_json::from_value(self.status()["conditions"][1].clone()).unwrap()
    }

    pub fn events(&self, reason: &str) -> Vec<Event> {
        self.0.events.iter().filter(|event| event.reason == reason).cloned().collect()
    }
}
