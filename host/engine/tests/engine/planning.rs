//! Deterministic runs, as `plan` and `module test` make them.

use std::collections::HashSet;
use std::sync::Arc;

use kubewright_engine::RunnerConfig;
use kubewright_model::contract::{Ask, Collection, Query, SeedKey};
use kubewright_offline::plan::simulation::Simulation;
use kubewright_offline::testing::FnGuest;
use serde_json::json;

use crate::world::{Log, World, apply, config_map, config_maps, each, pass, plan, singleton};

async fn settle(world: &World, guest: FnGuest, seed: &str) -> Vec<String> {
    let modules = vec![RunnerConfig::trusting(guest.into_module())];
    let (cluster, seed) = (world.cluster.clone(), SeedKey::from_text(seed));
    Simulation { cluster, modules, host_namespace: None, seed, progress: Arc::new(|| ()) }
        .settle()
        .await
        .unwrap()
        .problems
}

async fn with_parts(count: usize) -> World {
    let world = World::new();
    for number in 0..count {
        world.put(&config_map(&format!("part-{number}")), json!({"metadata": {"labels": {"part": ""}}})).await;
    }
    world
}

#[tokio::test(start_paused = true)]
async fn a_subject_that_sums_up_hundreds_of_others_settles() {
    let world = with_parts(510).await;
    let guest = FnGuest::new("sum", vec![singleton("total"), each("parts", "part")], async |call| {
        if call.request.reconciler == "parts" {
            let own = config_map(&call.request.subject.name);
            return plan([apply(own, json!({"metadata": {"labels": {"done": ""}}}))]);
        }
        let mut query = Query::new(Collection::Objects(config_maps()));
        (query.filter.selector, query.projection) = ("done".parse().unwrap(), Vec::new().into());
        let done = call.ask(Ask::List(query)).await?.as_array().unwrap().len();
        plan([apply(config_map("total"), json!({"data": {"done": done.to_string()}}))])
    });
    assert_eq!(settle(&world, guest, "").await, [""; 0]);
    assert_eq!(world.get(&config_map("total")).await["data"]["done"], "510");
}

#[tokio::test(start_paused = true)]
async fn subjects_that_keep_waking_each_other_are_stopped() {
    let guest = FnGuest::new("rally", vec![singleton("ping"), singleton("pong")], async |call| {
        let (own, other) = if call.request.reconciler == "ping" { ("ping", "pong") } else { ("pong", "ping") };
        let theirs = call.get(&config_maps(), &config_map(other).key).await?;
        let count = theirs["data"]["n"].as_str().map_or(0, |it| it.parse::<u32>().unwrap() + 1);
        plan([apply(config_map(own), json!({"data": {"n": count.to_string()}}))])
    });
    let problems = settle(&World::new(), guest, "").await;
    assert!(problems[0].contains("has not settled after 500 runs"), "{problems:?}");
}

#[tokio::test(start_paused = true)]
async fn each_call_has_its_own_seed_which_repeats_only_on_request() {
    let seeds = async |root: Option<&str>| {
        let (world, (seeds, note)) = (with_parts(2).await, Log::new());
        let guest = FnGuest::new("random", vec![each("parts", "part")], move |call| {
            note(json!(call.request.seed).to_string());
            async move {
                // Reading what it writes gives each subject a second call.
                call.get(&config_maps(), &call.request.subject).await?;
                plan([apply(config_map(&call.request.subject.name), json!({"data": {"a": "b"}}))])
            }
        });
        match root {
            Some(root) => drop(settle(&world, guest, root).await),
            None => {
                let _runner = world.start(guest).await;
                pass(1).await;
            }
        }
        seeds.take()
    };
    assert_eq!(seeds(Some("a")).await, seeds(Some("a")).await);
    let all = [seeds(Some("a")).await, seeds(Some("b")).await, seeds(None).await, seeds(None).await].concat();
    assert_eq!((all.len(), HashSet::<&String>::from_iter(&all).len()), (16, 16));
}
