//! The PolicyModule resource: how an administrator asks for a module, and hears how it fares.

mod controller;
mod current;
mod events;
mod health;
mod omissions;
mod spec;
mod status;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use current::{Current, as_deployed, load_current};
use kubewright_engine::Engine;
use kubewright_engine::cache::{KindCache, Listener, Lookup, Notice, Reading, Shape};
use kubewright_model::backoff::Backoff;
use kubewright_model::cluster::Scope;
use kubewright_model::contract::ReadError;
use kubewright_model::object::{Filter, Kind, Object, Projection};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::controller::PolicyModuleController;
use crate::supervisor::Supervisor;

/// The CustomResourceDefinition, in YAML.
pub const CRD: &str = include_str!("crd.yaml");
pub const API_VERSION: &str = "kubewright.dev/v1alpha1";
pub const KIND: &str = "PolicyModule";

/// A host is ready once each PolicyModule has been tried, or after this long: a registry that hangs must not keep
/// the other modules' webhooks from being served.
const START_UP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Changed(Notify);

impl Listener for Changed {
    fn notify(&self, _: Notice<'_>) {
        self.0.notify_one();
    }
}

/// One task for each PolicyModule.
#[derive(Default)]
struct Controllers {
    /// By name. Dropping the sender ends the task.
    current: HashMap<String, (watch::Sender<Arc<Object>>, JoinHandle<()>)>,
    /// A new PolicyModule of the same name waits for these to end.
    stopping: HashMap<String, JoinHandle<()>>,
}

/// Runs the cluster's PolicyModules, whenever their CRD is installed and they may be listed. It never returns.
pub(super) async fn follow(supervisor: Arc<Supervisor>) {
    let answered = CancellationToken::new();
    let end_start_up = async {
        answered.cancelled().await;
        tokio::time::timeout(START_UP_TIMEOUT, supervisor.modules.wait_for(|modules| !modules.is_loading())).await.ok();
        supervisor.modules.set_complete();
    };
    tokio::join!(watch_all(&supervisor, &answered), end_start_up);
}

/// `answered` is cancelled by the first list, or by its refusal.
async fn watch_all(supervisor: &Arc<Supervisor>, answered: &CancellationToken) {
    let changed = Arc::new(Changed::default());
    let (listener, watch_budget) = (changed.clone() as Arc<dyn Listener>, Arc::new(Semaphore::new(4)));
    let (mut controllers, mut backoff, mut last_error) = (Controllers::default(), Backoff::default(), None);
    let mut watching = false;
    let mut _subscriptions;
    loop {
        let subscriptions = Mutex::default();
        let reading = Reading {
            listener: Some(&listener),
            about_to_label: None,
            answer_budget: None,
            watch_budget: &watch_budget,
            subscriptions: &subscriptions,
        };
        let listed = list(&supervisor.engine, reading, watching).await;
        let error = listed.map(|(kind_cache, objects)| controllers.sync(supervisor, &kind_cache, objects)).err();
        (_subscriptions, watching) = (subscriptions, watching || error.is_none());
        if let Some(cause) = &error
            && error != last_error
        {
            log_list_error(cause);
        }
        if !matches!(error, Some(ReadError::Unavailable(_))) {
            answered.cancel();
        }
        match error {
            None => {
                backoff.reset();
                changed.0.notified().await;
            }
            Some(ReadError::NoSuchKind(_)) => {
                controllers.stop_unless(|_| false);
                changed.0.notified().await;
            }
            // A failed list does not show that a PolicyModule is gone, so the modules run on.
            Some(_) => drop(tokio::time::timeout(backoff.next_delay(), changed.0.notified()).await),
        }
        last_error = error;
    }
}

async fn list(
    engine: &Engine,
    reading: Reading<'_>,
    watching: bool,
) -> Result<(Arc<KindCache>, Vec<Arc<Object>>), ReadError> {
    let kind_cache = engine.cache.kind_cache(&Kind::new(API_VERSION, KIND), reading)?;
    let filter = Filter::default();
    if !watching {
        // A host may be meant to run without this right, and a refused watch would count as a broken one.
        engine
            .cluster
            .list(&Scope { metadata_only: true, ..Scope::new(kind_cache.kind().clone(), &filter, None) })
            .await?;
    }
    let lookup = Lookup::new(filter, Shape::Projected(Projection::whole()));
    let objects = kind_cache.read(&lookup, reading).await?.objects;
    Ok((kind_cache, objects.to_vec()))
}

fn log_list_error(cause: &ReadError) {
    match cause {
        ReadError::NoSuchKind(_) => tracing::info!(
            "the PolicyModule CRD is not installed, so only each --module runs; `kubewright crds` prints it"
        ),
        ReadError::Denied(cause) => {
            tracing::warn!("PolicyModules are not followed until the host may list them: {}", cause.escape_debug());
        }
        cause => tracing::warn!("cannot list PolicyModules: {}", cause.to_string().escape_debug()),
    }
}

impl Controllers {
    fn sync(&mut self, supervisor: &Arc<Supervisor>, kind_cache: &Arc<KindCache>, mut objects: Vec<Arc<Object>>) {
        objects.retain(|object| !object.deleting);
        self.stop_unless(|kept| objects.iter().any(|object| object.uid == kept.uid));
        // Each is marked as loading before any runs, so that a younger one knows whom to wait for.
        let mut added = Vec::new();
        for object in objects {
            if let Some((sender, _)) = self.current.get(&object.key.name) {
                sender.send_if_modified(|held| !std::mem::replace(held, object.clone()).is_version_of(&object));
                continue;
            }
            let (name, (sender, receiver)) = (object.key.name.clone(), watch::channel(object));
            added.push((name, sender, PolicyModuleController::new(supervisor.clone(), kind_cache.clone(), receiver)));
        }
        for (name, sender, controller) in added {
            let task = supervisor.tasks.spawn(controller.run(self.stopping.remove(&name)));
            self.current.insert(name, (sender, task));
        }
    }

    fn stop_unless(&mut self, exists: impl Fn(&Object) -> bool) {
        self.stopping.retain(|_, task| !task.is_finished());
        let gone = self.current.extract_if(|_, (sender, _)| !exists(&sender.borrow()));
        self.stopping.extend(gone.map(|(name, (_, task))| (name, task)));
    }
}
