//! Seeded histories of edits and restarts on a bad network. Each must end as a run from scratch does.
//!
//! `HISTORY=n` runs one alone, and `HISTORIES=n` sets how many are run.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use kubewright_model::contract::{
    Ask, CallError, Collection, Consistency, Dependency, Note, Operation, Plan, Query, Write,
};
use kubewright_model::object::{Filter, ObjectRef};
use kubewright_offline::testing::{Call, Faults, FnGuest};
use serde_json::{Value, json};

use crate::world::{World, apply, config_map, config_maps, each, pass, plan, singleton};

const HISTORIES: u64 = 2000;
const STEPS: usize = 6;
const FAULTS: Faults =
    Faults { delay: Duration::from_millis(40), failure: 0.05, broken_watch: 0.08, watch_refusal: None };
/// More than the longest backoff.
const CALM_SECONDS: u64 = 40;

/// Each rule names a source, and gets a copy of it for as long as both exist. `total` counts the copies, and
/// `mirrors` keeps a labelled copy of each source.
fn module() -> FnGuest {
    FnGuest::new("copier", vec![each("rules", "rule"), singleton("total"), singleton("mirrors")], async |call| {
        if call.request.reconciler == "rules" {
            return copy(call).await;
        }
        if call.request.reconciler == "mirrors" {
            return mirror(call).await;
        }
        let notes = call.list(Collection::Notes("rules".into()), "").await?;
        let copies = notes.iter().filter(|note| note["note"] == true).count();
        plan([apply(config_map("total"), json!({"data": {"copies": copies.to_string()}}))])
    })
}

async fn mirror(call: Call) -> Result<Plan, CallError> {
    let mut query = Query::new(Collection::Objects(config_maps()));
    (query.filter.selector, query.consistency) = ("mirror".parse().unwrap(), Consistency::IgnoringOwnWrites);
    let (found, mut writes) = (call.ask(Ask::List(query)).await?, Vec::new());
    for name in ["source-0", "source-1"] {
        let (source, target) =
            (call.get(&config_maps(), &config_map(name).key).await?, config_map(&format!("{name}-copy")));
        if !source.is_null() {
            writes.push(apply(target, json!({"metadata": {"labels": {"mirror": ""}}, "data": source["data"]})));
        } else if found.as_array().unwrap().iter().any(|it| it["metadata"]["name"] == target.key.name) {
            writes.push(Write::new(target, Operation::Delete));
        }
    }
    plan(writes)
}

async fn copy(call: Call) -> Result<Plan, CallError> {
    let name = &call.request.subject.name;
    let (rule, target) = (call.get(&config_maps(), &call.request.subject).await?, config_map(&format!("{name}-copy")));
    if rule.is_null() {
        return plan([]);
    }
    let finalizers =
        |list| Write::new(config_map(name), Operation::MergePatch(json!({"metadata": {"finalizers": list}})));
    let then = |write| Write { dependencies: vec![Dependency { write: 0, needs_success: true }], ..write };
    // A delete of what the cache has not seen yet would pass for a success.
    let delete = async || {
        let mut query = Query::new(Collection::Objects(config_maps()));
        query.filter = Filter::key(&target.key);
        call.ask(Ask::Get(query.clone())).await?;
        query.consistency = Consistency::Live;
        call.ask(Ask::Get(query)).await?;
        Ok(Write::new(target.clone(), Operation::Delete))
    };
    if rule["metadata"]["deletionTimestamp"].is_string() {
        return plan([delete().await?, then(finalizers(json!(null)))]);
    }
    let source = call.get(&config_maps(), &config_map(rule["data"]["source"].as_str().unwrap()).key).await?;
    let write = if source.is_null() { delete().await? } else { apply(target.clone(), json!({"data": source["data"]})) };
    let note = Some(Note { value: json!(!source.is_null()), labels: [].into() });
    Ok(Plan { note, ..plan([finalizers(json!(["acme.example/copy"])), then(write)])? })
}

/// The sources and rules that are meant to exist, by name.
type Inputs = BTreeMap<String, Value>;

async fn edit(world: &World, random: &mut fastrand::Rng, inputs: &mut Inputs) {
    let (rule, source) = (format!("rule-{}", random.u8(..2)), format!("source-{}", random.u8(..2)));
    let (name, body) = match random.u8(..10) {
        0 | 1 => (source, Some(json!({"data": {"text": random.u8(..2).to_string()}}))),
        2 => (source, None),
        3 | 4 => (rule.clone(), Some(json!({"metadata": {"labels": {"rule": ""}}, "data": {"source": source}}))),
        5 => (rule, None),
        6 => return tamper(world, &rule, Operation::MergePatch(json!({"data": {"text": "drift"}}))).await,
        7 => return tamper(world, &rule, Operation::Delete).await,
        8 => return tamper(world, &source, Operation::MergePatch(json!({"data": {"text": "drift"}}))).await,
        _ => return tamper(world, &source, Operation::Delete).await,
    };
    let target: ObjectRef = config_map(&name);
    match body {
        _ if world.get(&target).await["metadata"]["deletionTimestamp"].is_string() => {}
        Some(body) => {
            world.put(&target, body.clone()).await;
            inputs.insert(name, body);
        }
        None if inputs.remove(&name).is_some() => world.delete(&target).await,
        None => {}
    }
}

async fn tamper(world: &World, original: &str, operation: Operation) {
    world.try_write(&config_map(&format!("{original}-copy")), operation).await;
}

/// Every object's data and finalizers.
fn end_state(world: &World) -> BTreeMap<String, Value> {
    let objects = world.cluster.histories().into_iter().filter_map(|history| history.after);
    let content = |object: Value| json!([object["data"], object["metadata"]["finalizers"]]);
    objects.map(|object| (object.key.name.clone(), content(object.to_value().unwrap()))).collect()
}

async fn from_scratch(inputs: &Inputs) -> BTreeMap<String, Value> {
    let world = World::new();
    for (name, body) in inputs {
        world.put(&config_map(name), body.clone()).await;
    }
    let _runner = world.start(module()).await;
    pass(1).await;
    end_state(&world)
}

async fn run_history(seed: u64) -> (Inputs, BTreeMap<String, Value>) {
    // The engine's own jitter comes from this thread's generator.
    fastrand::seed(seed);
    let (world, mut random, mut inputs) = (World::seeded(seed), fastrand::Rng::with_seed(!seed), Inputs::new());
    for _ in 0..STEPS {
        edit(&world, &mut random, &mut inputs).await;
    }
    world.network.set_faults(FAULTS);
    let mut runner = world.start(module()).await;
    for _ in 0..STEPS {
        tokio::time::sleep(Duration::from_millis(random.u64(..300))).await;
        if random.u8(..12) == 0 {
            // A request that is on its way can land after the next host has acted, so that one starts a Lease later.
            drop(runner);
            edit(&world, &mut random, &mut inputs).await;
            tokio::time::sleep(FAULTS.delay).await;
            runner = world.start(module()).await;
        } else {
            edit(&world, &mut random, &mut inputs).await;
        }
    }
    pass(1).await;
    world.network.set_faults(Faults::default());
    pass(CALM_SECONDS).await;
    assert_eq!(runner.status().problems, [].into(), "HISTORY={seed}");
    (inputs, end_state(&world))
}

#[test]
fn every_history_ends_as_a_run_from_scratch_does() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("HISTORY").map_or(0..number("HISTORIES").unwrap_or(HISTORIES), |seed| seed..seed + 1);
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for thread in 0..threads {
            let seeds = seeds.clone().skip(thread).step_by(threads);
            scope.spawn(|| {
                let mut expected = HashMap::new();
                for seed in seeds {
                    let runtime =
                        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
                    let (inputs, state) = runtime.block_on(run_history(seed));
                    let key = json!(inputs).to_string();
                    let expected = expected.entry(key).or_insert_with(|| runtime.block_on(from_scratch(&inputs)));
                    assert_eq!(state, *expected, "HISTORY={seed}");
                }
            });
        }
    });
}
