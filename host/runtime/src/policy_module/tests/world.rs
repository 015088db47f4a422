//! A simulated cluster with one PolicyModule, its Deployments and their controller, and any number of hosts.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kubewright_engine::{Clock, Engine, HostFacts};
use kubewright_model::cluster::{Cluster, Mutation, Scope};
use kubewright_model::contract::Operation;
use kubewright_model::object::{Filter, Key, Kind};
use kubewright_offline::server::SimulatedCluster;
use kubewright_offline::testing::{Faults, FaultyCluster};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::module::{BUILTINS, Closures, deployments};
use crate::load::{Loader, SettingsByName};
use crate::policy_module::{API_VERSION, KIND, follow};
use crate::running::RunningModules;
use crate::source::signature::{RootSource, Trust};
use crate::source::{Builtin, DiskStore, Fetcher, Source};
use crate::supervisor::Supervisor;

const START: Timestamp = Timestamp::constant(1_767_225_600, 0);
/// Their waves have 2, 10 and 28.
pub const SUBJECTS: usize = 40;

pub struct World {
    pub cluster: Arc<SimulatedCluster>,
    clock: Clock,
    networks: Mutex<Vec<FaultyCluster>>,
    _controller: AbortOnDropHandle<()>,
}

/// Dropping it kills it.
pub struct Host {
    supervisor: Arc<Supervisor>,
    network: FaultyCluster,
}

pub async fn pass(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

pub fn name(index: usize) -> String {
    format!("app-{index:03}")
}

impl World {
    /// With a host that has brought every subject to the image `v1`.
    pub async fn settled(subjects: usize) -> (Self, Host) {
        let world = Self::new(subjects, json!({"image": "v1"})).await;
        let host = world.host().await;
        world.expect("Current").await;
        pass(1500).await;
        assert_eq!(world.written().len(), subjects);
        (world, host)
    }

    pub async fn new(subjects: usize, settings: Value) -> Self {
        let cluster = Arc::new(SimulatedCluster::empty(START).with_watches());
        let crd = concat!(env!("CARGO_MANIFEST_DIR"), "/src/policy_module/crd.yaml");
        cluster.load(kubewright_offline::input::read(&[crd.into()]).unwrap(), "default").await.unwrap();
        let controller = AbortOnDropHandle::new(tokio::spawn(set_availability(cluster.clone())));
        let world = Self {
            cluster,
            clock: Clock::Virtual(START, Instant::now()),
            networks: Mutex::default(),
            _controller: controller,
        };
        for index in 0..subjects {
            world.create(&name(index), json!({"managed": ""})).await;
        }
        let body = json!({"spec": {"source": "builtin:one", "mode": "Enforce", "settings": settings}});
        world.write(&Kind::new(API_VERSION, KIND), Key::new(None, "app"), None, Operation::Create(body)).await;
        world
    }

    pub async fn host(&self) -> Host {
        self.host_with(BUILTINS, false).await
    }

    pub async fn standby(&self) -> Host {
        self.host_with(BUILTINS, true).await
    }

    pub async fn host_with(&self, builtins: &'static [Builtin], needs_lease: bool) -> Host {
        let host = self.idle_host(builtins, needs_lease).await;
        host.supervisor.start(Vec::new(), follow(host.supervisor.clone()));
        host
    }

    /// It runs this file as a `--module`, and no PolicyModule.
    pub async fn host_of_file(&self, path: &Path) -> Host {
        let host = self.idle_host(BUILTINS, false).await;
        let loaded = host.supervisor.loader.load(&Source::File(path.into()), &NoSettings, None).await.unwrap();
        host.supervisor.start(vec![host.supervisor.register(loaded).unwrap()], std::future::pending());
        host
    }

    async fn idle_host(&self, builtins: &'static [Builtin], needs_lease: bool) -> Host {
        let network = FaultyCluster::new(self.cluster.clone(), fastrand::u64(..));
        network.set_faults(LATENCY);
        self.networks.lock().push(network.clone());
        let fetcher = Fetcher {
            store: DiskStore::new(None),
            access: Default::default(),
            trust: Trust::Anyone,
            roots: RootSource::built_in(),
            builtins,
            progress: None,
        };
        let supervisor = Arc::new(Supervisor {
            engine: Engine::start(Arc::new(network.clone()), HostFacts::default(), self.clock).await,
            modules: RunningModules::new(needs_lease),
            loader: Loader::new(fetcher, Closures, None),
            observe: None,
            stopping: Default::default(),
            tasks: Default::default(),
        });
        Host { supervisor, network }
    }

    pub async fn write(&self, kind: &Kind, key: Key, subresource: Option<&str>, operation: Operation) {
        write(&self.cluster, kind, key, subresource, operation).await;
    }

    pub async fn create(&self, name: &str, labels: Value) {
        let body = json!({"metadata": {"labels": labels, "annotations": {"input": "0"}}, "spec": {"replicas": 3}});
        self.write(&deployments(), Key::new(Some("default"), name), None, Operation::Create(body)).await;
    }

    pub async fn annotate(&self, name: &str, annotations: Value) {
        let patch = Operation::MergePatch(json!({"metadata": {"annotations": annotations}}));
        self.write(&deployments(), Key::new(Some("default"), name), None, patch).await;
    }

    pub async fn patch(&self, patch: Value) {
        let subresource = patch.get("status").map(|_| "status");
        self.write(&Kind::new(API_VERSION, KIND), Key::new(None, "app"), subresource, Operation::MergePatch(patch))
            .await;
    }

    /// Replaces the settings.
    pub async fn release(&self, settings: Value) {
        let cleared =
            ["image", "wrong", "on", "once", "note", "millis"].map(|key| (key.to_owned(), settings[key].clone()));
        self.patch(json!({"spec": {"settings": Value::from_iter(cleared)}})).await;
    }

    pub async fn approve(&self) {
        let token = self.status().await["rollout"]["token"].take();
        self.patch(json!({"metadata": {"annotations": {"kubewright.dev/approve": token}}})).await;
    }

    pub async fn object(&self) -> Value {
        list(&self.cluster, &Kind::new(API_VERSION, KIND)).await.remove(0)
    }

    pub async fn status(&self) -> Value {
        self.object().await["status"].take()
    }

    pub async fn outcomes(&self) -> Vec<Value> {
        self.status().await["history"].as_array().unwrap().iter().map(|it| it["outcome"].clone()).collect()
    }

    pub async fn deployments(&self) -> Vec<Value> {
        list(&self.cluster, &deployments()).await
    }

    /// The names of the Deployments with this annotation.
    pub async fn with(&self, key: &str, value: &str) -> BTreeSet<String> {
        let found = self.deployments().await.into_iter().filter(|it| it["metadata"]["annotations"][key] == value);
        found.map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The Deployments that any host has sent a write to since the last call.
    pub fn written(&self) -> BTreeSet<String> {
        let writes = Vec::from_iter(self.networks.lock().iter().flat_map(FaultyCluster::take_writes));
        writes.into_iter().filter(|it| it.kind.kind == deployments()).map(|it| it.key.name).collect()
    }

    /// Waits until `UpToDate` has this reason for the latest spec, and returns its message.
    pub async fn expect(&self, reason: &str) -> String {
        self.expect_condition("UpToDate", reason).await
    }

    pub async fn expect_condition(&self, name: &str, reason: &str) -> String {
        let find = |object: &Value| {
            let conditions = object["status"]["conditions"].as_array()?.iter();
            let mut current = conditions.filter(|it| it["observedGeneration"] == object["metadata"]["generation"]);
            Some(current.find(|it| it["type"] == name && it["reason"] == reason)?["message"].as_str()?.to_owned())
        };
        find(&self.until(reason, |object| find(object).is_some()).await).unwrap()
    }

    pub async fn expect_progress(&self, progress: &str) {
        let is_current = |object: &Value| object["status"]["observedGeneration"] == object["metadata"]["generation"];
        self.until(progress, |object| is_current(object) && object["status"]["rollout"]["progress"] == progress).await;
    }

    pub async fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let (began, mut seen) = (Instant::now(), 0);
        while began.elapsed() < Duration::from_secs(120) {
            if std::mem::replace(&mut seen, self.cluster.version()) != seen {
                let object = self.object().await;
                if holds(&object) {
                    return object;
                }
            }
            pass(2).await;
        }
        panic!("no {what}: {:#}", self.status().await);
    }
}

struct NoSettings;

impl SettingsByName for NoSettings {
    fn modules(&self) -> BTreeSet<&str> {
        BTreeSet::new()
    }

    fn of(&self, _: &str, _: Option<&Value>) -> Value {
        json!({})
    }
}

const LATENCY: Faults =
    Faults { delay: Duration::from_millis(4), failure: 0.0, broken_watch: 0.0, watch_refusal: None };

impl Host {
    pub fn lead(&self) {
        self.supervisor.modules.fence("app").open_until(Instant::now() + Duration::from_secs(1_000_000));
        self.supervisor.modules.leadership_changed();
    }

    pub fn stand_by(&self) {
        self.supervisor.modules.fence("app").close();
        self.supervisor.modules.leadership_changed();
    }

    pub fn set_reachable(&self, reachable: bool) {
        self.set_loss(if reachable { 0.0 } else { 1.0 });
    }

    /// The chance that a request is lost, and again that its reply is.
    pub fn set_loss(&self, failure: f64) {
        self.network.set_faults(Faults { failure, ..LATENCY });
    }

    pub fn phase(&self) -> String {
        self.supervisor.modules.now().rollouts["app"].0.clone()
    }

    pub fn metrics(&self) -> String {
        self.supervisor.engine.metrics.encode()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.set_reachable(false);
        self.supervisor.stopping.cancel();
    }
}

async fn write(cluster: &SimulatedCluster, kind: &Kind, key: Key, subresource: Option<&str>, mut operation: Operation) {
    if let Operation::Create(body) = &mut operation {
        body["metadata"]["name"] = json!(key.name);
    }
    let mutation = Mutation::new(cluster.resolve(kind).unwrap(), key, operation);
    cluster
        .write(&Mutation { field_manager: "user".into(), subresource: subresource.map(Into::into), ..mutation })
        .await
        .unwrap();
}

async fn list(cluster: &SimulatedCluster, kind: &Kind) -> Vec<Value> {
    let listing = cluster.list(&Scope::new(cluster.resolve(kind).unwrap(), &Filter::default(), None)).await.unwrap();
    listing.objects.iter().map(|object| object.to_value().unwrap()).collect()
}

/// Once a second, makes each Deployment available unless its image is `broken` or it is marked `down`.
async fn set_availability(cluster: Arc<SimulatedCluster>) {
    let mut seen = 0;
    loop {
        pass(1000).await;
        if std::mem::replace(&mut seen, cluster.version()) == seen {
            continue;
        }
        for object in list(&cluster, &deployments()).await {
            let annotations = &object["metadata"]["annotations"];
            let status =
                if annotations["image"] == "broken" || annotations["down"].is_string() { "False" } else { "True" };
            if object["status"]["conditions"][0]["status"] != status {
                let key = Key::new(Some("default"), object["metadata"]["name"].as_str().unwrap());
                let patch = json!({"status": {"conditions": [{"type": "Available", "status": status}]}});
                write(&cluster, &deployments(), key, Some("status"), Operation::MergePatch(patch)).await;
            }
        }
    }
}
