//! Making objects takes one call and no watch of their own, and others' changes to them are still heard.

use std::sync::Arc;
use std::time::Duration;

use kubewright_engine::{Mode, RunnerConfig};
use kubewright_model::contract::{Ask, Collection, Consistency, Grant, Operation, Priority, Query, Write};
use kubewright_offline::testing::{Faults, FnGuest};
use serde_json::json;

use crate::world::{Log, World, apply, config_map, config_maps, each, pass, plan, singleton, start_on};

const CHILDREN: [&str; 3] = ["a", "b", "c"];

/// It keeps its children, and deletes the other objects that have their label.
fn parent(consistency: Consistency, called: Arc<dyn Fn(()) + Send + Sync>) -> FnGuest {
    FnGuest::new("parent", vec![singleton("one")], move |call| {
        called(());
        async move {
            let mut query = Query { consistency, ..Query::new(Collection::Objects(config_maps())) };
            query.filter.selector = "child".parse().unwrap();
            let found = call.ask(Ask::List(query)).await?;
            let names = found.as_array().unwrap().iter().map(|child| child["metadata"]["name"].as_str().unwrap());
            let surplus = names.filter(|name| !CHILDREN.contains(name));
            let body = json!({"metadata": {"labels": {"child": ""}}, "data": {"text": "ours"}});
            let applies = CHILDREN.map(|name| apply(config_map(name), body.clone()));
            plan(applies.into_iter().chain(surplus.map(|name| Write::new(config_map(name), Operation::Delete))))
        }
    })
}

async fn world_of_subjects(count: usize) -> World {
    let world = World::new();
    for index in 0..count {
        world.put(&config_map(&index.to_string()), json!({"metadata": {"labels": {"subject": ""}}})).await;
    }
    world
}

fn slow_world(seed: u64) -> World {
    let world = World::seeded(seed);
    world.network.set_faults(Faults { delay: Duration::from_millis(40), ..Faults::default() });
    world
}

#[tokio::test(start_paused = true)]
async fn own_writes_cause_no_call_whether_their_reply_or_their_event_comes_first() {
    for seed in 0..20 {
        let (world, (calls, called)) = (slow_world(seed), Log::new());
        let _runner = world.start(parent(Consistency::IgnoringOwnWrites, called)).await;
        pass(10).await;
        assert_eq!((calls.take().len(), world.written().len()), (1, 3));

        for (name, change) in
            [("a", json!({"data": {"text": "drift"}})), ("d", json!({"metadata": {"labels": {"child": ""}}}))]
        {
            world.put(&config_map(name), change).await;
            pass(10).await;
            assert_eq!((calls.take().len(), world.written()), (1, vec![name.into()]));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tracked_read_still_hears_of_own_writes() {
    let (calls, called) = Log::new();
    let _runner = World::new().start(parent(Consistency::Tracked, called)).await;
    pass(10).await;
    assert_eq!(calls.take().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_change_right_after_an_own_write_is_not_taken_for_it() {
    for seed in 0..50 {
        let world = slow_world(seed);
        let _runner = world.start(parent(Consistency::IgnoringOwnWrites, Log::new().1)).await;
        while world.get(&config_map("a")).await.is_null() || world.get(&config_map("b")).await.is_null() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        match seed % 3 {
            0 => world.put(&config_map("a"), json!({"data": {"text": "drift"}})).await,
            1 => world.put(&config_map("a"), json!({"metadata": {"labels": null}, "data": null})).await,
            _ => world.delete(&config_map("a")).await,
        }
        pass(10).await;
        assert_eq!(world.get(&config_map("a")).await["data"]["text"], "ours", "{seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn new_children_share_the_watch_on_their_label_and_one_whose_name_is_taken_is_adopted() {
    for (taken, watches, writes) in [(false, 1, 3), (true, 2, 4)] {
        let world = World::new();
        if taken {
            world.put(&config_map("a"), json!({"data": {"theirs": ""}})).await;
        }
        let engine = world.engine().await;
        let module = parent(Consistency::IgnoringOwnWrites, Log::new().1).into_module();
        let _runner = start_on(&engine, RunnerConfig::trusting(module));
        pass(10).await;
        let data = world.get(&config_map("a")).await["data"].take();
        assert_eq!(data, if taken { json!({"theirs": "", "text": "ours"}) } else { json!({"text": "ours"}) });
        assert_eq!((engine.cache.contents().len(), world.written().len()), (watches, writes));
        assert_eq!(world.event_reasons(), [""; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_write_is_tried_on_an_object_that_the_grants_hide() {
    let world = World::new();
    world.put(&config_map("a"), json!({})).await;
    let mut config = RunnerConfig::trusting(parent(Consistency::IgnoringOwnWrites, Log::new().1).into_module());
    let labelled = Grant { selector: "child".parse().unwrap(), ..config.permissions.asked[0].clone() };
    config.permissions.granted =
        Some(vec![Grant { api_groups: vec!["".into()], resources: vec!["configmaps".into()], ..labelled }]);
    let runner = start_on(&world.engine().await, config);
    pass(10).await;
    assert_eq!(world.written(), [""; 0]);
    assert!(runner.status().problems.values().any(|it| it.contains("may not patch configmaps default/a")));
}

#[tokio::test(start_paused = true)]
async fn a_shadow_does_not_take_an_unlabelled_object_for_an_absent_one() {
    let world = World::new();
    world.put(&config_map("a"), json!({})).await;
    let module = parent(Consistency::IgnoringOwnWrites, Log::new().1).into_module();
    let runner = start_on(&world.engine().await, RunnerConfig { mode: Mode::Shadow, ..RunnerConfig::trusting(module) });
    pass(10).await;
    let actions = Vec::from_iter(runner.status().differences.values().flatten().map(|it| it.action));
    assert_eq!(actions, ["apply", "create", "create"]);
}

#[tokio::test(start_paused = true)]
async fn plans_are_not_made_long_before_they_can_be_written_unless_they_have_priorities() {
    const SUBJECTS: usize = 40;
    for (priority, is_held_back) in [(Priority::Normal, true), (Priority::Background, false)] {
        let (world, (calls, called)) = (world_of_subjects(SUBJECTS).await, Log::new());
        let guest = FnGuest::new("many", vec![each("all", "subject")], move |call| {
            called(());
            async move {
                call.get(&config_maps(), &call.request.subject).await?;
                let patch = Operation::MergePatch(json!({"data": {"done": ""}}));
                plan([Write { priority, ..Write::new(config_map(&call.request.subject.name), patch) }])
            }
        });
        let mut config = RunnerConfig::trusting(guest.into_module());
        (config.limits.concurrent_writes, config.limits.writes_per_second) = (1, 1);
        let _runner = start_on(&world.engine().await, config);
        pass(2).await;
        assert_eq!(calls.take().len() < SUBJECTS, is_held_back);
        pass(100).await;
        assert_eq!(world.written().len(), SUBJECTS);
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_plan_does_not_wait_for_many_large_ones() {
    let world = World::new();
    for name in (0..12).map(|index| format!("large-{index}")).chain(["small".into()]) {
        world.put(&config_map(&name), json!({"metadata": {"labels": {"subject": ""}}})).await;
    }
    let guest = FnGuest::new("uneven", vec![each("all", "subject")], async |call| {
        let name = &call.request.subject.name;
        let count = if name == "small" { 1 } else { 20 };
        plan((0..count).map(|index| apply(config_map(&format!("{name}-{index}")), json!({"data": {"a": "b"}}))))
    });
    let mut config = RunnerConfig::trusting(guest.into_module());
    (config.limits.concurrent_writes, config.limits.writes_per_second) = (1, 1);
    let _runner = start_on(&world.engine().await, config);
    pass(15).await;
    assert!(world.written().contains(&"small-0".into()));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_follows_an_urgent_write_waits_for_those_of_other_subjects() {
    const SUBJECTS: usize = 20;
    for (priority, waits) in [(Priority::Urgent, true), (Priority::Normal, false)] {
        let (world, (calls, called)) = (world_of_subjects(SUBJECTS).await, Log::new());
        let guest = FnGuest::new("many", vec![each("all", "subject")], move |call| {
            let called = called.clone();
            async move {
                called(!call.get(&config_maps(), &call.request.subject).await?["data"].is_null());
                let patch = Operation::MergePatch(json!({"data": {"done": ""}}));
                plan([Write { priority, ..Write::new(config_map(&call.request.subject.name), patch) }])
            }
        });
        world.network.set_faults(Faults { delay: Duration::from_millis(2), ..Faults::default() });
        let mut config = RunnerConfig::trusting(guest.into_module());
        (config.limits.concurrent_writes, config.limits.concurrent_urgent_writes) = (2, 2);
        let _runner = start_on(&world.engine().await, config);
        let mut written = 0;
        while written < SUBJECTS / 2 {
            tokio::time::sleep(Duration::from_millis(1)).await;
            written += world.written().len();
        }
        assert_eq!(!calls.take().contains(&true), waits);
        pass(10).await;
        assert!(calls.take().contains(&true));
    }
}
