//! A small guest for the benchmark. It copies `data.input` to `data.output` in the ConfigMaps of its group.

use kubewright_sdk::prelude::*;

const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// The value of the label `echo` on its subjects.
    group: String,
}

struct Echo;

impl Module for Echo {
    type Settings = Settings;

    fn describe(settings: &Settings, _: &Cluster) -> Result<Description> {
        Ok(Description::new("echo", "1.0.0")
            .permission(Permission::new([""], ["configmaps"], [Verb::Read, Verb::Patch]))
            .reconciler(Reconciler::new("inputs", &CONFIG_MAP).matching(Selector::equals("echo", &settings.group))))
    }

    fn reconcile(request: &Request<Settings>, cluster: &Cluster) -> Result<Plan> {
        let mut plan = Plan::new();
        if let Some(own) = cluster.query(&CONFIG_MAP).at(&request.subject).project(["data.input"]).get::<Value>()? {
            let patch = json!({"data": {"output": own["data"]["input"]}});
            plan.write(Write::merge_patch(CONFIG_MAP.at(&request.subject), patch));
        }
        Ok(plan)
    }
}

kubewright_sdk::export!(Echo);
