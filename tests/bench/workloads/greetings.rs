//! The job of the project templates: 5,000 Greetings in 50 namespaces, each with two ConfigMaps and a status. The
//! module is what `module new` makes, and its peer is a native controller in the same language.

use std::path::PathBuf;
use std::process::Command;

use kubewright_tests::{Api, Objects};
use serde_json::{Value, json};

use super::{Change, Workload, create, expect_equal, namespace, scaled, text};
use crate::template::{Project, kube_rs_peer};

const NAME: &str = "greeter";
const API_VERSION: &str = "greeter.example.com/v1alpha1";
const GREETINGS: usize = 5000;
const PER_NAMESPACE: usize = 100;
const CHANGES: usize = 100;

pub struct Greetings {
    name: &'static str,
    count: usize,
    component: PathBuf,
    peer: PathBuf,
    _project: Project,
}

impl Greetings {
    pub fn in_rust(scale: f64) -> Self {
        let project = Project::new(NAME, "rust");
        let (component, peer) = (project.build_rust(), kube_rs_peer());
        Self { name: "rust-template", count: scaled(GREETINGS, scale), component, peer, _project: project }
    }

    pub fn in_go(scale: f64) -> Self {
        let project = Project::new(NAME, "go");
        let (component, peer) = (project.build_go(), project.build_controller_runtime_peer());
        Self { name: "go-template", count: scaled(GREETINGS, scale), component, peer, _project: project }
    }
}

impl Workload for Greetings {
    fn name(&self) -> &'static str {
        self.name
    }

    fn module(&self) -> String {
        self.component.display().to_string()
    }

    fn peer(&self) -> Option<Command> {
        Some(Command::new(&self.peer))
    }

    fn load(&self, api: &Api) {
        create(api, (0..self.count).step_by(PER_NAMESPACE).map(|index| namespace(&namespace_of(index))));
        create(api, (0..self.count).map(|index| greeting(API_VERSION, &namespace_of(index), index)));
    }

    fn verify(&self, api: &Api) -> Result<(), String> {
        verify(api, &api.objects(API_VERSION, "Greeting"), NAME)
    }

    /// Each swaps one of another Greeting's audience for two: two ConfigMaps come, one goes, and the status changes.
    fn changes(&self) -> Vec<Change> {
        let change = |index| {
            let prefix = name_of(index);
            Change {
                api_version: API_VERSION,
                kind: "Greeting",
                namespace: namespace_of(index),
                name: name_of(index),
                patch: json!({"spec": {"audience": ["world", "mars", "venus"]}}),
                is_answer: Box::new(move |request| request.name.starts_with(&prefix)),
                answers: 4,
            }
        };
        (0..self.count).step_by(self.count.div_ceil(CHANGES)).map(change).collect()
    }
}

/// Checks these Greetings' statuses, and that the controller of this name keeps their ConfigMaps and no others.
pub fn verify(api: &Api, greetings: &Objects, controller: &str) -> Result<(), String> {
    let mut wanted = Vec::new();
    for greeting in greetings.list() {
        let [name, uid] = ["/metadata/name", "/metadata/uid"].map(|pointer| text(&greeting, pointer).to_owned());
        let audience = greeting["spec"]["audience"].as_array().unwrap();
        expect_equal(&name, &greeting["status"]["greeted"], &json!(audience.len()))?;
        for who in audience.iter().filter_map(Value::as_str) {
            wanted.push([format!("{name}-{who}"), format!("Hello, {who}!"), uid.clone()]);
        }
    }
    let facts = |child: &Value| {
        ["/metadata/name", "/data/text", "/metadata/ownerReferences/0/uid"].map(|it| text(child, it).to_owned())
    };
    let children =
        api.objects("v1", "ConfigMap").labelled(&format!("app.kubernetes.io/managed-by={controller}")).list();
    let mut found = Vec::from_iter(children.iter().map(facts));
    expect_equal("ConfigMaps", found.len(), wanted.len())?;
    found.sort();
    wanted.sort();
    found.iter().zip(&wanted).try_for_each(|(found, wanted)| expect_equal("a ConfigMap", found, wanted))
}

fn namespace_of(index: usize) -> String {
    format!("team-{:03}", index / PER_NAMESPACE)
}

fn name_of(index: usize) -> String {
    format!("greeting-{index:06}")
}

pub fn greeting(api_version: &str, namespace: &str, index: usize) -> Value {
    json!({
        "apiVersion": api_version, "kind": "Greeting",
        "metadata": {"namespace": namespace, "name": name_of(index)},
        "spec": {"audience": ["world", "moon"]},
    })
}
