//! Keeps a ConfigMap for each name in a Greeting's audience, as the Rust template does.
//!
//! It is written to be hard to beat: it reads only from its caches, keeps no `managedFields` in them, and sends no
//! write that would change nothing.
//!
//! So that many can run side by side, `GREETER_NAME`, `GREETER_GROUP` and `GREETER_SELECTOR` give it another name,
//! another API group, and a label selector for its Greetings.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams};
use kube::runtime::controller::{Action, Config};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::Event;
use kube::runtime::{Controller, WatchStreamExt, reflector, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

static NAME: LazyLock<String> = LazyLock::new(|| env::var("GREETER_NAME").unwrap_or("greeter".into()));
static GROUP: LazyLock<String> = LazyLock::new(|| env::var("GREETER_GROUP").unwrap_or("greeter.example.com".into()));
static API_VERSION: LazyLock<String> = LazyLock::new(|| format!("{}/{VERSION}", *GROUP));
const VERSION: &str = "v1alpha1";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// With two children each, that is as many requests in flight as Kubewright has.
const WORKERS: u16 = 16;

#[derive(Clone, Debug, Deserialize)]
struct Greeting {
    metadata: ObjectMeta,
    spec: GreetingSpec,
    status: Option<GreetingStatus>,
}

/// What `derive(CustomResource)` would write, but for a group that is known only at the start.
impl Resource for Greeting {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        "Greeting".into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        GROUP.as_str().into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        VERSION.into()
    }

    fn api_version(_: &()) -> Cow<'_, str> {
        API_VERSION.as_str().into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        "greetings".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[derive(Clone, Debug, Deserialize)]
struct GreetingSpec {
    audience: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct GreetingStatus {
    greeted: usize,
}

struct Context {
    client: Client,
    config_maps: Store<ConfigMap>,
    children: Arc<Children>,
}

/// The names of the ConfigMaps by their controller's UID. A kube-rs store has no index.
#[derive(Default)]
struct Children(Mutex<HashMap<String, BTreeSet<String>>>);

impl Children {
    fn observe(&self, event: &Event<ConfigMap>) {
        let mut index = self.0.lock().unwrap();
        let (Event::Apply(child) | Event::InitApply(child) | Event::Delete(child)) = event else { return };
        let Some(owner) = child.owner_references().iter().find(|it| it.controller == Some(true)) else { return };
        let names = index.entry(owner.uid.clone()).or_default();
        if let Event::Delete(_) = event {
            names.remove(&child.name_any());
        } else {
            names.insert(child.name_any());
        }
        if names.is_empty() {
            index.remove(&owner.uid);
        }
    }

    fn of(&self, owner: &Greeting) -> BTreeSet<String> {
        owner.uid().and_then(|uid| self.0.lock().unwrap().get(&uid).cloned()).unwrap_or_default()
    }
}

fn config_map(greeting: &Greeting, who: &str) -> ConfigMap {
    let metadata = ObjectMeta {
        namespace: greeting.namespace(),
        name: Some(format!("{}-{who}", greeting.name_any())),
        labels: Some(BTreeMap::from([(MANAGED_BY.into(), NAME.clone())])),
        owner_references: greeting.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let data = BTreeMap::from([("text".into(), format!("Hello, {who}!"))]);
    ConfigMap { metadata, data: Some(data), ..ConfigMap::default() }
}

async fn reconcile(greeting: Arc<Greeting>, context: Arc<Context>) -> Result<Action, kube::Error> {
    let namespace = greeting.namespace().unwrap_or_default();
    let config_maps = Api::<ConfigMap>::namespaced(context.client.clone(), &namespace);
    let apply = PatchParams::apply(&NAME).force();

    let (mut surplus, mut outdated) = (context.children.of(&greeting), Vec::new());
    for wanted in greeting.spec.audience.iter().map(|who| config_map(&greeting, who)) {
        surplus.remove(&wanted.name_any());
        let live = context.config_maps.get(&ObjectRef::from_obj(&wanted));
        if live.is_none_or(|live| live.data != wanted.data || live.owner_references() != wanted.owner_references()) {
            outdated.push((wanted.name_any(), Patch::Apply(wanted)));
        }
    }
    try_join_all(outdated.iter().map(|(name, patch)| config_maps.patch(name, &apply, patch))).await?;
    for name in surplus {
        match config_maps.delete(&name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            result => drop(result?),
        }
    }

    let status = GreetingStatus { greeted: greeting.spec.audience.len() };
    if greeting.status.as_ref() != Some(&status) {
        let body = json!({"apiVersion": Greeting::api_version(&()), "kind": Greeting::kind(&()), "status": status});
        let greetings = Api::<Greeting>::namespaced(context.client.clone(), &namespace);
        greetings.patch_status(&greeting.name_any(), &apply, &Patch::Apply(body)).await?;
    }
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> Result<(), kube::Error> {
    let client = Client::try_default().await?;

    let (config_maps, writer) = reflector::store();
    let children = Arc::new(Children::default());
    let (ours, index) = (watcher::Config::default().labels(&format!("{MANAGED_BY}={}", *NAME)), children.clone());
    let child_changes = watcher(Api::<ConfigMap>::all(client.clone()), ours)
        .default_backoff()
        .modify(|child| child.metadata.managed_fields = None)
        .inspect_ok(move |event| index.observe(event))
        .reflect(writer)
        .touched_objects();

    let (greetings, writer) = reflector::store();
    let subjects = watcher::Config { label_selector: env::var("GREETER_SELECTOR").ok(), ..watcher::Config::default() };
    let changes = watcher(Api::<Greeting>::all(client.clone()), subjects)
        .default_backoff()
        .modify(|greeting| greeting.metadata.managed_fields = None)
        .reflect(writer)
        .applied_objects();

    let reconcile_once_synced = |greeting, context: Arc<Context>| async move {
        context.config_maps.wait_until_ready().await.expect("the watch outlives the controller");
        reconcile(greeting, context).await
    };
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    Controller::for_stream(changes, greetings)
        .owns_stream(child_changes)
        .with_config(Config::default().concurrency(WORKERS))
        .run(reconcile_once_synced, retry, Arc::new(Context { client, config_maps, children }))
        .for_each(async |result| result.err().into_iter().for_each(|error| eprintln!("{error}")))
        .await;
    Ok(())
}
