//! Whole elections, on a paused clock and a server that keeps only Leases.

use async_trait::async_trait;
use kubewright_model::cluster::{ApiError, Catalog, Changes, Listing, Mutation, Precondition, Scope};
use kubewright_model::contract::Operation;
use kubewright_model::object::{Account, Filter, Object, ServedKind};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::*;
use crate::running::Claim;

const DURATION: Duration = Duration::from_secs(15);

#[derive(Default)]
struct Server {
    leases: Mutex<BTreeMap<Key, Value>>,
    /// If set, it draws delays and failures.
    faults: Mutex<Option<fastrand::Rng>>,
    forbidden_namespace: Mutex<Option<String>>,
}

impl Server {
    /// One way between a replica and the server.
    async fn travel(&self) -> Result<(), ApiError> {
        let (delay, is_lost) = self.faults.lock().as_mut().map_or((1, false), |random| {
            let longest = if random.u8(..20) == 0 { 6000 } else { 50 };
            (random.u64(1..longest), random.u8(..20) == 0)
        });
        sleep(Duration::from_millis(delay)).await;
        if is_lost { Err(ApiError::new(0, "Unreachable", "lost")) } else { Ok(()) }
    }

    fn patch(&self, key: &Key, change: &Value) -> Value {
        let mut leases = self.leases.lock();
        let lease = leases.entry(key.clone()).or_insert_with(|| json!({"metadata": key}));
        let version: u64 = lease["metadata"]["resourceVersion"].as_str().map_or(0, |it| it.parse().unwrap());
        json_patch::merge(lease, change);
        lease["metadata"]["resourceVersion"] = json!((version + 1).to_string());
        lease.clone()
    }

    fn stored(&self, kind: &ServedKind, key: &Key) -> Option<Object> {
        self.leases.lock().get(key).map(|lease| Object::from_value(&kind.kind, lease).unwrap())
    }
}

#[async_trait]
impl Cluster for Server {
    async fn get(&self, kind: &ServedKind, key: &Key, _: Option<&Account>) -> Result<Option<Object>, ApiError> {
        self.travel().await?;
        if key.namespace == *self.forbidden_namespace.lock() {
            return Err(ApiError::new(403, "Forbidden", "forbidden"));
        }
        let stored = self.stored(kind, key);
        self.travel().await.map(|()| stored)
    }

    async fn write(
        &self,
        Mutation { kind, key, operation, precondition, .. }: &Mutation,
    ) -> Result<Option<Object>, ApiError> {
        let Ok(Operation::Apply(change) | Operation::MergePatch(change)) = operation.unpack() else { return Ok(None) };
        self.travel().await?;
        if *precondition != Precondition::as_seen(self.stored(kind, key).as_ref()) {
            return Err(ApiError::new(409, "Conflict", "changed"));
        }
        let stored = Object::from_value(&kind.kind, &self.patch(key, &change)).ok();
        self.travel().await.map(|()| stored)
    }

    async fn discover(&self, _: &Catalog) -> Result<Catalog, ApiError> {
        unimplemented!()
    }

    async fn list(&self, _: &Scope) -> Result<Listing, ApiError> {
        unimplemented!()
    }

    async fn watch(&self, _: &Scope, _: &str) -> Result<Changes, ApiError> {
        unimplemented!()
    }

    async fn dry_run(&self, _: &Mutation) -> Result<(), ApiError> {
        unimplemented!()
    }

    async fn may_read(&self, _: &Account, _: &ServedKind, _: &Filter) -> Result<bool, ApiError> {
        unimplemented!()
    }
}

/// One that stands for the module `m`.
struct Replica {
    modules: RunningModules,
    stop: CancellationToken,
    task: JoinHandle<()>,
    _claim: Claim,
}

impl Replica {
    fn start(server: &Arc<Server>, namespace: &str) -> Self {
        Self::start_with(server, namespace, "shared", BTreeMap::new())
    }

    fn start_with(server: &Arc<Server>, namespace: &str, cluster: &str, named_leases: BTreeMap<String, Key>) -> Self {
        let (modules, stop) = (RunningModules::new(true), CancellationToken::new());
        let config = ElectionConfig { duration: DURATION, cluster_namespace: cluster.into(), named_leases };
        let election = Election::new(server.clone(), modules.clone(), namespace.into(), config);
        Self { _claim: modules.claim("m"), task: tokio::spawn(election.run(stop.clone())), modules, stop }
    }

    fn leads(&self) -> bool {
        self.modules.fence("m").is_open()
    }
}

async fn pass(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}

/// A Lease as another program writes it.
fn held_for(seconds: u64) -> Value {
    json!({"spec": {"holderIdentity": "other", "renewTime": "2001-01-01T00:00:00.000000Z", "leaseDurationSeconds": seconds}})
}

#[tokio::test(start_paused = true)]
async fn two_replicas_never_write_at_once_whatever_comes_goes_or_fails() {
    for seed in 0..4 {
        fastrand::seed(seed);
        let server = Arc::new(Server { faults: Some(fastrand::Rng::with_seed(seed)).into(), ..Server::default() });
        let start = |index: usize| Replica::start(&server, ["a", "a", "b", "c"][index]);
        // One that was aborted stands for a frozen one, so its fence still counts.
        let (mut live, mut gone) = (Vec::from_iter((0..4).map(start)), Vec::<Replica>::new());
        let mut leaders = std::collections::BTreeSet::new();
        for _ in 0..10_000 {
            sleep(Duration::from_millis(250)).await;
            assert!(live.iter().chain(&gone).filter(|it| it.leads()).count() <= 1, "seed {seed}");
            leaders.extend(live.iter().position(Replica::leads));
            if fastrand::u8(..100) == 0 {
                let index = live.iter().position(Replica::leads).unwrap_or_else(|| fastrand::usize(..4));
                let old = std::mem::replace(&mut live[index], start(index));
                if fastrand::bool() {
                    old.task.abort()
                } else {
                    old.stop.cancel()
                }
                // Sometimes the whole installation goes for a while.
                if fastrand::bool() {
                    live[..2].iter().chain([&live[index]]).for_each(|it| it.stop.cancel());
                }
                gone.retain(|it| it.leads() || !it.task.is_finished());
                gone.push(old);
            } else if let Some(index) = (0..4).find(|it| live[*it].task.is_finished() && fastrand::u8(..) == 0) {
                gone.push(std::mem::replace(&mut live[index], start(index)));
            }
        }
        assert!(leaders.len() >= 3, "seed {seed}: only {leaders:?} ever led");
        live.iter().chain(&gone).for_each(|it| it.task.abort());
    }
}

#[tokio::test(start_paused = true)]
async fn an_installation_keeps_its_modules_through_upgrades_and_crashes_and_gives_them_up_when_it_goes() {
    let server = Arc::default();
    let mut leader = Replica::start(&server, "first");
    pass(1).await;
    let second = Replica::start(&server, "second");
    for round in 0..10 {
        let standby = Replica::start(&server, "first");
        pass(round + 1).await;
        if round % 2 == 0 {
            leader.stop.cancel()
        } else {
            leader.task.abort()
        }
        pass(20).await;
        assert!(standby.leads() && second.modules.now().kept_out.contains("m"), "round {round}");
        leader = standby;
    }
    leader.stop.cancel();
    pass(14).await;
    assert!(!second.leads());
    pass(6).await;
    assert!(second.leads() && second.modules.now().kept_out.is_empty());
}

#[tokio::test(start_paused = true)]
async fn installations_with_cluster_leases_of_their_own_both_lead() {
    let server = Arc::default();
    let replicas = ["a", "b"].map(|namespace| Replica::start_with(&server, namespace, namespace, BTreeMap::new()));
    pass(1).await;
    assert!(replicas.iter().all(Replica::leads));
    assert_eq!(server.leases.lock().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_replica_of_a_release_that_knows_only_its_own_lease_is_waited_for() {
    let (server, own) = (Arc::<Server>::default(), Key::new(Some("a"), "kubewright-m"));
    server.patch(&own, &held_for(3600));
    let replica = Replica::start(&server, "a");
    pass(600).await;
    assert!(!replica.leads());
    server.patch(&own, &json!({"spec": {"holderIdentity": null}}));
    pass(2).await;
    assert!(replica.leads());
}

#[tokio::test(start_paused = true)]
async fn a_named_lease_is_waited_for_as_long_as_its_holder_asks_and_lost_when_it_is_taken() {
    let (server, lock) = (Arc::<Server>::default(), Key::new(Some("hub"), "lock"));
    server.patch(&lock, &held_for(137));
    let replica = Replica::start_with(&server, "a", "shared", [("m".into(), lock.clone())].into());
    pass(136).await;
    assert!(!replica.leads());
    pass(4).await;
    assert!(replica.leads());
    server.patch(&lock, &held_for(137));
    pass(8).await;
    assert!(!replica.leads());
}

#[tokio::test(start_paused = true)]
async fn a_replica_without_rights_on_the_cluster_lease_is_not_ready_and_takes_nothing() {
    let server = Arc::new(Server { forbidden_namespace: Some("shared".to_owned()).into(), ..Server::default() });
    let own = Key::new(Some("a"), "kubewright-m");
    server.patch(&own, &held_for(15));
    let replica = Replica::start(&server, "a");
    for seconds in [1, 60] {
        pass(seconds).await;
        let error = replica.modules.now().election_error.clone().unwrap();
        assert!(error.contains("shared/kubewright-m") && error.contains("get, create and patch"), "{error}");
        assert_eq!(server.leases.lock()[&own]["spec"]["holderIdentity"], "other");
    }
    *server.forbidden_namespace.lock() = None;
    pass(2).await;
    assert!(replica.leads() && replica.modules.now().election_error.is_none());
}
