//! An edit of what a module applied is repaired, and a settled cluster gets no write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use async_trait::async_trait;
use kubewright_engine::{Clock, Engine, HostFacts, Runner, RunnerConfig};
use kubewright_model::cluster::{ApiError, Catalog, Changes, Cluster, Listing, Mutation, Scope};
use kubewright_model::contract::Operation;
use kubewright_model::object::{Account, Filter, Key, Object, ObjectRef, ServedKind};
use kubewright_offline::testing::{FaultyCluster, FnGuest};
use serde_json::{Value, json};

use crate::world::{World, apply, object, pass, plan, singleton, start_on};

const STAMP: &str = "/metadata/annotations/applied.kubewright.dev~1policies";

fn policy() -> ObjectRef {
    object("networking.k8s.io/v1", "NetworkPolicy", Some("default"), "deny")
}

fn spec() -> Value {
    json!({"podSelector": {}, "ingress": [{"ports": [{"port": 80}]}]})
}

fn module() -> FnGuest {
    FnGuest::new("policies", vec![singleton("one")], async |_| plan([apply(policy(), json!({"spec": spec()}))]))
}

/// Edits the policy, and leaves its `managedFields` as they were.
async fn edit_unseen(world: &World, pointer: &str, value: Value) {
    let mut live = world.get(&policy()).await;
    *live.pointer_mut(pointer).unwrap() = value;
    world.cluster.overwrite(&policy().kind, &policy().key, live).unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_edit_is_repaired_whatever_managed_fields_say_and_across_a_restart() {
    let world = World::new();
    let mut runner = world.start(module()).await;
    pass(1).await;
    assert_eq!(world.written(), ["deny"]);
    for restarts in [false, true] {
        for (pointer, value) in [
            ("/spec/ingress/0/ports/0/port", json!(22)),
            ("/spec/ingress/0", json!({"ports": [{"port": 80}], "from": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]})),
            ("/spec/ingress", json!([{}])),
        ] {
            if restarts {
                runner.stop().await;
            }
            edit_unseen(&world, pointer, value).await;
            if restarts {
                runner = world.start(module()).await;
            }
            pass(20).await;
            assert_eq!((&world.get(&policy()).await["spec"], world.written().len()), (&spec(), 1), "{pointer}");
        }
    }
    drop(runner);
    let _runner = world.start(module()).await;
    pass(600).await;
    assert_eq!(world.written(), [""; 0]);
}

/// A server that changes what is applied, as defaults and mutating webhooks do.
struct Mutating {
    inner: FaultyCluster,
    mutate: Box<dyn Fn(&mut Value) + Send + Sync>,
}

#[async_trait]
impl Cluster for Mutating {
    async fn discover(&self, known: &Catalog) -> Result<Catalog, ApiError> {
        self.inner.discover(known).await
    }

    async fn get(&self, kind: &ServedKind, key: &Key, account: Option<&Account>) -> Result<Option<Object>, ApiError> {
        self.inner.get(kind, key, account).await
    }

    async fn list(&self, scope: &Scope) -> Result<Listing, ApiError> {
        self.inner.list(scope).await
    }

    async fn watch(&self, scope: &Scope, after: &str) -> Result<Changes, ApiError> {
        self.inner.watch(scope, after).await
    }

    async fn write(&self, mutation: &Mutation) -> Result<Option<Object>, ApiError> {
        let mut mutation = mutation.clone();
        if let Ok(Operation::Apply(mut body)) = mutation.operation.unpack() {
            (self.mutate)(&mut body["spec"]["ingress"][0]);
            mutation.operation = Operation::Apply(body).pack();
        }
        self.inner.write(&mutation).await
    }

    async fn dry_run(&self, mutation: &Mutation) -> Result<(), ApiError> {
        self.inner.dry_run(mutation).await
    }

    async fn may_read(&self, account: &Account, kind: &ServedKind, filter: &Filter) -> Result<bool, ApiError> {
        self.inner.may_read(account, kind, filter).await
    }
}

async fn start_behind(world: &World, mutate: impl Fn(&mut Value) + Send + Sync + 'static) -> Runner {
    let server = Arc::new(Mutating { inner: world.network.clone(), mutate: Box::new(mutate) });
    let engine = Engine::start(server, HostFacts::default(), Clock::Real).await;
    let runner = start_on(&engine, RunnerConfig::trusting(module().into_module()));
    pass(60).await;
    runner
}

fn add_a_default(rule: &mut Value) {
    rule["action"] = json!("Allow");
}

#[tokio::test(start_paused = true)]
async fn what_the_server_changes_is_recorded_once_and_is_then_no_drift() {
    let world = World::new();
    drop(start_behind(&world, add_a_default).await);
    assert_eq!(world.written(), ["deny", "deny"]);
    drop(start_behind(&world, add_a_default).await);
    assert_eq!(world.written(), [""; 0]);

    edit_unseen(&world, "/spec/ingress/0/action", json!("Pass")).await;
    drop(start_behind(&world, add_a_default).await);
    assert_eq!(world.get(&policy()).await["spec"]["ingress"][0]["action"], "Allow");
    assert_eq!(world.written(), ["deny"]);
}

#[tokio::test(start_paused = true)]
async fn a_running_host_is_not_fooled_by_a_forged_stamp() {
    let elsewhere = World::new();
    drop(start_behind(&elsewhere, add_a_default).await);
    let forged = elsewhere.get(&policy()).await;

    let world = World::new();
    let _runner = start_behind(&world, |_| ()).await;
    let mut live = world.get(&policy()).await;
    for pointer in [STAMP, "/spec"] {
        *live.pointer_mut(pointer).unwrap() = forged.pointer(pointer).unwrap().clone();
    }
    world.cluster.overwrite(&policy().kind, &policy().key, live).unwrap();
    pass(1).await;
    assert_eq!(world.get(&policy()).await["spec"], spec());
}

#[tokio::test(start_paused = true)]
async fn a_webhook_that_sets_a_new_value_every_time_starts_no_loop() {
    let (world, count) = (World::new(), AtomicU32::new(0));
    let _runner = start_behind(&world, move |rule| rule["at"] = json!(count.fetch_add(1, Ordering::Relaxed))).await;
    assert_eq!(world.written(), ["deny", "deny"]);
}
